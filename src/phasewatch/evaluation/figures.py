"""From the outcomes of held-out batches to tables of figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from phasewatch.data.batches import natural_order
from phasewatch.data.labels import NORMAL
from phasewatch.evaluation.forecasts import Tested
from phasewatch.evaluation.intervals import mean, median, share
from phasewatch.evaluation.outcomes import Outcome
from phasewatch.evaluation.sensitivity import Trial
from phasewatch.forecast.skill import Point
from phasewatch.model.schema import Schema
from phasewatch.notebook import Displayable
from phasewatch.settings import Settings

Row = dict[str, Any]


class Method(NamedTuple):
    detector: str
    diagnoser: str | None  # None when there is no fault to name


class InOrder(NamedTuple):
    fitted: int  # batches
    outcomes: dict[tuple[str, bool], list[Outcome]]  # of the later ones, by detector and whether frozen


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayable):
    """Held-out figures. Beside each figure `x` stand `x_low` and `x_high`, its 95% interval by batch."""

    settings: Settings
    schema: Schema  # delays are in its time unit
    folds: int
    notes: tuple[str, ...]
    in_order: pl.DataFrame  # the later batches: a row per detector, following the plant or frozen
    methods: pl.DataFrame  # in shuffled folds: a row per detector and diagnoser
    faults: pl.DataFrame  # the same for each fault
    confusion: pl.DataFrame  # how many batches of each fault ended with each diagnosis
    sensors: pl.DataFrame  # with no faulty batches: the smallest sensor faults caught, per tag
    batches: pl.DataFrame  # a row per method and batch
    tested: Tested  # the later batches' forecasts

    @property
    def forecasts(self) -> pl.DataFrame:
        """A row per target and time: Q², error, coverage and width, and the Q² of three simpler forecasts."""
        rows = [
            {"target": target, "basis": own["basis"], "useful_from": own["useful_from"]} | point
            for target, own in self.tested.targets.items()
            for point in own["held_out"]
        ]
        figures = dict.fromkeys(("useful_from", "elapsed", *Point._fields[1:]), float)
        return pl.DataFrame(rows, {"target": str, "basis": str} | figures | {"batches": int})

    def summary(self) -> dict[str, Any]:
        """Everything but the table of batches, ready for JSON."""
        tables = ("in_order", "methods", "faults", "confusion", "sensors")
        return {
            "folds": self.folds,
            "false_alarms": self.settings.false_alarms,
            "time_unit": self.schema.time_unit,
            **{name: getattr(self, name).to_dicts() for name in tables},
            "forecasts": self.tested.targets,
            "off_spec": self.tested.off_spec,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        shown = self.methods.select("detector", "diagnoser", "false_alarms", "detection", "delay", "accuracy")
        later = self.in_order.select("detector", "frozen", "false_alarms", "detection", "delay")
        count = self.batches["batch"].n_unique()
        return f"In order\n{later}\n{count} batches in {self.folds} shuffled folds\n{shown}"


def tabulate(
    ordered: InOrder,
    outcomes: dict[Method, list[Outcome]],
    trials: dict[str, list[Trial]],
    folds: list[list[str]],
    settings: Settings,
    schema: Schema,
    notes: tuple[str, ...],
    tested: Tested,
) -> Evaluation:
    fold_of = {batch: number for number, fold in enumerate(folds, 1) for batch in fold}
    methods, faults, confusions, batches = [], [], [], []
    for method, found in outcomes.items():
        key = method._asdict()
        found = sorted(found, key=lambda each: natural_order(each.batch))
        faulty = [each for each in found if each.label != NORMAL]
        methods.append(key | outcome_figures(found))
        for fault in sorted({each.label for each in faulty}, key=natural_order):
            faults.append(
                key | {"fault": fault} | fault_figures([each for each in faulty if each.label == fault])
            )
        confusions += [key | row for row in confusion(faulty)]
        batches += [key | {"fold": fold_of[each.batch]} | each._asdict() for each in found]
    sensors = [
        {"detector": detector, "tag": tag, "unit": unit} | _sensor_figures(own)
        for tag, unit in zip(schema.tags, schema.units, strict=True)
        for detector in trials
        if (own := [trial for trial in trials[detector] if trial.tag == tag])
    ]
    in_order = [
        {"detector": detector, "frozen": frozen, "fitted": ordered.fitted} | outcome_figures(found)
        for (detector, frozen), found in ordered.outcomes.items()
    ]
    names = dict.fromkeys(Method._fields, str)
    return Evaluation(
        settings,
        schema,
        len(folds),
        notes,
        in_order=pl.DataFrame(
            in_order, {"detector": str, "frozen": bool, "fitted": int} | _types(outcome_figures([]))
        ),
        methods=pl.DataFrame(methods, names | _types(outcome_figures([]))),
        faults=pl.DataFrame(faults, names | {"fault": str} | _types(fault_figures([]))),
        confusion=pl.DataFrame(
            confusions, names | {"fault": str, "taught": bool, "named": str, "batches": int}
        ),
        sensors=pl.DataFrame(
            sensors, {"detector": str, "tag": str, "unit": str} | _types(_sensor_figures([]))
        ),
        batches=pl.DataFrame(batches, names | {"fold": int} | Outcome.__annotations__),
        tested=tested,
    )


def outcome_figures(outcomes: Sequence[Outcome]) -> Row:
    good = _good_figures([each for each in outcomes if each.label == NORMAL])
    return good | fault_figures([each for each in outcomes if each.label != NORMAL])


def fault_figures(faulty: Sequence[Outcome]) -> Row:
    """Naming is judged on the batches that alarmed, and apart for faults that had not been taught."""
    diagnosed = [each for each in faulty if each.taught and each.named]
    untaught = [each for each in faulty if not each.taught and each.named]
    longest = max((each.remaining or 0.0 for each in faulty), default=0.0)
    return {
        "faulty": len(faulty),
        "caught": sum(bool(each.caught) for each in faulty),
        "early": sum(bool(each.early) for each in faulty),
        **share([bool(each.caught) for each in faulty]).named("detection"),
        **mean([each.delay or 0.0 for each in faulty], longest).named("delay"),
        "diagnosed": len(diagnosed),
        **share([each.accuracy or 0.0 for each in diagnosed]).named("accuracy"),
        **share([each.named == each.label for each in diagnosed]).named("final_accuracy"),
        "untaught": len(untaught),
        **share([each.accuracy or 0.0 for each in untaught]).named("called_unknown"),
    }


def confusion(faulty: Sequence[Outcome]) -> list[Row]:
    """`named` is None for the batches that were not alarmed after their onset."""
    counts = Counter((each.label, each.taught, each.named) for each in faulty)
    return [
        {"fault": fault, "taught": taught, "named": named, "batches": counts[fault, taught, named]}
        for fault, taught, named in sorted(
            counts, key=lambda key: (natural_order(key[0]), key[1], key[2] or "")
        )
    ]


def _good_figures(good: Sequence[Outcome]) -> Row:
    flagged = [each.alarm for each in good if each.peak_score is not None]  # not scored is not quiet
    return {"good": len(flagged), "flagged": sum(flagged), **share(flagged).named("false_alarms")}


def _sensor_figures(trials: Sequence[Trial]) -> Row:
    return {
        "batches": len(trials),
        **median([trial.bias for trial in trials]).named("bias"),
        **median([trial.drift for trial in trials]).named("drift"),
        **share([trial.frozen for trial in trials if trial.frozen is not None]).named("frozen"),
    }


def _types(of_no_batches: Row) -> dict[str, type]:
    """Columns keep their types even where they are empty: of no batches, counts are 0 and figures None."""
    return {name: float if value is None else int for name, value in of_no_batches.items()}
