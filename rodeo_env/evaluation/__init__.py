"""The score of any policy: exact where that can be, and sampled where it cannot."""
