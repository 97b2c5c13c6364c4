"""Running the steps of training and extraction on the workers of a Dask cluster."""
