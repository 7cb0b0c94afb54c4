"""Methods x data sets x backbones x seeds, each cell a DVC project on one shared cache."""
