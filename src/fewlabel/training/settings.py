"""Defaults that the library and the command line share. It imports nothing, for the latter's sake."""

TOLERANCE = 5e-4
MAX_PASSES = 2000
PATIENCE = 5
