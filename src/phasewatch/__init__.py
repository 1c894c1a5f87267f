"""Monitor batch processes sample by sample: detect faults, explain them and name them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from phasewatch.notebook import Displayable

if TYPE_CHECKING:
    from phasewatch.data.batches import Batch, Batches
    from phasewatch.data.reading import read
    from phasewatch.errors import InputError
    from phasewatch.evaluation import evaluate
    from phasewatch.exploration import Exploration, explore
    from phasewatch.model.baseline import Baseline
    from phasewatch.model.fitting import fit
    from phasewatch.model.learning import learn
    from phasewatch.model.loading import load
    from phasewatch.model.model import Model
    from phasewatch.model.results import Results
    from phasewatch.model.run import Run
    from phasewatch.model.verdicts import Verdict

__version__ = "0.2.0"
__all__ = [
    "Baseline",
    "Batch",
    "Batches",
    "Exploration",
    "InputError",
    "Model",
    "Results",
    "Run",
    "Verdict",
    "evaluate",
    "explore",
    "fit",
    "learn",
    "load",
    "read",
]

# Imported on first use, so that `phasewatch --help` does not wait for numba and polars.
_HOMES = {
    "Baseline": "model.baseline",
    "Batch": "data.batches",
    "Batches": "data.batches",
    "Exploration": "exploration",
    "InputError": "errors",
    "Model": "model.model",
    "Results": "model.results",
    "Run": "model.run",
    "Verdict": "model.verdicts",
    "evaluate": "evaluation",
    "explore": "exploration",
    "fit": "model.fitting",
    "learn": "model.learning",
    "load": "model.loading",
    "read": "data.reading",
}

Displayable.render_html = lambda subject: import_module("phasewatch.report").notebook_html(subject)


def __getattr__(name: str) -> Any:
    if name in ("parallel", "report", "simulate"):
        return import_module(f"phasewatch.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'phasewatch' has no attribute {name!r}")
    return getattr(import_module(f"phasewatch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
