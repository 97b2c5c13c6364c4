"""Learning from rules and raw text: expectations, entropy and self-training."""
