"""Monitor batch processes sample by sample: detect faults, explain them and name them."""

from phasewatch.notebook import Displayable

# Lazy, so that `phasewatch --help` does not wait for numba and polars.
lazy import phasewatch.parallel as parallel
lazy import phasewatch.report as report
lazy import phasewatch.simulate as simulate
lazy from phasewatch.data.batches import Batch, Batches
lazy from phasewatch.data.reading import read
lazy from phasewatch.errors import InputError
lazy from phasewatch.evaluation import evaluate
lazy from phasewatch.exploration import Exploration, explore
lazy from phasewatch.model.baseline import Baseline
lazy from phasewatch.model.fitting import fit
lazy from phasewatch.model.learning import learn
lazy from phasewatch.model.loading import load
lazy from phasewatch.model.model import Model
lazy from phasewatch.model.results import Results
lazy from phasewatch.model.run import Run
lazy from phasewatch.model.verdicts import Verdict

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
    "parallel",
    "read",
    "report",
    "simulate",
]

Displayable.render_html = lambda subject: report.notebook_html(subject)
