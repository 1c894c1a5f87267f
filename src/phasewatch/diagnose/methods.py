"""The table of diagnosers."""

from phasewatch.diagnose.protocol import Diagnoser
from phasewatch.diagnose.signature import Signature
from phasewatch.diagnose.unfolded import Unfolded

DIAGNOSERS: dict[str, type[Diagnoser]] = {"signature": Signature, "unfolded": Unfolded}
