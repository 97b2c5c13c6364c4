"""Tokens to integer feature arrays: templates, transforms and presets."""
