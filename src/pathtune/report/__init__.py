"""The figures and the page that tell what a run found. Nothing here imports Keras."""
