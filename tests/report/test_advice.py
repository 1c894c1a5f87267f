import re
from dataclasses import replace

import polars as pl
import pytest
from long_names import batch, batches

import phasewatch
from phasewatch.evaluation import folds
from phasewatch.report.evaluation_tables import headlines, title


@pytest.fixture(scope="module")
def evaluation():
    """With no faulty batch."""
    history = batches([batch(number, samples=20) for number in range(12)])
    return phasewatch.evaluate(history, detectors="mpca,trajectory", folds=2, mute=history.tags[2:])


def having(evaluation, **figures):
    """With each figure given as (mpca's, trajectory's)."""

    def changed(table):
        mpca = pl.col("detector") == "mpca"
        own = {name: pair for name, pair in figures.items() if name in table.columns}
        return table.with_columns(
            **{name: pl.when(mpca).then(a).otherwise(b) for name, (a, b) in own.items()}
        )

    return replace(
        evaluation,
        **{name: changed(getattr(evaluation, name)) for name in ("in_order", "methods", "sensors")},
    )


def test_the_method_that_sees_least_is_not_favoured_for_its_silence(evaluation):
    quiet = having(evaluation, flagged=(0, 1), false_alarms_low=(0.0, 0.01), bias=(2.0, 0.5))
    assert title(quiet) == "In order, trajectory flagged 1 of 6 good batches"
    first, _, advice = headlines(quiet)
    assert first.startswith(title(quiet))
    assert advice.startswith("Use trajectory.")
    assert "a smaller sensor bias than mpca on 2 of 2 tags, typically 4 times smaller. Fewer false" in advice


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"false_alarms_low": (0.0, 0.2), "bias": (2.0, 0.5)}, "Use mpca.*trajectory flags clearly more"),
        (
            {"false_alarms_low": (0.3, 0.2), "false_alarms": (0.6, 0.5)},
            "No method keeps.*trajectory comes nearest",
        ),
        (
            {"faulty": (9, 9), "caught": (7, 3)},
            "Use mpca.*in order it caught 7 faulty batches to trajectory's 3",
        ),
        ({"faulty": (9, 9), "caught": (7, 7), "delay": (5.0, 2.0)}, "Use trajectory.*as many .* and sooner"),
    ],
)
def test_the_advice_gives_its_reason(evaluation, figures, words):
    calm = {"false_alarms_low": (0.0, 0.0), "false_alarms": (0.1, 0.1)}
    assert re.match(words, headlines(having(evaluation, **calm | figures))[-1])


def test_only_outliers_that_fit_leaves_out_are_named(monkeypatch):
    history = batches([batch(number, 4.0 * (number == 3)) for number in range(24)])
    named = f"sets aside batch {history.ids[3]} as not good"
    assert any(named in note for note in phasewatch.evaluate(history, folds=2, mute=history.tags[1:]).notes)

    def keeping_all_of_the_whole(data, *arguments, **options):
        model = phasewatch.fit(data, *arguments, **options)
        return replace(model, provenance=replace(model.provenance, left_out={})) if len(data) == 24 else model

    monkeypatch.setattr(folds, "fit", keeping_all_of_the_whole)
    assert not any(
        named in note for note in phasewatch.evaluate(history, folds=2, mute=history.tags[1:]).notes
    )
