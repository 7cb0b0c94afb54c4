"""Label tables, and the images that they list."""
