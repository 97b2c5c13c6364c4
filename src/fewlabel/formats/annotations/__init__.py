"""Formats of documents with labelled spans: annotation tools' exports, and our own database."""
