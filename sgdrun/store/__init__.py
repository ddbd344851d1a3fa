"""Runs on disk: making them safely, finding them and reading them."""
