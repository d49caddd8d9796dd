"""Experiments as a library that prints nothing: train agents over games and seeds, score them and write the report."""
