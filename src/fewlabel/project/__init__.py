"""Annotation projects: the store, imports and exports, and the session behind the page."""
