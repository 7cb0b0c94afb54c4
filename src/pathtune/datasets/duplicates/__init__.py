"""Finds the copies of an image."""
