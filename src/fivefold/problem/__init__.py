"""Turns a table into a problem: training rows, targets, a test and folds. No trial runs here."""
