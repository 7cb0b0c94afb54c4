"""Runs a stage: fingerprints, checkpoints, terminal output and executors."""
