"""Scores of predictions for rows that were held out: to choose by, and to report."""
