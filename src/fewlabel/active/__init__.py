"""Asking only what is worth asking: the loop, its simulation, and projects."""
