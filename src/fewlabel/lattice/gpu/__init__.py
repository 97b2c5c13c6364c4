"""The GPU implementation of the lattice, as Triton kernels.

This package, and PyTorch, are imported only when the device is `cuda`. The notation is that of
`lattice.cpu`. Token, row and weight indices are int64 throughout. No sum uses atomics, so results
are reproducible bit for bit. A barrier separates each write from a later read in the same program,
because a different thread may do the reading.
"""
