"""Readers and writers for text that is already cut into tokens, in files or Python objects."""
