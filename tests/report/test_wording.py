from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from traces import made_trace

from phasewatch.data.quantities import quantity
from phasewatch.detect.protocol import Timing
from phasewatch.model.status import Status
from phasewatch.report.timeline import Timeline
from phasewatch.report.wording import evidence, finding

ALARM = [0] * 12 + [1] * 8
HOURS = Timeline(np.arange(120.0, 140), "h")
NOISE = 0.1 * (-1) ** np.arange(20)


def schema(unit="L/h"):
    return SimpleNamespace(tags=("feed rate",), units=(unit,), period=1.0, longest_interval=5.0)


def test_a_finding_says_when_what_and_which_fault():
    trace = made_trace(ALARM, [1] * 15 + [0] * 5, 100 - 6 * np.array(ALARM) + NOISE - 0.1, batch="B-1042")
    assert finding(trace, schema(), HOURS) == (
        "B-1042 alarmed at 132 h, in phase 3: feed rate is 6% below normal; most like leak, 94%"
    )
    assert evidence(trace, schema(), HOURS)[0] == (
        "At 132 h feed rate read 94 L/h, below the expected 97 to 103 L/h."
    )


def test_each_of_several_alarms_is_told_with_its_own_cause_and_diagnosis():
    alarm = np.repeat([0, 1, 0, 1, 0, 1, 0, 1], 10)
    offsets = np.repeat([0, 4, 0, 5, 0, -9, 0, -6], 10) + np.tile(NOISE, 4) - 0.1
    trace = made_trace(alarm, np.repeat([2, 2, 1, 0], 20), 100 + offsets)
    trace.detection.score[55] = 9
    hours = Timeline(np.arange(80.0), "h")
    assert finding(trace, schema(), hours) == (
        "B-1 alarmed at 10 h, in phase 3: feed rate is 4% above normal; like none of the taught faults. "
        "That cleared at 20 h, and it alarmed again at 50 h, in phase 3: feed rate is 9% below normal; "
        "most like fouling, 94%. "
        "That cleared at 60 h, and it alarmed again at 70 h, in phase 3: feed rate is 6% below normal; "
        "most like leak, 94%"
    )
    assert evidence(trace, schema(), hours)[1].startswith("At 50 h feed rate read 91 L/h")


@pytest.mark.parametrize(("batch", "words"), [("B-1", "past batch is B-0"), ("B-0", "no test of it")])
def test_a_taught_batch_is_not_offered_as_evidence_for_itself(batch, words):
    assert words in evidence(made_trace(ALARM, [0] * 20, batch=batch), schema(), HOURS)[-1]


def test_not_scored_never_reads_as_healthy():
    assert finding(made_trace([0] * 20, batch="7"), schema(), HOURS) == "Batch 7 raised no alarm"
    assert "not scored" in finding(made_trace([0] * 20, values=[np.nan] * 20), schema(), HOURS)


@pytest.mark.parametrize(
    ("expected", "offsets", "unit", "words"),
    [
        (30, 5 * np.array(ALARM) + NOISE - 0.1, "°C", "is 5 °C above normal"),
        (0, -5 * np.array(ALARM) + NOISE - 0.1, "bar", "is 5 bar below normal"),
        (100, 20 * (np.arange(20) == 12), "L/h", "is briefly 20% above normal"),
        (100, NOISE * (np.arange(20) < 8), "L/h", "is stuck at 100 L/h"),
        (100, NOISE - 2, "L/h", "stays about 2% below normal"),
        (100, NOISE, "L/h", "is within its expected range, but does not move as in good batches"),
    ],
)
def test_the_cause_suits_the_tag_and_the_fault(expected, offsets, unit, words):
    trace = made_trace(ALARM, values=expected + offsets, expected=expected)
    assert finding(trace, schema(unit), HOURS).endswith(f": feed rate {words}")


def test_a_stall_is_not_blamed_on_a_tag():
    trace = made_trace(ALARM)
    trace.status[12] = Status.of(timing=Timing.STALLED)
    assert finding(trace, schema(), HOURS).endswith(": it has stalled, or is far behind schedule")


def test_timestamps_read_as_time_since_the_start_across_a_clock_change():
    start = datetime(2024, 3, 31, 0, 0, tzinfo=ZoneInfo("Europe/Berlin"))
    assert Timeline.of_seconds(np.arange(20) * 1800.0, start).words(9) == "4.5 h (2024-03-31 05:30 CEST)"


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (298.1234, 0.05, "298.123"),
        (27512.3, 140, "27,512"),
        (-0.001, 5, "0"),
        (0.04216, None, "0.0422"),
        (1.25671e-5, 3e-8, "1.2567e-05"),
    ],
)
def test_numbers_have_the_digits_that_matter(value, scale, text):
    assert quantity(value, "", scale) == text
