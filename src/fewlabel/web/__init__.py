"""The web servers: the page of `fewlabel annotate`, and the HTTP API of `fewlabel serve`."""
