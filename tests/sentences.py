"""Reads a batch's sentences back, and checks each against the raw readings. It knows every form there is.

The readings come from the batch as it was given. Only the expected values and the scores are the model's.
"""

import re

import numpy as np

NUMBER = r"-?[\d,]*\.?\d+(?:e[+-]\d+)?"
PARTS = {
    "TIME": rf"(?:time )?({NUMBER})(?: (?:s|min|h|d))?(?: \([^)]*\))?",
    "VALUE": rf"({NUMBER})(?: UNIT)?",
    "SIZE": rf"({NUMBER})(%| UNIT|) (above|below) normal",
    "COUNT": r"(?:all|([\d,]+) of) its ([\d,]+) readings from TIME to TIME",
    "AGAINST": r"read VALUE, (above|below|inside) the expected VALUE to VALUE",
}


def number(text):
    return float(text.replace(",", ""))


def rounds_to(value, text):
    """To the last digit that is written."""
    last = 0.01 * abs(value) if "e" in text else 10.0 ** -len(text.partition(".")[2])
    return abs(value - number(text)) <= 0.5001 * last


class Proofreader:
    def __init__(self, results, batch, timeline):
        self.trace, self.schema, self.time = results.trace(batch), results.judge.schema, timeline.time
        columns = [results.batches.tags.index(tag) for tag in self.schema.tags]
        self.raw = results.batches[batch].values[:, columns]
        self.verdicts = results.verdicts.filter(batch=batch).to_dicts()
        self.judged = ~np.isnan(self.raw) & ~self.trace.detection.wild
        self.judged &= np.array([each["score"] is not None for each in self.verdicts])[:, None]
        self.alarm = np.array([each["alarm"] for each in self.verdicts])
        self.forms = set()  # those that were met
        self.row = self.tag = None  # what "it" and "then" refer to

    def check(self, text):
        """Every word of the text must belong to a claim that holds."""
        names = {"TAG": self.schema.tags, "UNIT": [unit for unit in self.schema.units if unit] or ["\0"]}
        while text:
            for form, claim in CLAIMS.items():
                pattern = form
                for part in ("COUNT", "AGAINST", "TIME", "VALUE", "SIZE"):
                    pattern = pattern.replace(part, PARTS[part])
                pattern = re.sub("TAG|UNIT", lambda part: _any_of(names[part[0]], part[0] == "TAG"), pattern)
                if found := re.match(rf"{pattern}[.,;:]? ?", text):
                    assert claim(self, *found.groups()), f"{self.trace.batch}: {found[0]}"
                    self.forms.add(form)
                    text = text[found.end() :]
                    break
            else:
                raise AssertionError(f"no check for: {text}")

    def rows_at(self, time):
        """There are several where samples have nearly the same time."""
        near = np.flatnonzero(np.abs(self.time - number(time)) <= np.ptp(self.time) / 500)
        return [row for row in near if rounds_to(self.time[row], time)]

    def of(self, tag=None):
        """A tag's distances from the expected value, in its units and in spreads."""
        self.tag = self.schema.tags.index(tag) if tag else self.tag
        found = self.trace.detection
        gaps = np.where(self.judged[:, self.tag], self.raw[:, self.tag] - found.expected[:, self.tag], np.nan)
        return gaps, gaps / found.spread[:, self.tag]

    def rose(self, time, phase):
        rises = [row for row in self.rows_at(time) if self.alarm[row] and not (row and self.alarm[row - 1])]
        self.row = rises[0]
        self.end = self.row + np.r_[self.alarm[self.row :], False].argmin()
        return self.verdicts[self.row]["phase"] == int(phase)

    def cleared(self, time):
        return any(self.alarm[row - 1] and not self.alarm[row] for row in self.rows_at(time))

    def sized(self, gap, row, size, kind, side):
        share = 100 * abs(gap) / self.trace.detection.expected[row, self.tag]
        return (gap > 0) == (side == "above") and rounds_to(share if kind == "%" else abs(gap), size)

    def outside(self, tag, *size, briefly=False):
        """At the alarm or just before it."""
        gaps, z = self.of(tag)
        rows = [row for row in np.flatnonzero(self.judged[: self.row + 1, self.tag])[-12:] if abs(z[row]) > 3]
        onward = _known(gaps[self.row :])[:16]
        return any(
            briefly == (len(onward) > 2 and np.median(onward * np.sign(z[row])) < abs(gaps[row]) / 2)
            for row in rows
            if self.sized(gaps[row], row, *size)
        )

    def keeps(self, tag, *size):
        gaps, _ = self.of(tag)
        windows = _known(gaps[: self.row + 1])[-12:], _known(gaps[self.row :])[:16]
        return any(self.sized(np.median(each), self.row, *size) for each in windows)

    def lasting(self, tag, size, kind, side, rows=slice(None), share=0.0):
        gaps, z = self.of(tag)
        off = np.arange(len(z))[rows][(z[rows] if side == "above" else -z[rows]) > 3]
        middle = off[np.argsort(np.abs(gaps[off]))[len(off) // 2]]
        return len(off) >= max(8, share * len(_known(z[rows]))) and self.sized(
            gaps[middle], middle, size, kind, side
        )

    def stuck(self, tag, value):
        self.of(tag)
        return rounds_to(self.raw[self.row, self.tag], value)

    def counted(self, holds, some, among, start, end):
        rows = np.arange(self.rows_at(start)[0], self.rows_at(end)[-1] + 1)
        rows = rows[self.judged[rows, self.tag]]
        shared = (
            len(self.rows_at(start)) + len(self.rows_at(end)) - 2
        )  # samples that the times cannot tell apart
        return all(
            0 <= a - number(b) <= shared for a, b in ((len(rows), among), (holds[rows].sum(), some or among))
        )

    def against(self, time, tag, value, side, low, high):
        _, z = self.of(tag)
        shown = (
            "above" if number(value) > number(high) else "below" if number(value) < number(low) else "inside"
        )
        return shown == side and any(
            rounds_to(self.raw[row, self.tag], value)
            and rounds_to(self.trace.low[row, self.tag], low)
            and rounds_to(self.trace.high[row, self.tag], high)
            and side == ("above" if z[row] > 3 else "below" if z[row] < -3 else "inside")
            for row in self.rows_at(time)
        )

    def same(self, tag, value, *count):
        self.of(tag)
        return self.counted(np.array([rounds_to(each, value) for each in self.raw[:, self.tag]]), *count)

    def peaked(self, score, time, tag=None):
        peak = max(range(len(self.time)), key=lambda row: self.verdicts[row]["score"] or 0)
        verdict = self.verdicts[peak]
        return (
            rounds_to(verdict["score"], score)
            and peak in self.rows_at(time)
            and tag in (None, verdict["tag"])
        )

    def spec(self, tag, value, side, bound):
        self.of(tag)
        read, own = self.raw[self.row, self.tag], self.schema.specs[tag][side == "above"]
        return rounds_to(read, value) and own == number(bound) and (read > own) == (side == "above")

    def named(self, fault, confidence=None):
        last = self.verdicts[self.end - 1]
        return last["fault"] == fault and (not confidence or rounds_to(100 * last["confidence"], confidence))

    def timed(self, *words):
        return any(word in self.verdicts[self.row]["status"] for word in words)

    def rises(self, count):
        return np.diff(self.alarm, prepend=False).sum() // 2 + self.alarm[-1] == int(count or 2)


def _any_of(names, captured):
    return f"({'' if captured else '?:'}{'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})"


def _known(values):
    return values[~np.isnan(values)]


def _sign(side):
    return 1 if side == "above" else -1


P = Proofreader
CLAIMS = {
    r"(?:Batch )?\S+ alarmed at TIME, in phase (\d+)": P.rose,
    r"(?:Batch )?\S+ raised no alarm(?:, but \d+% of its time was not seen)?": lambda p: not p.alarm.any(),
    r"That cleared at TIME": P.cleared,
    r"and it alarmed again at TIME, in phase (\d+)": P.rose,
    r"TAG is SIZE": P.outside,
    r"TAG is briefly SIZE": lambda p, *words: p.outside(*words, briefly=True),
    r"TAG stays about SIZE": P.keeps,
    r"then mostly about SIZE": lambda p, *size: p.lasting(None, *size, slice(p.row, p.end), 0.5),
    r"TAG is stuck at VALUE": P.stuck,
    r"TAG is within its expected range, but does not move as in good batches": (
        lambda p, tag: abs(p.of(tag)[1][p.row]) <= 3
    ),
    r"TAG is VALUE, (above|below) its spec of VALUE": P.spec,
    r"TAG contributes most": lambda p, tag: p.verdicts[p.row]["tag"] == tag,
    r"it is taking longer to finish than good batches do": lambda p: p.timed("overlong"),
    r"it has stalled, or is far behind schedule": lambda p: p.timed("stalled"),
    r"it is far ahead of schedule, as after a step that ended early": lambda p: p.timed("ahead"),
    r"most like (\S+), (\d+)%": P.named,
    r"like none of the taught faults": lambda p: p.named("unknown"),
    r"The largest lasting deviation is in TAG, at about SIZE": P.lasting,
    r"At TIME (?:it|TAG) AGAINST": P.against,
    r"COUNT were (above|below) the middle of that range": (
        lambda p, *words: p.counted(p.of()[1] * _sign(words[-1]) > 0, *words[:-1])
    ),
    r"TAG was (above|below) its expected range at COUNT": (
        lambda p, tag, side, *count: p.counted(p.of(tag)[1] * _sign(side) > 3, *count)
    ),
    r"TAG read VALUE at COUNT": P.same,
    rf"The score peaked at ({NUMBER}) times the limit, at TIME(?:, led by TAG)?": P.peaked,
    rf"The score peaked at ({NUMBER}), at TIME; the limit is 1": P.peaked,
    r"The alarm rose (?:twice|(\d+) times) and": P.rises,
    r"(?:The alarm )?cleared at TIME": lambda p, time: (
        p.cleared(time) and not p.alarm[p.rows_at(time)[-1] :].any()
    ),
    r"(?:The alarm )?was still on at the last sample": lambda p: p.alarm[-1],
    r"The most similar past batch is (\S+)\.": lambda p, batch: batch in p.trace.names.examples,
}
