"""The shortcuts by which candidates share work. Each gives the plain loop's answers."""
