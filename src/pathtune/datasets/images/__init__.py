"""The one image decoder. Training, prediction and serving all read images through it."""
