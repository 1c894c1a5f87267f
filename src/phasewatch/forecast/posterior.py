"""Forecasts from a ledger. What its predecessors have worked out is used again, as far as they agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phasewatch.arrays import Flags, Floats, Ints, Singles
from phasewatch.forecast.forecaster import Forecaster, Regressions
from phasewatch.forecast.ledger import Entry, Ledger
from phasewatch.forecast.process import CENTRE, Chain, Inputs
from phasewatch.forecast.windows import features


class Question(NamedTuple):
    """A batch to be forecast."""

    windows: Singles
    conditions: Floats
    strange: bool = False  # it is known to lie outside all experience


def forecast(
    model: Forecaster, ledger: Ledger, question: Question, stages: range, targets: Sequence[int] = ()
) -> Floats:
    """(stages, targets, CENTRE + 1) The quantiles and the mean of these `targets`, or all, in their units."""
    found = np.empty((len(stages), len(model.usual), CENTRE + 1))
    found[:] = model.usual[:, None]
    if model.learns:
        with (space := ledger.workspace).lock:
            if not space.content or space.content.model is not model:
                space.content = _Posterior(model)
            space.content.take(ledger)
            for own, stage in zip(found, stages, strict=True):
                space.content.forecast(question, stage, targets or range(len(own)), own)
    return found


def following(model: Forecaster, ledger: Ledger) -> list[bool]:
    """By target, whether the unit has a result recent enough to tell of its present level."""
    since = max(ledger.begun, ledger.number - model.parameters.stale)
    recent = [entry.results for entry in ledger.entries if entry.number >= since]
    return np.isfinite(np.reshape(recent, (-1, len(model.usual)))).any(axis=0).tolist()


class _Known(NamedTuple):
    """The batches that one target is forecast from, and then the question."""

    rows: Ints
    results: Floats
    may_jump: Flags


class _Posterior:
    def __init__(self, model: Forecaster) -> None:
        p, self.model = model.parameters, model
        self._room = 1 + (p.measured + p.waiting + p.block if len(model.usual) > 1 else p.timed + 1)
        self._ledger: Ledger | None = None
        self._entries: tuple[Entry, ...] = ()
        self._windows = np.empty((self._room, *model.shape), np.float32)
        self._conditions = np.empty((self._room, len(model.ledger.entries[0].conditions)))
        self._results = np.empty((self._room, len(model.usual)))
        self._numbers, self._sound = np.empty(self._room), np.empty(self._room, np.bool_)
        self._inputs: dict[int, Inputs] = {}  # by stage, as is the next
        self._scaled: dict[int, int] = {}  # how many entries they hold
        self._chains: dict[tuple[int, int, bool], tuple[Chain, _Known]] = {}  # by target, stage and trend
        self._recency = np.empty(0)  # of each entry; 0 for the history's
        self._longest = 0.0
        self._known: list[_Known] = []
        self._following: list[bool] = []

    def take(self, ledger: Ledger) -> None:
        if ledger is self._ledger:
            return
        entries, same = ledger.entries[1 - self._room :], 0
        for old, new in zip(self._entries, entries, strict=False):
            if old.windows is not new.windows or old.number != new.number:
                break
            same += 1
        for at, entry in enumerate(entries):
            if at >= same:
                self._windows[at], self._conditions[at] = entry.windows, entry.conditions
            if at >= same or entry is not self._entries[at]:
                self._results[at], self._numbers[at] = entry.results, entry.number
                self._sound[at] = not entry.faulty
        self._ledger, self._entries, trends = ledger, entries, following(self.model, ledger)
        self._scaled = {stage: min(count, same) for stage, count in self._scaled.items()}
        for chain, known in self._chains.values():
            chain.done = min(chain.done, int(known.rows.searchsorted(same)))
        numbers = self._numbers[: len(entries)]
        self._recency = (numbers >= ledger.begun) * self.model.parameters.forgetting ** (
            ledger.number - numbers
        )
        # On a logarithmic scale, a wide interval would reach durations that no plant has.
        longest = self._results[: len(entries), 0].max() + self.model.period
        self._longest = math.log(self.model.parameters.longest * longest)
        self._following, self._known = trends, list(map(self._known_of, range(len(trends))))

    def forecast(self, question: Question, stage: int, targets: Sequence[int], found: Floats) -> None:
        model, inputs = self.model, self._inputs_at(stage, question)
        for target in targets:
            if not (regressions := model.regressions[target]):
                continue
            known = self._known[target]
            if not target:  # a batch that had ended by now says nothing of one that has not
                running = ~(known.results < math.log(model.grid.edges[stage] + model.period))
                known = _Known._make(each[running] for each in known)
            trends, follows = regressions.trends(stage), self._following[target]
            chain = self._chain(regressions, (target, stage, follows or not trends), known)
            own = chain.forecast(inputs, *known, strange=question.strange)[0]
            if trends and follows:
                steady = self._chain(regressions, (target, stage, False), known)
                other = steady.forecast(inputs, *known, strange=question.strange)[0]
                own = other + self._belief(target, known.rows[:-1], steady.log_losses - chain.log_losses) * (
                    own - other
                )
            found[target] = own if target else np.exp(np.minimum(own, self._longest)) - model.period

    def _chain(self, regressions: Regressions, key: tuple[int, int, bool], known: _Known) -> Chain:
        if key in self._chains:
            chain, before = self._chains[key]
            chain.done = chain.done if before is known else _agreeing(before, known, chain.done)
        else:
            (target, stage, trend), p = key, self.model.parameters
            chain = Chain(regressions.at(trend, stage), 1 + (p.measured if target else p.timed), p.of(target))
        self._chains[key] = chain, known
        return chain

    def _belief(self, target: int, rows: Ints, gains: Floats) -> float:
        """In the trend, from how much it has helped on the unit's own batches."""
        odds = self.model.parameters.wander_odds * (target > 0 and not self.model.skills[target].useful)
        evidence = odds + float(self._recency[rows] @ gains)
        return 0.5 + 0.5 * math.tanh(evidence / 2)

    def _known_of(self, target: int) -> _Known:
        p, count = self.model.parameters, len(self._entries)
        rows = np.flatnonzero(np.isfinite(self._results[:count, target]))
        if (excess := len(rows) - (p.measured if target else p.timed)) > 0:
            rows = rows[-(-excess // p.block) * p.block :]
        results = (
            self._results[rows, target] if target else np.log(self._results[rows, 0] + self.model.period)
        )
        return _Known(
            np.append(rows, self._room - 1), np.append(results, np.nan), np.append(self._sound[rows], False)
        )

    def _inputs_at(self, stage: int, question: Question) -> Inputs:
        assert self._ledger
        model, count = self.model, len(self._entries)
        scaling, clip = model.scaling(stage), model.parameters.clip
        if stage not in self._inputs:
            self._inputs[stage] = Inputs.room(self._room, len(scaling.centre), len(model.grid.centre))
        inputs, new = self._inputs[stage], slice(self._scaled.get(stage, 0), count)
        if new.start < count:
            added = features(self._windows[new], self._conditions[new], stage)
            inputs.put(new.start, added, self._numbers[new], scaling, clip)
        self._scaled[stage] = count
        asked = features(question.windows[None], question.conditions[None], stage)
        inputs.put(self._room - 1, asked, self._ledger.number, scaling, clip)
        return inputs


def _agreeing(before: _Known, now: _Known, most: int) -> int:
    """How many of their first rows are the same."""
    most = min(most, len(now.rows) - 1)
    differ = before.rows[:most] != now.rows[:most]
    differ |= (before.results[:most] != now.results[:most]) | (before.may_jump[:most] != now.may_jump[:most])
    return int(differ.argmax()) if differ.any() else most
