"""The lattice in Numba.

Notation: L labels, padded to W lanes; t is a position; i is the previous label and j the next.
A matrix is indexed [i, j]. Per-token arrays are float32 [tokens, W].
"""
