"""What all layers share: parameters, paths, metrics, errors and callbacks. No Keras."""
