"""Giving whole texts a class."""
