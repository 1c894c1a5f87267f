"""A process whose `yield` follows its load and its temperature, and whose `noise` follows nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from plants import TAGS, gather, make_batch

import phasewatch

HEAT = TAGS.index("temperature")


class Plant(NamedTuple):
    batches: phasewatch.Batches
    quality: dict
    conditions: dict

    @property
    def tables(self):
        return {"quality": self.quality, "conditions": self.conditions}

    def results(self, name="yield"):
        return np.array([self.quality[batch][name] for batch in self.batches.ids])


def make_plant(count, seed, prefix="N", level=0.0, paces=(1, 1)):
    """From sample 30 on, each batch runs hotter or colder by its own amount."""
    rng, batches, quality, conditions = np.random.default_rng(seed), [], {}, {}
    for number in range(count):
        batch, hotter = make_batch(f"{prefix}{number}", rng, rng.uniform(*paces)), rng.normal()
        values = batch.values.copy()
        values[:, HEAT] = 60 + rng.normal(0, 0.1, len(values)) + hotter * (batch.time >= 30)
        batches.append(replace(batch, values=values))
        load, grade = rng.normal(10, 1), "AB"[rng.integers(2)]
        conditions[batch.id] = {"load": load, "grade": grade}
        result = 80 + level + (load - 10) - 2 * hotter + rng.normal(0, 0.2)
        quality[batch.id] = {"yield": result, "noise": rng.normal(5, 1)}
    return Plant(gather(batches), quality, conditions)


@pytest.fixture(scope="session")
def plant():
    return make_plant


@pytest.fixture(scope="session")
def past():
    return make_plant(60, 0, "G")


@pytest.fixture(scope="session")
def later():
    return make_plant(60, 1)


@pytest.fixture(scope="session")
def model(past):
    return phasewatch.fit(past.batches, specs={"yield": (77.5, None)}, **past.tables)


@pytest.fixture(scope="session")
def results(model, later):
    return model.monitor(later.batches, **later.tables)
