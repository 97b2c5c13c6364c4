"""What every layer needs: errors, compiled kernels, threads, memory and safe files."""
