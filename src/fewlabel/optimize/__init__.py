"""Optimisers that know no CRF objective in particular."""
