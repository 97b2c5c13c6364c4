"""Array kernels of the linear chain. Nothing here knows a string."""
