"""The rule language: its syntax, matching, bundled packs, checking and suggesting."""
