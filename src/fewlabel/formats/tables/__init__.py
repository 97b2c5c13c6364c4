"""Readers and writers for CSV and Excel files that have a text or a result in each row."""
