"""Each kind of sentence is read back, and held against the raw readings."""

import re
from dataclasses import replace

import numpy as np
import pytest
from plants import TAGS, changed, gather, make_batches

import phasewatch
from phasewatch.simulate.spoiling import rows_of

NUMBER = r"(?:time )?(-?\d[\d,]*(?:\.\d+)?)"


def parsed(pattern, sentence):
    """`#` in the pattern is a number, and `~` a unit."""
    found = re.fullmatch(pattern.replace("#", NUMBER).replace("~", r"(?: [\w/]+)?"), sentence)
    assert found, sentence
    return [float(each.replace(",", "")) if re.fullmatch(NUMBER, each) else each for each in found.groups()]


def readings(batches, batch, tag, start=-np.inf, end=np.inf):
    own = batches[batch]
    return own.values[(own.time >= start) & (own.time <= end), batches.tags.index(tag)]


def against_normal(batches, found, row, tag, start, end):
    """The batch's mean over a stretch, and that of its campaign's ordinary batches."""
    peers = found.batches.filter(odd=False, campaign=row["campaign"])["batch"]
    normal = np.mean([readings(batches, peer, tag, start, end).mean() for peer in peers])
    return readings(batches, row["batch"], tag, start, end).mean(), normal


def test_steps_ramps_and_spells(mixed, explored):
    batches, shapes = mixed.batches, set()
    for row in explored.batches.filter("odd").to_dicts():
        shapes.add(shape := explored.symptoms[row["batch"]].shape)
        if shape == "step":
            tag, size, start, _ = parsed(r"(\w+) steps down #% at about # h, in phase #", row["finding"])
            for stretch, expected in (
                ((start - 12, start - 4), 0),
                ((start + 4, start + 12), size),
                ((start, 400), size),
            ):
                value, normal = against_normal(batches, explored, row, tag, *stretch)
                assert 100 * (1 - value / normal) == pytest.approx(expected, abs=2)
        elif shape == "ramp":
            pattern = r"(\w+) ramps down, starting at about # h, in phase #, and ends #% below normal"
            tag, start, _, size = parsed(pattern, row["finding"])
            for time, expected in ((start - 5, 0), ((start + 400) / 2, size / 2), (397, size)):
                value, normal = against_normal(batches, explored, row, tag, time - 3, time + 3)
                assert 100 * (1 - value / normal) == pytest.approx(expected, abs=1)
        else:
            pattern = r"(\w+) averages # K above normal from # to # h, beginning in phase #"
            tag, size, start, end, _ = parsed(pattern, row["finding"])
            value, normal = against_normal(batches, explored, row, tag, start, end)
            assert value - normal == pytest.approx(size, abs=0.1)
        assert start == pytest.approx(mixed.labels[row["batch"]].onset, abs=8)
    assert shapes == {"step", "ramp", "spell"}


def test_a_problem_covers_all_its_members(mixed, explored):
    problem = next(each for each in explored.problems if each.tag == "aeration" and "ramp" in each.name)
    pattern = (
        r"aeration ramps down, starting between # and # h, in phases? [\d to]+, and ends #% to #% below "
        "normal; in most of them oxygen goes low"
    )
    rows = [row for row in explored.batches.to_dicts() if row["batch"] in problem.members]
    onsets = [mixed.labels[batch].onset for batch in problem.members]
    ends, oxygen = (
        np.array([against_normal(mixed.batches, explored, row, tag, 394, 400) for row in rows]).T
        for tag in ("aeration", "oxygen")
    )
    sizes, (first, last, least, most) = 100 * (1 - ends[0] / ends[1]), parsed(pattern, problem.description)
    assert [first, last] == pytest.approx([min(onsets), max(onsets)], abs=8)
    assert [least, most] == pytest.approx([sizes.min(), sizes.max()], abs=1)
    assert (oxygen[0] < oxygen[1]).all()


def test_offsets_noise_stuck_readings_relations_and_durations():
    random, items = np.random.default_rng(0), list(make_batches(40))
    items[0] = changed(items[0], "level", lambda values: values + 8, 0)
    items[1] = changed(items[1], "feed", lambda values: values + random.choice([-0.3, 0.3], len(values)), 0)
    items[2] = changed(items[2], "feed", lambda _: 7, 41)
    items[3] = rows_of(items[3], slice(50))
    warmth = [batch.values[:, 4].mean() for batch in items]
    items[4] = replace(
        items[4], values=items[4].values + (np.mean(warmth) - warmth[4]) * np.array([0, 1, 0, 0, 1])
    )
    items[4] = replace(items[4], values=items[4].values + np.array([0, 1.5, 0, 0, -1.5]))
    batches = gather(items)
    found = phasewatch.explore(batches)
    rows = found.batches.to_dicts()

    (size,) = parsed("level averages #% above normal over the whole batch", rows[0]["finding"])
    value, normal = against_normal(batches, found, rows[0], "level", 0, 80)
    assert 100 * (value / normal - 1) == pytest.approx(size, abs=0.6)
    own, start, end, usual = parsed(
        "feed moves by # between readings from # to #, where # is usual", rows[1]["finding"]
    )
    moves = [
        np.abs(np.diff(readings(batches, batch, "feed", start - 1, end))).mean() for batch in batches.ids
    ]
    assert [own, usual] == pytest.approx([moves[1], np.median(moves[5:])], rel=0.1)
    assert (
        np.ptp(readings(batches, "G2", "feed", *parsed("feed is stuck from # to #", rows[2]["finding"]))) == 0
    )
    assert parsed("the batch lasts #, where # is usual", rows[3]["finding"]) == [49, 79]
    _, start, end = parsed(
        "(jacket|temperature) is out of step with the other tags from # to #", rows[4]["finding"]
    )
    gaps = [
        np.subtract(*(readings(batches, each, tag, start, end) for tag in TAGS[1::3])).mean()
        for each in batches.ids
    ]
    assert gaps[4] > max(gaps[5:]) + 2


def test_campaigns(mixed, explored):
    sides = [explored.batches.filter(odd=False, campaign=name)["batch"] for name in "12"]
    for part in explored.campaigns[0].description.split("; "):
        tag, *said = parsed(r"(\w+) averages #~, against #~ in the others", part)
        means = [np.median([readings(mixed.batches, batch, tag).mean() for batch in side]) for side in sides]
        assert said == pytest.approx(means, abs=abs(means[0] - means[1]) / 20)


def test_drift():
    batches = gather(
        changed(batch, "pressure", lambda values, place=place: values + 0.01 * place, 0)
        for place, batch in enumerate(make_batches(30))
    )
    (drift,) = phasewatch.explore(batches).drifts
    said = parsed("pressure averages # in batches G# to G#, and # in G# to G#", drift.description)
    for level, first, last in (said[:3], said[3:]):
        means = [
            readings(batches, f"G{place}", "pressure").mean() for place in range(int(first), int(last) + 1)
        ]
        assert level == pytest.approx(np.median(means), abs=0.006)


def test_leads(mixed, explored):
    measures = {
        "mean of": np.mean,
        "standard deviation of": np.std,
        "change in": lambda own: own[-1] - own[0],
    }
    measures |= {"highest reading of": np.max, "lowest reading of": np.min}
    kinds = set()
    for contrast in explored.contrasts:
        ids, outcome = np.array(list(contrast.values)), np.array(list(contrast.values.values()))
        low, high = (0, 1) if contrast.metric == "AUC" else np.quantile(outcome, [1 / 3, 2 / 3])
        sides = ids[outcome >= high], ids[outcome <= low]
        for lead in contrast.leads:
            kinds.add((contrast.metric, lead.feature.measure == "category"))
            if lead.feature.measure == "category":
                _, *said = parsed(r"supplier is (\w+) in #% of .*, and #% of .*", lead.description)
                shares = [100 * np.mean([lead.values[batch] for batch in side]) for side in sides]
                assert said == pytest.approx(shares, abs=0.51)
                continue
            sentence = lead.description.replace("over the whole batch", "in phase 0 (1 to 401 h)")
            pattern = (
                r"The (.* (?:of|in)) (\w+) in phase \d+ \(# to # h\) is typically #~ in .*, against #~ in .*"
            )
            measure, tag, start, end, *said = parsed(pattern, sentence)
            medians = [
                np.median(
                    [measures[measure](readings(mixed.batches, batch, tag, start, end - 1)) for batch in side]
                )
                for side in sides
            ]
            assert said == pytest.approx(medians, abs=abs(medians[0] - medians[1]) / 10)
    assert len(kinds) == 4
