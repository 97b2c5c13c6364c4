"""Public functions that join several packages, such as `fewlabel.train` and `fewlabel.load`."""
