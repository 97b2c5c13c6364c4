"""The public functions that need several of the other packages."""
