"""Checks on a table before training: leaks, duplicates, outliers, and time or group columns."""
