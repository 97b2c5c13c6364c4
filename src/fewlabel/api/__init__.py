"""The high-level Python API: `fewlabel.train`, `load`, `extract` and the tools for rules."""
