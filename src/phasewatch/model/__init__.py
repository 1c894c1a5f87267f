"""Fitting a model, the step that judges samples, and the model file."""
