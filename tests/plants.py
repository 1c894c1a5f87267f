"""A small made-up process, for tests that need to control every detail."""

from dataclasses import replace

import numpy as np

from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import Label

TAGS = ("feed", "jacket", "level", "pressure", "temperature")
LENGTH = 80


def make_batch(name, rng, pace=1.0, offset=0.0):
    """`jacket` follows `temperature` closely, and `pace` is how fast the batch runs."""
    time = np.arange(round(LENGTH / pace), dtype=float)
    share = time * pace / LENGTH
    warmth = 40 + 30 * np.sin(3 * share) + rng.normal()
    course = [
        5 + 2 * (share > 0.5),
        warmth - 10,
        100 * share + rng.normal(0, 0.5),
        2 + np.cos(9 * share),
        warmth,
    ]
    noise = rng.normal(size=(len(time), len(TAGS))) * [0.05, 0.1, 0.2, 0.03, 0.1]
    return Batch(name, time, np.column_stack(course) + noise + offset)


def make_batches(count, seed=0, prefix="G", **options):
    rng = np.random.default_rng(seed)
    return gather(make_batch(f"{prefix}{index}", rng, **options) for index in range(count))


def gather(*groups, **fields):
    return Batches(TAGS, tuple(batch for group in groups for batch in group), **fields)


def changed(batch, tag, change, onset=30):
    """`change` takes the tag's readings from the onset on, and gives the new ones."""
    values = batch.values.copy()
    values[onset:, TAGS.index(tag)] = change(values[onset:, TAGS.index(tag)])
    return replace(batch, values=values)


def faulty(fault, count, seed):
    tag, size = {"leak": ("pressure", -1.0), "surge": ("feed", 2.0)}[fault]
    batches = [
        changed(batch, tag, lambda values: values + size) for batch in make_batches(count, seed, fault)
    ]
    return batches, {batch.id: Label(fault) for batch in batches}


def rows_of(batch):
    return [dict(zip(TAGS, values, strict=True)) for values in batch.values.tolist()]


def fitted(learner, history, settings):
    """A detector with its method's own limits."""
    return learner.of(history, settings).fit(list(history.batches))


def alarms(model, batches, **options):
    """Whether each batch alarmed, in the natural order of their ids."""
    return model.monitor(batches, **options).summary["alarm"].to_numpy()
