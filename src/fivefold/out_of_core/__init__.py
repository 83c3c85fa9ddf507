"""Trains on all the rows of a large table after a search on a sample of it, either in this process
or on Dask workers."""
