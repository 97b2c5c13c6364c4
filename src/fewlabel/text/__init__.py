"""Tokens, spans, tag schemes and scoring."""
