"""Creates, upgrades and runs a user's project."""
