"""Every choice that changes a model. They are saved with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin, get_type_hints

from phasewatch.errors import InputError

DetectorName = Literal["trajectory", "subperiod", "mpca"]
DiagnoserName = Literal["signature", "unfolded"]
Limit = Literal["batch", "sample", "paper"]
Tracking = Literal["auto", "clock", "step", "warping"]
Projection = Literal["dense", "sparse", "none"]
Scheme = Literal["kfda", "fda", "kpca", "pca"]
Kernel = Literal["polynomial", "rbf", "linear"]
Future = Literal["library", "deviation", "mean"]

LONGEST_RUN = 100


@dataclass(frozen=True)
class Settings:
    detector: DetectorName = "trajectory"
    diagnoser: DiagnoserName = "signature"
    false_alarms: float = 0.05  # share of good batches that ever alarm
    off_spec_false_alarms: float = 0.05  # share of batches in spec that are ever called likely off spec
    phases: int | None = None  # None: chosen from the data
    seed: int = 0
    mute: tuple[str, ...] = ()  # tags that are charted, but raise no alarm
    hold: tuple[str, ...] = ()  # recipe steps during which the batch's clock stops

    # "batch" keeps the false-alarm promise. The others flag `alpha` of good *samples*: "sample" leaves
    # the whole batch out, and "paper" only the sample itself.
    limit: Limit = "batch"
    alpha: float = 0.01

    # Phase division
    projection: Projection = "dense"
    dimensions: int = 6
    phase_batch: str | None = None  # divide on this one batch, not on all

    tracking: Tracking = "auto"  # trajectory
    neighbours: int = 3  # subperiod
    components: int | None = None  # mpca; None: chosen from the data
    run_length: int | None = None  # mpca; samples in a row over a limit. None: 3, or 1 with a limit by sample

    # unfolded
    scheme: Scheme = "kfda"
    kernel: Kernel = "polynomial"
    future: Future = "library"
    corrections: int = 1  # components removed by orthogonal signal correction

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(Settings).items():
            if get_origin(hint) is Literal and getattr(self, name) not in get_args(hint):
                self._refuse(name, f"one of {', '.join(get_args(hint))}")
        for name in ("false_alarms", "off_spec_false_alarms", "alpha"):
            if not 0 < getattr(self, name) <= 0.5:
                self._refuse(name, "a share above 0 and at most 0.5, such as 0.05")
        least = {"phases": 1, "dimensions": 1, "neighbours": 1, "components": 1, "corrections": 0, "seed": 0}
        least["run_length"] = 1
        for name, bound in least.items():
            if (value := getattr(self, name)) is not None and (value < bound or value != int(value)):
                self._refuse(name, f"a whole number from {bound} up")
        if (self.run_length or 0) > LONGEST_RUN:
            self._refuse("run_length", f"at most {LONGEST_RUN}")
        for name in ("mute", "hold"):
            given = getattr(self, name) or ()
            names = map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
            object.__setattr__(self, name, tuple(dict.fromkeys(names)))
        if self.limit != "batch" and self.detector == "trajectory":
            self._refuse("limit", "'batch' for the trajectory detector")

    def _refuse(self, name: str, rule: str) -> None:
        raise InputError(f"{name} is {getattr(self, name)!r}, but must be {rule}")


# The settings that only some choices of another have any use for.
_NEEDS: dict[str, dict[str, tuple[str, ...]]] = {
    "false_alarms": {"limit": ("batch",)},
    "alpha": {"detector": ("subperiod", "mpca")},
    "dimensions": {"projection": ("dense", "sparse")},
    "phase_batch": {"detector": ("subperiod", "mpca")},
    "tracking": {"detector": ("trajectory",)},
    "neighbours": {"detector": ("subperiod",)},
    "components": {"detector": ("mpca",)},
    "run_length": {"detector": ("mpca",)},
    "scheme": {"diagnoser": ("unfolded",)},
    "kernel": {"diagnoser": ("unfolded",), "scheme": ("kfda", "kpca")},
    "future": {"diagnoser": ("unfolded",)},
    "corrections": {"diagnoser": ("unfolded",)},
}


def refuse_unused(given: Iterable[str], variants: Sequence[Settings]) -> None:
    """A setting that was `given` a value of its own must matter to at least one of these."""
    for name in given:
        value = getattr(variants[0], name)
        for other, users in _NEEDS.get(name, {}).items():
            chosen = [getattr(each, other) for each in variants]
            if value != getattr(Settings, name) and not set(chosen) & set(users):
                raise InputError(
                    f"{name} is {value!r}, but it has no effect where {other} is {chosen[0]!r}; "
                    f"leave it out, or set {other} to {' or '.join(map(repr, users))}"
                )


def parse(assignments: list[str]) -> dict[str, Any]:
    """Settings written as NAME=VALUE."""
    hints, parsed = get_type_hints(Settings), {}
    for name, _, text in (assignment.partition("=") for assignment in assignments):
        hint = hints.get(name := name.replace("-", "_"), str)
        kind = next((number for number in (int, float) if number in (hint, *get_args(hint))), str)
        try:
            parsed[name] = kind(text)
        except ValueError:
            raise InputError(f"{name} is {text!r}, but must be a number") from None
    return parsed
