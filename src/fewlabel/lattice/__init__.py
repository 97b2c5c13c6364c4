"""Dynamic programs for the linear-chain CRF, on the CPU and the GPU. They work only on arrays."""
