"""Figures, drawn from stored runs."""
