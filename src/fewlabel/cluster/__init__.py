"""Training and extracting on a Dask cluster."""
