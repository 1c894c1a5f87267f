"""Held-out figures: false alarms, detection, delay and diagnosis."""
