"""Forecasts of how a running batch will end: its quality, its duration and its course."""
