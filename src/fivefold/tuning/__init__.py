"""The hyperparameter search: model families, scheduling of trials, blending, journals and Dask."""
