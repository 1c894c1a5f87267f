"""Batches, labels and the reading of tables."""
