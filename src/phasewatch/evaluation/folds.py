"""Cross-validation by batch, through the same fit and the same step as real use."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from phasewatch.data.attributes import Spec
from phasewatch.data.batches import Batches, natural_order
from phasewatch.data.labelling import LabelSource, assign_labels
from phasewatch.data.labels import NORMAL, Labels
from phasewatch.data.reading import Source, read
from phasewatch.diagnose.protocol import Example
from phasewatch.errors import InputError
from phasewatch.evaluation import sensitivity
from phasewatch.evaluation.figures import Evaluation, InOrder, Method, tabulate
from phasewatch.evaluation.forecasts import Tested, tested
from phasewatch.evaluation.in_order import Split, halfway, outcomes_in_order, split_in_time
from phasewatch.evaluation.outcomes import Outcome, outcome
from phasewatch.model.fitting import FEWEST_GOOD, cases_of, fit, settings_from, specs_from
from phasewatch.model.forecasting import FEWEST_RESULTS
from phasewatch.model.judge import Judge
from phasewatch.model.memory import Case
from phasewatch.model.model import Model
from phasewatch.model.replay import replay
from phasewatch.model.run import Run
from phasewatch.model.schema import Schema
from phasewatch.model.tables import Tables
from phasewatch.model.teaching import held_out_good, teach
from phasewatch.parallel import run_tasks
from phasewatch.settings import Settings, refuse_unused

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class _Study:
    """What every task shares."""

    batches: Batches
    labels: Labels
    specs: dict[str, Spec]
    diagnosers: list[str | None]  # None when there is no fault to name
    plan: sensitivity.Plan
    tables: Tables

    def fit(self, ids: Sequence[str], settings: Settings, forecasting: bool = False) -> Model:
        """Detection and diagnosis need no quality, and an attribute with too few results has no spec."""
        labels = {batch: self.labels[batch] for batch in ids}
        quality, conditions = self.tables
        unused = [
            name
            for name, column in quality.numbers.items()
            if not forecasting or len(column.keys() & ids) < FEWEST_RESULTS
        ]
        specs = {name: spec for name, spec in self.specs.items() if name not in unused}
        batches, given = self.batches.select(ids), quality if forecasting else None
        return fit(batches, labels, specs, quality=given, conditions=conditions, **asdict(settings))


class _Answer(NamedTuple):
    outcomes: dict[str | None, list[Outcome]]  # by diagnoser
    trials: list[sensitivity.Trial]
    outliers: set[str]  # the good batches that the fit left out


def evaluate(
    data: Source,
    labels: LabelSource | None = None,
    detectors: Names = None,
    diagnosers: Names = None,
    folds: int = 5,
    specs: Any = None,
    *,
    quality: Any = None,
    conditions: Any = None,
    **options: Any,
) -> Evaluation:
    """Measure what to expect of a model, for each detector and diagnoser named.

    The later half of the batches is judged in order by a model of the earlier half, as in a plant. Then every
    batch is judged by a model of the other folds. With no faulty batch, sensor faults are put on good ones.

    Args:
        data, labels, specs, quality, conditions, options: As for `fit`.
        detectors, diagnosers: A name, or several to compare.
        folds: How many groups of batches are held out in turn.

    Returns:
        An `Evaluation`, whose `in_order` and `methods` tables have the headline figures.

    Example:
        >>> phasewatch.evaluate("history.csv", "labels.csv", detectors=["trajectory", "mpca"]).in_order
    """
    detectors = _names(detectors, options.pop("detector", None)) or [Settings.detector]
    diagnosers = _names(diagnosers, options.pop("diagnoser", None)) or [Settings.diagnoser]
    variants = [  # every name is checked before any work
        [settings_from(options | {"detector": detector, "diagnoser": name}) for name in diagnosers]
        for detector in detectors
    ]
    refuse_unused(options, [each for variant in variants for each in variant])
    batches = read(data)
    assigned = assign_labels(batches, labels)
    known = {batch: assigned.labels[batch] for batch in sorted(assigned.labels, key=natural_order)}
    good = batches.select(batch for batch, label in known.items() if label.name == NORMAL)
    _require_enough(len(good), folds, batches.source)
    schema, faulty = Schema.of(good), len(good) < len(known)
    muted = schema.columns_of(variants[0][0].mute, "mute")
    watched = [tag for column, tag in enumerate(schema.tags) if column not in muted]
    plan = sensitivity.plan([] if faulty else good.ids, watched, sum(map(len, good)) / len(good))
    study = _Study(
        batches.select(known),
        known,
        specs_from(specs),
        list(diagnosers) if faulty else [None],
        plan,
        Tables.read(quality, conditions, batches.ids),
    )

    held_out = deal(known, folds)
    tasks = [(variant[0], fold) for variant in variants for fold in held_out]
    answers = run_tasks(partial(_judge_fold, study), tasks, "Evaluating")
    outcomes: dict[Method, list[Outcome]] = {}
    trials: dict[str, list[sensitivity.Trial]] = {}
    for (settings, _), answer in zip(tasks, answers, strict=True):
        trials.setdefault(settings.detector, []).extend(answer.trials)
        for diagnoser, found in answer.outcomes.items():
            outcomes.setdefault(Method(settings.detector, diagnoser), []).extend(found)
    notes = (
        *assigned.notes,
        *study.tables.notes,
        *_notes(study, schema, answers[: len(held_out)], variants[0][0]),
    )
    split = split_in_time(study.batches, halfway(study.batches, known))
    turns = [(variant[0], not place) for place, variant in enumerate(variants)]
    later = run_tasks(partial(_judge_later, study, split), turns, "Evaluating in order")
    ordered = InOrder(len(split.earlier), {key: found for own, _ in later for key, found in own.items()})
    forecasts = later[0][1]
    schema = replace(schema, quality={name: own["unit"] for name, own in list(forecasts.targets.items())[1:]})
    return tabulate(ordered, outcomes, trials, held_out, variants[0][0], schema, notes, forecasts)


def held_out_diagnoses(model: Model, folds: int = 5) -> list[Outcome]:
    """The faulty batches that a model keeps, each named by a diagnoser that was taught without it."""
    good = set(model.provenance.good)
    cases = {
        batch: case
        for batch, case in model.memory.cases().items()
        if case.label.name != NORMAL or batch in good
    }
    faulty = {batch: case.label for batch, case in cases.items() if case.label.name != NORMAL}
    seen = held_out_good(replace(model.judge, diagnoser=None), cases) if faulty else None
    work = partial(_name_fold, model.judge, cases, model.settings, good=seen)
    return [each for fold in run_tasks(work, deal(faulty, folds), "Testing the diagnosis") for each in fold]


def deal(labels: Labels, folds: int) -> list[list[str]]:
    """Deal the batches out like cards, one label after another, so that each fold has its share of each."""
    ids = sorted(
        labels, key=lambda batch: (labels[batch].name != NORMAL, labels[batch].name, natural_order(batch))
    )
    return [ids[start::folds] for start in range(min(folds, len(ids)))]


def _judge_later(
    study: _Study, split: Split, task: tuple[Settings, bool]
) -> tuple[dict[tuple[str, bool], list[Outcome]], Tested]:
    """Forecasts are the same under every detector, so only one task tests them."""
    (settings, forecasting), forecasts = task, Tested({}, None)
    if not split.later:
        return {}, forecasts
    model, later = study.fit(split.earlier, settings, forecasting), study.batches.select(split.later)
    outcomes: dict[tuple[str, bool], list[Outcome]] = {
        (settings.detector, frozen): outcomes_in_order(model, later, study.labels, frozen, study.tables)
        for frozen in ([False, True] if model.follower else [True])
    }
    if forecasting and model.forecaster.learns:
        names = {batch: study.labels[batch].name for batch in split.later}
        results = replay(model.judge, later, names, False, {None: model.baseline}, study.tables)
        forecasts = tested(model, results, study.tables.quality)
    return outcomes, forecasts


def _judge_fold(study: _Study, task: tuple[Settings, list[str]]) -> _Answer:
    settings, fold = task
    training = {batch: label for batch, label in study.labels.items() if batch not in fold}
    model = study.fit(list(training), settings)
    outliers = {batch for batch in model.provenance.left_out if training[batch].name == NORMAL}
    cases = cases_of(study.batches, study.labels, model.schema, study.tables.conditions)
    first, *others = study.diagnosers
    outcomes = {first: _outcomes(model.judge, cases, fold)}
    usable = {batch: case for batch, case in cases.items() if batch not in outliers}
    for name in others:
        outcomes[name] = _name_fold(model.judge, usable, replace(settings, diagnoser=name), fold)  # type: ignore[arg-type]
    return _Answer(outcomes, _trials(model.judge, cases, outcomes[first], study.plan), outliers)


def _name_fold(
    judge: Judge,
    cases: dict[str, Case],
    settings: Settings,
    fold: list[str],
    good: list[Example] | None = None,
) -> list[Outcome]:
    """Teach a new diagnoser without the fold, and judge the fold with it."""
    training = {batch: case for batch, case in cases.items() if batch not in fold}
    teaching = teach(replace(judge, diagnoser=None), training, settings, good)
    return _outcomes(replace(judge, diagnoser=teaching.diagnoser), cases, fold)


def _outcomes(judge: Judge, cases: dict[str, Case], fold: list[str]) -> list[Outcome]:
    return [outcome(Run(judge, batch).step(cases[batch].samples), cases[batch].label) for batch in fold]


def _trials(
    judge: Judge, cases: dict[str, Case], outcomes: list[Outcome], plan: sensitivity.Plan
) -> list[sensitivity.Trial]:
    """A planned batch that alarms by itself proves nothing, so a quiet one of its fold stands in."""
    turns = {each.batch: plan.batches.index(each.batch) for each in outcomes if each.batch in plan.batches}
    quiet = [each.batch for each in outcomes if not each.alarm and each.peak_score is not None]
    spares = (batch for batch in quiet if batch not in turns)
    found: list[sensitivity.Trial] = []
    for batch, turn in turns.items():
        if host := batch if batch in quiet else next(spares, None):
            found += sensitivity.trials(judge, cases[host].samples, plan.tags, turn)
    return found


def _names(*given: Names) -> list[str]:
    listed = [name for names in given if names for name in ([names] if isinstance(names, str) else names)]
    return list(dict.fromkeys(part.strip() for name in listed for part in name.split(",")))


def _require_enough(good: int, folds: int, source: str) -> None:
    if not isinstance(folds, int) or folds < 2:
        raise InputError(f"folds is {folds!r}, but must be a whole number from 2 up")
    if good * (folds - 1) // folds < FEWEST_GOOD:
        needed = -(-FEWEST_GOOD * folds // (folds - 1))
        raise InputError(
            f"{source}: too few good batches: {good}, but {folds} folds take at least {needed}, "
            f"so that each model has {FEWEST_GOOD}"
        )


def _notes(study: _Study, schema: Schema, answers: list[_Answer], settings: Settings) -> list[str]:
    notes = []
    faulty = [label for label in study.labels.values() if label.name != NORMAL]
    if undated := sum(label.onset is None for label in faulty):
        notes.append(
            f"{undated} of {len(faulty)} faulty batches have no onset: any alarm catches them, "
            "and their delay counts from the batch's start."
        )
    outliers = set().union(*(answer.outliers for answer in answers))
    flagged = {
        each.batch for answer in answers for each in answer.outcomes[study.diagnosers[0]] if each.alarm
    }
    if outliers & flagged:  # a fold has fewer batches, and may set aside some that `fit` would keep
        good = [batch for batch, label in study.labels.items() if label.name == NORMAL]
        outliers = set(study.fit(good, settings).provenance.left_out)
    if suspects := sorted(outliers & flagged, key=natural_order):
        notes.append(
            f"Fitting {settings.detector} sets aside batch {', '.join(suspects)} as not good, but here that "
            "counts as a false alarm. Check the labels."
        )
    if not faulty and not any(answer.trials for answer in answers):
        notes.append(f"Sensor faults were not tried on {settings.detector}: the batches alarm without them.")
    elif not faulty and len(study.plan.tags) < len(schema.tags) - len(settings.mute):
        notes.append(
            f"The data are so large that sensor faults were put on only {len(study.plan.tags)} "
            f"of {len(schema.tags)} tags."
        )
    return notes
