"""Dividing a batch into phases, and following a running batch through them."""
