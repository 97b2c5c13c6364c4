"""Files that hold raw documents: text, Word and PDF, and folders of them."""
