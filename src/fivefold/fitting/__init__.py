"""From a problem to a fitted model: the search, and the steps that follow it."""
