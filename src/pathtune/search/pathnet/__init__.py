"""Stepwise PathNet: the search for the layers to tune."""
