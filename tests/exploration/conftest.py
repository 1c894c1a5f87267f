import numpy as np
import pytest

import phasewatch
from phasewatch.simulate import draw_faults, penicillin
from phasewatch.simulate.plants import maintenance

FAULTS = ("aeration_step", "aeration_ramp", "feed_step", "temperature_control")


@pytest.fixture(scope="session")
def mixed():
    """Sixteen faults scattered among 60 good batches, with a new impeller from the 46th batch on."""
    plan = [None] * 60 + draw_faults(FAULTS, 4, seed=3, onset=(60, 300))
    plan = [plan[place] for place in np.random.default_rng(3).permutation(len(plan))]
    return penicillin(0, plan, seed=3, plant=maintenance(45))


@pytest.fixture(scope="session")
def explored(mixed):
    """The lab's result follows the volume at the start, and the supplier."""
    random, ids = np.random.default_rng(0), mixed.batches.ids
    supplier = {batch: str(random.choice(["Acme", "Borg"])) for batch in ids}
    purity = {
        batch.id: batch.values[:20, 8].mean() - 2.5 * (supplier[batch.id] == "Borg") + random.normal(0, 0.2)
        for batch in mixed.batches
    }
    specs = {"purity": (float(np.quantile(list(purity.values()), 0.3)), None)}
    tables = {"quality": {"purity": purity}, "conditions": {"supplier": supplier}}
    return phasewatch.explore(mixed.batches, specs=specs, **tables)
