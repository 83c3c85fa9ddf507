"""Regression: the task, its prediction intervals and quantiles, and its part of the report."""
