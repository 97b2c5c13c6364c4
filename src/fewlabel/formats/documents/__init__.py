"""Formats in which a file is one document: Word and PDF to read, and web pages to write."""

OCR_REMEDY = "make a text PDF of it with an OCR program such as ocrmypdf"
