"""Values that arrive by exception, without a network."""

import asyncio
import json
import time
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live.plant_floor import TAGS
from live.serving import in_thread

from phasewatch.data.connectors.config import UnitConfig
from phasewatch.data.holding import hold, sample_times
from phasewatch.live.domain.refusals import Unavailable
from phasewatch.live.domain.silence import Liveness
from phasewatch.live.sources import sampler as sampling
from phasewatch.live.sources.feed import Update, feed

START = 1.7e9
AIR = TAGS[0]
UNITS = 80


class Fed:
    """A unit that nothing but the test feeds."""

    def __init__(self, client, db, name):
        self.client, self.db, self.name = client, db, name

    def __call__(self, *updates):
        self.client.inside(lambda plant: plant.unit(self.name).change(feed, plant.unit(self.name), updates))

    def stored(self):
        rows = self.db.rows(
            "SELECT batch, position, readings FROM samples JOIN batches ON id = batch_id "
            f"WHERE unit = '{self.name}' ORDER BY id, position"
        )
        return [(batch, round(at - START, 3), json.loads(readings)[0]) for batch, at, readings in rows]

    def running(self):
        return next(each["running"] for each in self.client.read("/api/units") if each["unit"] == self.name)


@pytest.fixture(scope="module")
def new_unit(quick_model_file, new_db, tmp_path_factory):
    config, db, numbers = tmp_path_factory.mktemp("feed") / "plant.toml", new_db(), count()
    keys = f"model = '{quick_model_file}'\nsource = 'mqtt.x'\ntopic = 'x'\n"
    keys += "format = 'changes'\nbatch_tag = 'ID'\n"
    units = "".join(f"[units.U{number}]\n{keys}period = 10\nsilent_after = 100\n" for number in range(UNITS))
    config.write_text(f"[mqtt.x]\nhost = '127.0.0.1'\n{units}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("phasewatch.live.app.wiring._wire_broker", lambda *_: None)
        with in_thread(config, db) as client:
            patch.undo()
            yield lambda: Fed(client, db, f"U{next(numbers)}")


@pytest.fixture
def fed(new_unit):
    return new_unit()


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.5, 5, 10, 35]), st.sampled_from([None, 8.5, 8.6, 8.7])),
        min_size=1,
        max_size=20,
    )
)
def test_values_are_held_as_the_file_reader_holds_them(new_unit, changes):
    times = START + np.cumsum([wait for wait, _ in changes])
    values, end, fed = [value for _, value in changes], times[-1] + 11.25, new_unit()
    fed(Update(START, {}, "B"))
    for at, value in zip(times.tolist(), values, strict=True):
        fed(Update(at, {AIR: value}))
    fed(Update(float(end), {}, ""))
    grid = sample_times(START, end, 10)
    assert [at for _, at, _ in fed.stored()] == (grid - START).tolist()
    held = np.array([value for *_, value in fed.stored()], float)
    np.testing.assert_array_equal(held, hold(times, np.array(values, float), grid))


def test_the_batch_tag_starts_and_ends_batches_and_a_name_may_come_again(fed):
    tags = [(0, "A"), (15, "A"), (20, "B"), (25, None), (35, ""), (60, "A"), (65, "\a"), (90, "A"), (95, "")]
    fed(Update(START - 5, {AIR: 1}), *(Update(START + at, {}, batch) for at, batch in tags))
    fed(Update(START + 100, {}, "A"), Update(START + 105, {}, ""))
    starts = [("A", 0), ("A", 10), ("B", 20), ("B", 30), ("A~2", 60), ("A~3", 90), ("A~4", 100)]
    assert (fed.stored(), fed.running()) == ([(*each, 1) for each in starts], [])


def test_a_late_change_counts_from_the_next_sample_and_an_overtaken_one_never(fed):
    changes = [(0, 1, "B"), (25, None, None), (5, 2, None), (35, None, None), (3, 9, None), (45, None, None)]
    fed(Update(START + 4, {}, ""))
    fed(*(Update(START + 100 + at, {AIR: value} if value else {}, batch) for at, value, batch in changes))
    fed(Update(START + 4, {}, ""))
    assert ([value for *_, value in fed.stored()], fed.running()) == ([1, 1, 1, 2, 2], ["B"])


def test_no_value_is_held_through_a_silence(fed):
    fed(Update(START, {AIR: 1}, "B"), Update(START + 1e5 + 5, {AIR: 2}), Update(START + 1e5 + 15, {}))
    expected = [*((at, 1) for at in range(0, 100, 10)), (1e5 + 10, 2)]
    assert [(at, value) for _, at, value in fed.stored()] == expected


def test_joining_a_batch_midway_keeps_its_true_start(fed):
    fed(Update(START + 5005, {AIR: 1}, "B", began=START), Update(START + 5015, {}))
    assert fed.stored()[:2] == [("B", 0, None), ("B", 10, None)]
    assert [each for each in fed.stored() if each[2]] == [("B", 5010, 1)]


@pytest.mark.parametrize(
    "opening",
    [[Update(START, {AIR: 1}, "B", began=1.33e9)], [Update(1.33e9, {}, "B"), Update(START, {AIR: 1})]],
    ids=["held since 2012", "a change of 2012"],
)
def test_a_batch_tag_dated_by_an_unset_clock_does_not_date_its_batch(fed, opening):
    fed(*opening, Update(START + 15, {}))
    assert fed.stored() == [("B", 0, 1), ("B", 10, 1)]
    fed(Update(1.33e9, {AIR: 2}, "C"))
    assert "a change is dated 2012" in fed.client.rejects()[0]


def test_an_alarm_says_so_if_the_start_of_its_batch_was_not_seen(fed):
    for at, batch, began in [(0, "A", None), (500, "B", None), (1000, "C", START + 1000)]:
        fed(Update(START + at, {AIR: 99, TAGS[1]: 30}, batch, began), Update(START + at + 95, {}))
    raised = [
        each
        for each in fed.client.journal("process")
        if (each["unit"], each["event"]) == (fed.name, "raised")
    ]
    assert {each["batch"]: "did not see this" in each["message"] for each in raised} == {
        "A": True,
        "B": False,
        "C": True,
    }


def test_a_batch_that_is_started_by_a_call_is_sampled_too(fed):
    fed(Update(START - 50, {AIR: 1}))
    fed.client.post(f"/api/units/{fed.name}/batches/B/start").raise_for_status()
    fed(Update(START, {}), Update(START + 15, {}))
    assert fed.stored() == [("B", 0, 1), ("B", 10, 1)]


@pytest.mark.parametrize(
    ("most", "expected"),
    [(10, [None, {AIR: 1}, {"ID": "B"}, {AIR: 2}, {}]), (2, [None, {AIR: 2, "ID": "B"}, {}])],
)
def test_readings_wait_for_a_full_disk_and_too_many_become_a_gap(monkeypatch, most, expected):
    async def refuse_once(_work, _inlet, updates):
        offered.append(updates)
        raise Unavailable("the disk is full") if len(offered) == 1 else asyncio.CancelledError

    monkeypatch.setattr(sampling, "LAG", 0.001)
    monkeypatch.setattr(sampling, "MOST_WAITING", most)
    offered, losses, config = [], [], UnitConfig.model_construct(batch_tag="ID")
    inlet = SimpleNamespace(config=config, liveness=Liveness(), change=refuse_once)
    inlet.report = lambda _, lost: losses.append(lost)
    sampler = sampling.Sampler(inlet)
    for address, value in ((AIR, 1), ("ID", "B"), (AIR, 2)):
        sampler.put(address, value, time.time() + 3600)  # a clock that is ahead delays nothing
    time.sleep(0.05)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(sampler.run())
    assert ([update.values for update in offered[1]], losses) == (expected, [True] * (most == 2))
