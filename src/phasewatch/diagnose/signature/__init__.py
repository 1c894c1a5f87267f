"""The default diagnoser: which tags moved, which way and how, whenever it began and whatever its size."""

from phasewatch.diagnose.signature.diagnoser import Signature

__all__ = ["Signature"]
