"""The method of Cho (2016): complete the running batch, unfold it, and name the nearest fault group."""

from phasewatch.diagnose.unfolded.diagnoser import Unfolded

__all__ = ["Unfolded"]
