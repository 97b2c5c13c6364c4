"""The CRF model: its parameters and files, decoding, and the training objective and solvers."""
