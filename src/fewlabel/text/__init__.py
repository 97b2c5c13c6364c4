"""Tokenisation, spans, tag schemes and scoring."""
