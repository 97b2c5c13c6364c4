"""The lattice in Triton. Only a request for `cuda` imports this, and with it PyTorch.

Notation is that of the CPU's kernels. Tokens, rows and places in the weights are int64 throughout.
Nothing is summed with atomics, so the same input gives the same bits. Where a program reads what
it wrote in an earlier step, a barrier stands between, since another thread may have written it.
"""
