"""Reading and writing files. `detect.py` has the table of formats, and is the place to start."""
