"""Predicting a class: the tasks, their calibration and decisions, and their part of the report."""
