"""Shortcuts by which candidates share work. Each gives the same results as separate fits."""
