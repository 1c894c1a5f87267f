"""The diagnosis paper's method. Until it is written, this is the signature."""

from phasewatch.diagnose.signature import Signature as Unfolded

__all__ = ["Unfolded"]
