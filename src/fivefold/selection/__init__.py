"""Scoring candidates on folds, with their work shared."""
