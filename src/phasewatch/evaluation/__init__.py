"""Held-out figures: false alarms, detection, delay and diagnosis."""

from phasewatch.evaluation.figures import Evaluation
from phasewatch.evaluation.folds import evaluate

__all__ = ["Evaluation", "evaluate"]
