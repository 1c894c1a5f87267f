"""A saved model's scores never change. If this fails, either mend the change or raise the format.

While format 2 is not released, `PYTHONPATH=tests python tests/model/test_pinned.py` makes both files again.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from plants import changed, faulty, gather, make_batch, make_batches
from polars.testing import assert_frame_equal

import phasewatch

FOLDER = Path(__file__).with_name("format-2")


def later():
    """They stir every chart, and drift enough to move the baseline."""
    rng = np.random.default_rng(5)
    good = [make_batch("", rng, offset=0.01 * at) for at in range(8)]
    spoiled = [
        changed(good[5], "jacket", lambda values: values + 1),
        changed(good[6], "pressure", lambda values: values[0] + 0 * values),
        changed(good[7], "feed", lambda values: values + rng.normal(0, 0.2, len(values))),
        make_batch("", rng, pace=0.7),
    ]
    batches = [*good[:5], *spoiled, *faulty("leak", 1, 6)[0]]
    return gather(replace(batch, id=f"N{at}") for at, batch in enumerate(batches))


def answers(model):
    results = model.monitor(later())
    charts = np.vstack([results.trace(batch).detection.statistics for batch in later().ids])
    verdicts = results.verdicts.select("batch", "score", "alarm", "fault", "confidence", "status")
    forecasts = results.forecasts.filter(target="yield").select("forecast", "low", "high")
    return verdicts.hstack(pl.DataFrame(charts)).hstack(forecasts).gather_every(8)


def test_the_saved_model_gives_the_saved_scores():
    expected = pl.read_parquet(FOLDER / "answers.parquet")
    assert_frame_equal(answers(phasewatch.load(FOLDER / "model.pwm")), expected, rel_tol=1e-4, abs_tol=1e-5)
    assert (expected.select(pl.selectors.starts_with("column")).max().to_numpy() > 0).all()


if __name__ == "__main__":
    (leaks, labels), (surges, more) = faulty("leak", 2, 1), faulty("surge", 2, 2)
    history = gather(make_batches(20), leaks, surges)
    quality = {batch.id: {"yield": batch.values[:, -1].mean()} for batch in history}
    FOLDER.mkdir(exist_ok=True)
    phasewatch.fit(history, labels | more, quality=quality).save(FOLDER / "model.pwm")
    answers(phasewatch.load(FOLDER / "model.pwm")).write_parquet(FOLDER / "answers.parquet")
