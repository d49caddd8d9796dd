"""Build a policy's Markov chain, and check it against plain play."""
