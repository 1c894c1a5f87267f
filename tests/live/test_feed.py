"""Values that arrive by exception, without a network."""

import asyncio
import json
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live.plant_floor import TAGS

from phasewatch.data.holding import hold, sample_times
from phasewatch.live.config import UnitConfig
from phasewatch.live.plant.alarms import Kind
from phasewatch.live.plant.models import ModelFile
from phasewatch.live.plant.unit import Unit
from phasewatch.live.sources import sampler as sampling
from phasewatch.live.sources.feed import Update, batch_name, feed
from phasewatch.live.store.database import Database

START = 1.7e9
AIR = TAGS[0]


@pytest.fixture(scope="module")
def unit(quick_model_file, tmp_path_factory):
    config = UnitConfig(
        model=quick_model_file,
        source="mqtt.x",
        topic="x",
        format="changes",
        batch_tag="ID",
        period=10,
        silent_after=100,
    )
    with closing(Database(tmp_path_factory.mktemp("feed") / "feed.db")) as database:
        yield Unit("R1", config, ModelFile(quick_model_file), database, 10)


@contextmanager
def afresh(unit):
    unit.sql.execute("BEGIN")
    try:
        yield
    finally:
        unit.sql.rollback()
        unit._forget()


def stored(unit):
    query = (
        "SELECT batch, position, readings FROM samples JOIN batches ON id = batch_id ORDER BY id, position"
    )
    return [
        (batch, round(at - START, 3), json.loads(readings)[0])
        for batch, at, readings in unit.sql.execute(query)
    ]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.5, 5, 10, 35]), st.sampled_from([None, 8.5, 8.6, 8.7])),
        min_size=1,
        max_size=20,
    )
)
def test_values_are_held_as_the_file_reader_holds_them(unit, changes):
    times = START + np.cumsum([wait for wait, _ in changes])
    values, end = [value for _, value in changes], times[-1] + 11.25
    with afresh(unit):
        feed(unit, [Update(START, {}, "B")])
        for at, value in zip(times.tolist(), values, strict=True):
            feed(unit, [Update(at, {AIR: value})])
        feed(unit, [Update(end, {}, "")])
        grid = sample_times(START, end, 10)
        assert [at for _, at, _ in stored(unit)] == (grid - START).tolist()
        held = np.array([value for *_, value in stored(unit)], float)
        np.testing.assert_array_equal(held, hold(times, np.array(values, float), grid))


def test_the_batch_tag_starts_and_ends_batches_and_a_name_may_come_again(unit):
    tags = [(0, "A"), (15, "A"), (20, "B"), (25, None), (35, ""), (60, "A"), (65, "\a"), (90, "")]
    with afresh(unit):
        feed(unit, [Update(START - 5, {AIR: 1}), *(Update(START + at, {}, batch) for at, batch in tags)])
        assert stored(unit) == [("A", 0, 1), ("A", 10, 1), ("B", 20, 1), ("B", 30, 1), ("A~2", 60, 1)]
        assert not unit.running
    cells = (7.0, " 007 ", 0, "", None, float("nan"))
    assert [batch_name(unit, cell) for cell in cells] == ["7", "007", "", "", None, None]


def test_a_late_change_counts_from_the_next_sample_and_an_overtaken_one_never(unit):
    changes = [(0, 1, "B"), (25, None, None), (5, 2, None), (35, None, None), (3, 9, "A"), (45, None, None)]
    with afresh(unit):
        feed(unit, [Update(START + 4, {}, "")])
        feed(
            unit,
            [
                Update(START + 100 + at, {AIR: value} if value else {}, batch if value != 9 else None)
                for at, value, batch in changes
            ],
        )
        feed(unit, [Update(START + 4, {}, "")])
        assert [value for *_, value in stored(unit)] == [1, 1, 1, 2, 2]
        assert list(unit.running) == ["B"]


def test_no_value_is_held_through_a_silence(unit):
    with afresh(unit):
        feed(
            unit,
            [Update(START, {AIR: 1}, "B"), Update(START + 1e6 + 5, {AIR: 2}), Update(START + 1e6 + 15, {})],
        )
        assert [(at, value) for _, at, value in stored(unit)] == [
            *((at, 1) for at in range(0, 100, 10)),
            (1e6 + 10, 2),
        ]


def test_joining_a_batch_midway_keeps_its_true_start(unit):
    with afresh(unit):
        feed(unit, [Update(START + 5005, {AIR: 1}, "B", began=START), Update(START + 5015, {})])
        assert stored(unit)[:2] == [("B", 0, None), ("B", 10, None)]
        assert [each for each in stored(unit) if each[2]] == [("B", 5010, 1)]


def test_an_alarm_says_so_if_the_start_of_its_batch_was_not_seen(unit):
    cautioned = []
    with afresh(unit):
        for at, batch, began in [(0, "A", None), (50, "B", None), (100, "C", START + 100)]:
            feed(unit, [Update(START + at, {AIR: 99}, batch, began), Update(START + at + 45, {})])
            alarm = unit.alarms.active(Kind.PROCESS, batch)
            cautioned.append("did not see this batch begin" in alarm.message)
    assert cautioned == [True, False, True]


def test_a_batch_that_is_started_by_a_call_is_sampled_too(unit):
    with afresh(unit):
        feed(unit, [Update(START - 50, {AIR: 1})])
        unit.start("B")
        feed(unit, [Update(START, {}), Update(START + 15, {})])
        assert stored(unit) == [("B", 0, 1), ("B", 10, 1)]


def test_readings_wait_for_a_full_disk_and_too_many_become_a_gap(unit, monkeypatch):
    async def refuse_once(change):
        offered.append(change.args[1])
        if len(offered) == 1:
            raise sampling.CannotStore("the disk is full")
        raise asyncio.CancelledError

    monkeypatch.setattr(unit, "write", refuse_once)
    monkeypatch.setattr(sampling, "LAG", 0.001)
    for most, expected in [
        (10, [None, {AIR: 1}, {"ID": "B"}, {AIR: 2}, {}]),
        (2, [None, {AIR: 2, "ID": "B"}, {}]),
    ]:
        monkeypatch.setattr(sampling, "MOST_WAITING", most)
        sampler, offered = sampling.Sampler(unit), []
        for address, value in ((AIR, 1), ("ID", "B"), (AIR, 2)):
            sampler.put(address, value, time.time() + 3600)  # a clock that is ahead delays nothing
        time.sleep(0.05)
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(sampler.run())
        assert [update.values for update in offered[1]] == expected
