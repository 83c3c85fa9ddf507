"""What to try next, and what to make of the trials: families, schedule, blend, journal, Dask."""
