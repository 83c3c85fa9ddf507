"""Poses forecasting as a problem for the usual search, and builds the resulting forecaster."""
