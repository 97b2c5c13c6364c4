"""Files to tokens and back; one module a format."""
