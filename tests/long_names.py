"""A small plant with timestamps, and with names as long as a historian's, for tests of pages."""

import numpy as np

from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import Label

TAGS = tuple(
    f"Site_North.Building_12.Fermenter_R{vessel}.Jacket_loop.{what}.Measured.PV"
    for vessel in (101, 102)
    for what in ("Pressure", "Temperature", "Flow")
)
FAULT = "Blocked_sparger_after_the_sterilisation_of_the_second_line"
START = 1709281800  # 2024-03-01 08:30 UTC
STEP = 600  # seconds


def name(number):
    return f"CAMPAIGN_2024_PRODUCT_AMOXICILLIN_TRIHYDRATE_LOT_{number:06}"


def batch(number, fault=0.0, samples=60):
    """It starts `number` days after START. From halfway on, its first tag is off by `fault`."""
    share = np.linspace(0, 1, samples)[:, None]
    values = (
        50 + 5 * np.cos(share * np.arange(1, 7)) + np.random.default_rng(number).normal(0, 0.1, (samples, 6))
    )
    values[samples // 2 :, 0] += fault
    return Batch(name(number), START + 86400.0 * number + STEP * 59 * share[:, 0], values)


def batches(items):
    return Batches(TAGS, tuple(items), time_unit="s", timestamps=True, time_zone="Europe/Berlin")


def history():
    items = [batch(100 + number, 2.0 * (number >= 20)) for number in range(23)]
    return batches(items), {each.id: Label(FAULT) for each in items[20:]}
