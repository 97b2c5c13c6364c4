"""Support code for every layer: errors, kernel compilation, threads, memory and safe output."""
