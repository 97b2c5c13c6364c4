"""The annotation page and the HTTP service."""
