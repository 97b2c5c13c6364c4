"""Defaults shared with the command line, whose help must not wait for imports."""

TOLERANCE = 5e-4
MAX_PASSES = 2000
PATIENCE = 5
RAW_LIMIT = 1_000_000
CONTEXT = 6  # Tokens shown on each side of a question.
