"""Cross-validation of many candidates, which share work where they can."""
