"""A candidate, and its test in order beside a unit's model.

The candidate is fitted on all the batches, so that it knows the plant as it is now. What is tested is a twin:
made in the same way from the earlier batches alone, it judges the later ones.
"""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from phasewatch.data.batches import Batches
from phasewatch.data.labelling import assign_labels
from phasewatch.data.labels import NORMAL, Label, Labels
from phasewatch.data.names import counted
from phasewatch.errors import InputError
from phasewatch.evaluation.contest import contest
from phasewatch.live.app.workbench.work.process import Desk
from phasewatch.live.app.workbench.work.reading import batches_of
from phasewatch.live.domain.workbench import Holds, Recipe
from phasewatch.model.fitting import fit
from phasewatch.model.forecasting import fit_forecaster
from phasewatch.model.learning import learn
from phasewatch.model.loading import load
from phasewatch.model.model import Model
from phasewatch.model.tables import Tables
from phasewatch.report import write_report
from phasewatch.report.contest_table import contest_words
from phasewatch.report.model_facts import model_facts


class Study(NamedTuple):
    """A data set as it was when a job was asked for."""

    batches: str  # their blob
    labels: Labels  # with onsets from each batch's start
    tables: dict[Holds, tuple[str, str]]  # of quality and conditions: each one's blob and name

    def labels_for(self, batches: Batches) -> Labels:
        """As the library takes them."""
        known = ((batch, self.labels[batch.id]) for batch in batches if batch.id in self.labels)
        return {
            batch.id: Label(name, None if onset is None else batch.time.item(0) + onset)
            for batch, (name, onset) in known
        }


class Rival(NamedTuple):
    """The model that a unit has."""

    unit: str
    name: str
    digest: str
    content: bytes


def make_candidate(desk: Desk, study: Study, recipe: Recipe, rival: Rival | None) -> str:
    """Give its digest."""
    desk.begin("Loading the batches")
    batches = batches_of(desk, study.batches)
    current = load(rival.name, rival.content) if rival else None
    labels = study.labels_for(batches)
    if recipe.unlabelled_are_good:
        labels = dict.fromkeys(batches.ids, Label(NORMAL)) | labels
    if not labels:
        raise InputError("no batch has a label, and those without one are to be left out")
    tables = tables_of(desk, study, batches)
    batches = batches.select(labels)
    make = partial(_make, recipe, current if recipe.learn else None, labels, tables)

    desk.begin("Learning" if recipe.learn else "Fitting")
    model = make(batches)
    model.save(path := desk.out / "model.pwm")
    desk.begin("Testing on the later batches, in order")
    used = assign_labels(batches, labels, current.faults if current else ()).labels
    tested = contest(batches.select(used), used, tables, make, current, recipe.learn)
    test, assumed = contest_words(tested, model.schema), len(labels.keys() - study.labels.keys())
    test["notes"] += [f"{counted(assumed, 'batch')} had no label, and counted as good."] * bool(assumed)
    test["notes"] += ["The batches have no timestamps, so their ids gave the order."] * (not batches.dated)
    desk.begin("Writing the report")
    write_report(model, desk.out / "report.html")
    desk.keep_json(
        "facts.json",
        {
            "facts": model_facts(model),
            "rival": rival
            and current
            and {**rival._asdict(), "content": None, "facts": model_facts(current)},
            "test": test,
        },
    )
    return hashlib.sha256(path.read_bytes()).hexdigest()


def tables_of(desk: Desk, study: Study, batches: Batches) -> Tables:
    paths = {holds: desk.fetch(blob, Path(name)) for holds, (blob, name) in study.tables.items()}
    return Tables.read(paths.get(Holds.QUALITY), paths.get(Holds.CONDITIONS), batches.ids)


def _make(recipe: Recipe, parent: Model | None, labels: Labels, tables: Tables, batches: Batches) -> Model:
    own = {batch: labels[batch] for batch in batches.ids}
    settings = recipe.model_dump(include={"mute", "hold", "false_alarms", "detector", "diagnoser"})
    settings |= tables._asdict()
    specs = {name: spec for name, spec in recipe.specs.items() if spec != (None, None)}
    if not parent:
        return fit(batches, own, specs, **settings)
    # `learn` only adds to a model's specs and holds, and the recipe has all that are wanted.
    unmute, schema = set(parent.settings.mute) - set(recipe.mute), replace(parent.schema, specs={})
    if set(parent.settings.hold) - set(recipe.hold):
        raise InputError("a model that goes on learning keeps its holds; start afresh to drop one")
    learned = learn(replace(parent, schema=schema), batches, own, specs, unmute, **settings)
    if specs or not parent.schema.specs:
        return learned
    return replace(
        learned, forecaster=fit_forecaster(learned.memory.cases(), learned.schema, learned.settings)
    )
