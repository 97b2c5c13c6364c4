"""Runs the command line for `python -m fewlabel`."""

from fewlabel.cli.main import main

main()
