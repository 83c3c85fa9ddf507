"""Classification: the tasks, their calibration and decision rules, and their part of the report."""
