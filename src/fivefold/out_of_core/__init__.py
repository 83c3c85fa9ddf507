"""Training on all the rows of a table that was searched on a sample, here or on Dask's workers."""
