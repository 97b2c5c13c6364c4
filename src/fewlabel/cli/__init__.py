"""The command line, with one small module for each command.

These modules import the rest of the library lazily, so that `--help` is quick.
"""
