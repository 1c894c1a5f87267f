"""Making sense of a history: its odd batches, problems and campaigns, and what goes with bad quality."""

lazy from phasewatch.exploration.exploring import explore
lazy from phasewatch.exploration.findings import Campaign, Contrast, Drift, Feature, Lead, Problem, Symptom
lazy from phasewatch.exploration.result import Exploration

__all__ = ["Campaign", "Contrast", "Drift", "Exploration", "Feature", "Lead", "Problem", "Symptom", "explore"]
