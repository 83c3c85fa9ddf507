"""From a table to a problem: its rows, targets, test and folds. Nothing here runs a trial."""
