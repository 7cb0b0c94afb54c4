"""Runs a shipped model or its export, and reads what they carry beside their weights."""
