"""Series as a problem for the same search, and the forecaster that comes of it."""
