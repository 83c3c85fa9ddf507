"""Predicting a number: the task, its intervals and quantiles, and its part of the report."""
