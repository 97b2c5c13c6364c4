"""The CPU implementation of the lattice, as Numba kernels.

Notation: there are L labels, padded to W SIMD lanes. t is a position, i is the previous label and j
the current one. Transition matrices are indexed [i, j], and per-token arrays are float32
[tokens, W]. A `block` is the first label of a SIMD vector, and `first` is the index of a sequence's
first token in the batch.
"""
