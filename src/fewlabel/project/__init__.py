"""An annotation project: its store of documents and answers, imports, exports and live session."""
