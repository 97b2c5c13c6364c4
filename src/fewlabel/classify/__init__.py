"""Text classification: giving each whole text one class, with linear SVMs."""
