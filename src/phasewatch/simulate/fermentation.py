"""Penicillin batches: the fermenter with a random start, wandering inputs, noisy sensors and a fault."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.labels import NORMAL, Label
from phasewatch.simulate.faults import Fault
from phasewatch.simulate.fermenter import HOURS, STEP, STEPS_PER_HOUR, ferment
from phasewatch.simulate.plants import Equipment, Plant, steady
from phasewatch.simulate.simulation import Simulation, run_batches

# Each tag's unit of measure and its sensor's noise: a fixed part, and a share of the reading.
SENSORS = {
    "aeration": ("L/h", 0.01, 0),
    "agitator_power": ("W", 0.05, 0),
    "feed_rate": ("L/h", 0, 0.005),
    "feed_temperature": ("K", 0.02, 0),
    "substrate": ("g/L", 0, 0.01),
    "oxygen": ("mmol/L", 0.002, 0),
    "biomass": ("g/L", 0, 0.01),
    "penicillin": ("g/L", 0, 0.01),
    "volume": ("L", 0.05, 0),
    "CO2": ("mmol/L", 0.06, 0),
    "pH": ("", 0.005, 0),
    "temperature": ("K", 0.02, 0),
    "heat": ("kcal", 0, 0.005),
    "cooling_water": ("L/h", 0, 0.01),
}
TAGS = tuple(SENSORS)

# In the order that `ferment` takes them.
LOWEST_START = (14.0, 1.12, 0.09, 100.0, 0.5, 4.5, 297.0)
HIGHEST_START = (19.0, 1.20, 0.11, 104.0, 1.0, 5.5, 300.0)
INPUT_LEVELS = (8.6, 30.0, 0.042, 296.0)
INPUT_WANDER = (0.016, 0.25, 0.0004, 0.10)
FAULTY_INPUTS = ("aeration", "agitator", "feed")
LOOPS = ("ph", "temperature")
CHARGE = {"glucose_charge": 0, "inoculum": 2, "start_volume": 3}  # conditions, by their place in the start
ATTRIBUTE_UNITS = {"titre": "g/L", "glucose_charge": "g/L", "inoculum": "g/L", "start_volume": "L"}
LAB_ERROR = 0.002  # of the titre

WANDER_HOLD, WANDER_WINDOW = 10, 25  # hours
WANDER_SPREAD = 0.59  # of random signs held and averaged for that long


def penicillin(
    good: int, faults: Sequence[Fault | None] = (), seed: int = 0, plant: Plant = steady, first: int = 0
) -> Simulation:
    """`good` normal batches of 400 hourly samples, then one batch for each fault; None is a good one.

    Up to its onset, a faulty batch equals the good one that the same seed puts in its place.
    The phases are growth on the first charge of glucose, and production once the feed is on.
    The batches meet the equipment of the `plant` in turn, after it has made `first` others.
    Their quality is the final `titre` in g/L, and their conditions are the charge.
    """
    quality, conditions = [], []
    fixed_noise, relative_noise = np.array([noise for _, *noise in SENSORS.values()]).T

    def run_batch(place: int, random: np.random.Generator) -> tuple[Floats, Ints]:
        start, equipment = random.uniform(LOWEST_START, HIGHEST_START), plant(first + place)
        inputs = np.array(INPUT_LEVELS) + np.array(INPUT_WANDER) * _wander(random)
        inputs[:, :2] *= equipment.aeration, equipment.agitator
        inputs[:, 3] += equipment.feed_temperature
        truth = true_values(start, inputs, faults[place - good] if place >= good else None, equipment)
        noise = (fixed_noise + relative_noise * truth) * random.standard_normal(truth.shape)
        noise[:, TAGS.index("pH")] += equipment.ph_probe
        titre = truth[-1, TAGS.index("penicillin")] * random.normal(1, LAB_ERROR)
        quality.append({"titre": round(float(titre), 4)})
        conditions.append({name: float(f"{start[at]:.4g}") for name, at in CHARGE.items()})
        return truth + noise, np.maximum.accumulate(truth[:, TAGS.index("feed_rate")] > 0).astype(np.int64)

    units = {tag: unit for tag, (unit, _, _) in SENSORS.items() if unit}
    labels = [Label(fault.name, float(fault.onset)) if fault else Label(NORMAL) for fault in faults]
    simulation = run_batches("penicillin", TAGS, units, good, labels, seed, run_batch)
    simulation.quality.update(zip(simulation.labels, quality, strict=True))
    simulation.conditions.update(zip(simulation.labels, conditions, strict=True))
    if plant(first).unit is None:
        return simulation
    items = tuple(
        replace(batch, campaign=plant(first + place).unit) for place, batch in enumerate(simulation.batches)
    )
    return replace(simulation, batches=replace(simulation.batches, items=items, campaign_column="unit"))


def true_values(
    start: Floats,
    hourly_inputs: Floats,
    fault: Fault | None,
    equipment: Equipment = Equipment(),  # noqa: B008
) -> Floats:
    """One batch without sensor noise, from its start and its inputs at hours 0 to 400."""
    time = np.arange(HOURS * STEPS_PER_HOUR + 1) * STEP
    inputs = np.column_stack([np.interp(time, np.arange(HOURS + 1), each) for each in hourly_inputs.T])
    failures = np.array([[2.0 * HOURS, 0.0]] * len(LOOPS))
    if fault is not None:
        part, kind = fault.name.split("_")
        if kind == "control":
            failures[LOOPS.index(part)] = fault.onset, fault.size
        else:
            reach = time >= fault.onset if kind == "step" else np.maximum(time - fault.onset, 0) / 100
            inputs[:, FAULTY_INPUTS.index(part)] *= np.maximum(1 + fault.size * reach, 0)
    return ferment(start, inputs, failures, equipment.fouling, equipment.cold_water)


def _wander(random: np.random.Generator) -> Floats:
    """A smoothed random binary signal of unit variance for each input, hour by hour."""
    hours = HOURS + WANDER_WINDOW
    signs = random.choice([-1.0, 1.0], (hours // WANDER_HOLD + 1, len(INPUT_LEVELS)))
    held = np.repeat(signs, WANDER_HOLD, axis=0)[:hours]
    return np.lib.stride_tricks.sliding_window_view(held, WANDER_WINDOW, axis=0).mean(axis=2) / WANDER_SPREAD
