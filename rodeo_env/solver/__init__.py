"""Exact answers: the optimum, and the score of any policy."""
