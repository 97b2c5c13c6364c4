"""A pattern language for labelling text by rules: its parser, matcher and bundled rule sets."""
