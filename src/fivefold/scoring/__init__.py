"""Scores of predictions on held-out rows, for choosing a model and for reporting."""
