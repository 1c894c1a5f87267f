"""The diagnosers."""
