"""From a user's files to checked, split and resized arrays. Nothing here imports Keras."""
