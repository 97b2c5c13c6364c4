"""Files and Python objects that hold text already cut into tokens."""
