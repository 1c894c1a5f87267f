"""Units, batches and alarms, with no database, no network and no clock."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import count, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live.serving import replayed

from phasewatch.live.domain.alarms import MOST_RETURNED, AlarmChanged, Alarms, Kind
from phasewatch.live.domain.batch import Batch, BatchRecord, Ending, Follower
from phasewatch.live.domain.editions import Edition
from phasewatch.live.domain.refusals import Conflict
from phasewatch.live.domain.samples import Sample
from phasewatch.live.domain.silence import Liveness
from phasewatch.live.domain.timing import DAY, LeapGuard
from phasewatch.live.domain.unit import Unit, UnitState

NOW = 1.8e9

# ISA-18.2's table, with shelving. Whatever is not listed changes nothing.
MOVES = {
    "normal": {"appear": "unacknowledged"},
    "unacknowledged": {"clear": "returned", "acknowledge": "acknowledged", "shelve": "shelved, active"},
    "acknowledged": {"clear": "normal", "shelve": "shelved, active"},
    "returned": {"appear": "unacknowledged", "acknowledge": "normal", "shelve": "shelved, clear"},
    "shelved, active": {"clear": "shelved, clear", "unshelve": "unacknowledged", "shelve": "shelved, active"},
    "shelved, clear": {"appear": "shelved, active", "unshelve": "normal", "shelve": "shelved, clear"},
}


class Bench:
    """A unit with one running batch, and lists in the place of a database."""

    def __init__(self, model):
        self.edition = Edition("digest", b"", model)
        self.unit = Unit("R1", UnitState(), count(1).__next__)
        self.begin("B")

    def begin(self, name, now=NOW):
        self.batch, self.stored = Batch(BatchRecord(1, "R1", name, "digest", now)), []
        self.batch.edition = self.edition
        self.unit.begin(self.batch, now)
        self.batch.follower = Follower(self.edition, self.batch.record, self.edition.model.baseline)

    def add(self, samples, now=NOW):
        given = [Sample.at(each["time"], each["values"], each.get("seq", 0)) for each in samples]
        if fresh := self.batch.screen(given, self.stored, now).fresh:
            self.stored += self.unit.judge(self.batch, fresh, now)

    def acknowledge(self, kind=Kind.PROCESS, batch="B"):
        self.unit.acknowledge(self.unit.alarms.active(kind, batch), NOW, "operator", None)
        self.unit.collect()

    def told(self, event="raised"):
        """Since the last time of asking."""
        changes = [each for each in self.unit.collect() if isinstance(each, AlarmChanged)]
        return [each.alarm for each in changes if event in (None, each.event)]


@pytest.fixture
def bench(penicillin_model):
    return Bench(penicillin_model)


def changed(samples, tag, change):
    return [each | {"values": each["values"] | {tag: change(each["values"][tag])}} for each in samples]


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


@given(st.lists(st.sampled_from(["appear", "clear", "acknowledge", "shelve", "unshelve"]), max_size=30))
def test_states_follow_the_table_with_an_event_for_every_change(moves):
    events, state, expected = [], "normal", []
    alarms = Alarms("R1", [], count(1).__next__, events.append)
    for turn, move in enumerate(moves, 1):
        alarm = alarms.listed.get((Kind.PROCESS, "B"))
        if move == "appear":
            alarms.appear(Kind.PROCESS, "B", "too hot", NOW)
        elif move == "clear":
            alarms.clear(Kind.PROCESS, "B", NOW)
        elif alarm:
            with suppress(Conflict):
                getattr(alarms, move)(alarm, NOW, *[60 * turn] * (move == "shelve"), "operator", None)
        if move in MOVES[state]:
            state = MOVES[state][move]
            expected.append(state.split(",")[0])
        assert list(alarms.listed.values()) == [each.alarm for each in events[-1:] if state != "normal"]
    assert [event.alarm.state for event in events] == expected


def test_the_list_stays_short_where_nobody_acknowledges():
    events = []
    alarms = Alarms("R1", [], count(1).__next__, events.append)
    for batch in map(str, range(MOST_RETURNED + 2)):
        alarms.appear(Kind.PROCESS, batch, "too hot", NOW)
        alarms.clear(Kind.PROCESS, batch, NOW)
    assert [batch for _, batch in alarms.listed] == list(map(str, range(2, MOST_RETURNED + 2)))
    assert [event.alarm.batch for event in events if event.event == "expired"] == ["0", "1"]


@pytest.mark.parametrize("noise", [2, 50], ids=["the second fault leads", "the first still leads"])
def test_a_second_fault_alarms_afresh(bench, good, noise):
    random = np.random.default_rng(0)
    noisy = good[:100] + changed(
        good[100:], "feed_temperature", lambda value: value + random.normal(0, noise)
    )
    bench.add(noisy[:200])
    bench.acknowledge()
    bench.add(noisy[200:250])
    assert bench.told() == []
    bench.add(changed(noisy[250:290], "aeration", lambda value: 0.9 * value))
    (alarm,) = bench.told()
    assert (alarm.state, "aeration" in alarm.message) == ("unacknowledged", True)


def test_only_a_much_higher_level_or_a_new_cause_undoes_an_acknowledgement():
    alarms, states = Alarms("R1", [], count(1).__next__, lambda _: None), []
    for causes, level in [("a", 2), ("a", 5.9), ("", 6), ("a", 17), ("b", 1), ("ab", None), ("", 18)]:
        alarms.appear(Kind.PROCESS, "B", f"at {level}", NOW, causes, level)
        states.append(alarms.active(Kind.PROCESS, "B").state == "unacknowledged")
        alarms.acknowledge(alarms.active(Kind.PROCESS, "B"), NOW, "operator", None)
    assert states == [True, False, True, False, True, False, True]


def test_a_fault_that_grows_much_worse_alarms_afresh(bench, good):
    bench.add(good[:100] + changed(good[100:170], "feed_temperature", lambda value: value + 1.5))
    bench.acknowledge()
    bench.add(changed(good[170:220], "feed_temperature", lambda value: value + 150))
    assert "The score has risen" in bench.told()[0].message


def test_alarms_do_not_depend_on_how_samples_are_cut_or_on_a_replay(penicillin_model, faulty):
    whole, cut = Bench(penicillin_model), Bench(penicillin_model)
    samples = faulty[:300] + changed(faulty[300:], "pH", lambda value: value + 1)
    whole.add(samples)
    for start, end in pairwise([0, 1, 150, 299, 302, 303, 350, 400]):
        cut.batch.follower = Follower(cut.edition, cut.batch.record, cut.edition.model.baseline)
        cut.batch.follower.replay(cut.stored)
        cut.add(samples[start:end])
    assert cut.told(None) == whole.told(None) != []
    assert [each.verdict("B") for each in cut.stored] == replayed(penicillin_model, "B", samples)


def test_a_lost_tag_is_one_alarm_over_batches_and_another_lost_tag_raises_it_afresh(bench, good):
    def without(samples, *tags):
        return [each | {"values": each["values"] | dict.fromkeys(tags)} for each in samples]

    bench.add(good[:20] + without(good[20:23], "heat") + good[23:30])
    assert bench.told() == []
    bench.add(without(good[30:60], "heat"))
    assert [(alarm.kind, alarm.causes) for alarm in bench.told()] == [("tags", ("heat",))]
    bench.acknowledge(Kind.TAGS, None)
    bench.unit.end(bench.batch, Ending.CALL, NOW)
    bench.begin("C")
    bench.add(without(good[:30], "heat"))
    assert bench.told(None) == []
    bench.add(without(good[30:60], "heat", "CO2"))
    assert [alarm.message for alarm in bench.told()] == ["Not judged, for lack of readings: CO2, heat."]
    bench.add(good[60:61])
    assert [alarm.kind for alarm in bench.told("cleared")] == ["tags"]


def test_a_refusal_changes_nothing(bench, penicillin_model, good):
    bench.add(good[:10])
    bench.unit.collect()
    for flawed in (good[3] | {"values": {}}, good[3] | {"time": 3.5}, good[11] | {"time": 1e7}):
        with pytest.raises(Conflict):
            bench.add([good[10], flawed])
    assert bench.unit.events == []
    bench.add(good[10:20])
    assert [each.verdict("B") for each in bench.stored] == replayed(penicillin_model, "B", good[:20])


@pytest.mark.parametrize(
    ("start", "offsets", "refused"),
    [
        (NOW, [0, 1, 35 * 365 * DAY, 35 * 365 * DAY + 1, 2], [2, 3]),
        (NOW, [35 * 365 * DAY, 0, 1], [0]),
        (NOW, [0, 1, 3 * DAY, 3 * DAY + 1, 2], [2, 3]),
        (NOW, [0, 1, 3600, 2, 3], [2]),
        (NOW, [0, 1, 3600, 3601, 3602], [2]),
        (NOW + 8 * 3600, [0, 1, 2, 30, 31], []),
        (NOW - 3000 * DAY, [0, 1, 900 * DAY, 2], [2]),
        (NOW - 3000 * DAY, [0, 1, DAY, DAY + 1], []),
        (NOW - 3000 * DAY, [0, 1, 9 * DAY, 9 * DAY, 9 * DAY + 1], [2, 3]),
    ],
    ids=[
        "2062",
        "2062 first",
        "days ahead",
        "an hour ahead once",
        "the clock goes forward",
        "local time",
        "a wrong year in a backlog",
        "a pause in a backlog",
        "a repeat confirms nothing",
    ],
)
def test_a_leap_in_time_costs_only_its_own_samples(start, offsets, refused):
    guard, latest, found = LeapGuard("B"), None, []
    for place, offset in enumerate(offsets):
        try:
            guard.check([Sample.at(stamp(start + offset), {})], latest, 1.0, DAY, NOW)
            latest = start + offset
        except Conflict:
            found.append(place)
    assert found == refused


def test_a_long_outage_is_no_leap(bench, good):
    bench.add([good[0] | {"time": stamp(NOW)}])
    bench.add([good[1] | {"time": stamp(NOW + 400 * DAY)}], now=NOW + 400 * DAY)
    assert len(bench.stored) == 2


def test_silence_must_last_and_a_followed_batch_ends(bench, good):
    def tend(seconds):
        if liveness.is_due(bench.unit, NOW + seconds):
            liveness.tend(bench.unit, NOW + seconds)
        return [(alarm.kind, alarm.active) for alarm in bench.told(None)]

    liveness = Liveness(period=20)
    bench.add(good[:1])
    assert [tend(seconds) for seconds in (60, 61, 70, 71, 72)] == [[], [], [], [("silence", True)], []]
    bench.begin("C", NOW + 80)
    assert (tend(81), list(bench.unit.running)) == ([("silence", False)], ["C"])
