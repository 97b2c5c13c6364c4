"""Training a tagger. `train.py` has the steps in order, and the other modules do one step each."""
