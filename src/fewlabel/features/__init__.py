"""Turns tokens into arrays of features, using templates, word clusters and encoders."""
