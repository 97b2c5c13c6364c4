"""Active learning: choosing the questions to ask, and simulating a person who answers them."""
