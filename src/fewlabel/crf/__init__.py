"""The model, its files, decoding, and the terms of the objective."""
