"""Runs on disk: their format, finding them and reading them."""
