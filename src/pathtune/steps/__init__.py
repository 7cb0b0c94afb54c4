"""One module for each operation that users know. Importing a step does not import Keras."""
