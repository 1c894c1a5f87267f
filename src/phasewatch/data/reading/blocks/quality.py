"""Which readings the columns of quality mark as bad. What a code means may take all the data to tell."""

import re
from collections import Counter, defaultdict

import numpy as np
import polars as pl

from phasewatch.arrays import Flags
from phasewatch.data.quality import SYSTEMS, as_code, decode, is_good, system_named, systems_of
from phasewatch.data.reading.blocks.block import coded
from phasewatch.data.reading.layout.guessing import Scope
from phasewatch.data.reading.options import NO_COLUMN, ReadOptions, Revision
from phasewatch.errors import InputError, Option, either


class Qualities:
    """Columns whose names do not say their system share one. A code is first taken as it seems on its own."""

    def __init__(self) -> None:
        self.system: str | None = None  # that `settle` found
        self._verdicts: dict[str, bool] = {}
        self._numbers = Counter[str]()  # how many readings with a number have each code
        self._codes: dict[str, set[str]] = defaultdict(set)  # by column
        self._scopes: dict[str, Scope] = {}

    def bad(
        self, columns: dict[str, pl.Series], numbered: Flags, scope: Scope, options: ReadOptions
    ) -> Flags:
        """A reading is bad if any of its `columns` says so. `numbered` says which readings have a number."""
        bad = np.zeros(len(numbered), bool)
        named = {name: system_named(name) or system_named(re.split("[ _.]", name)[-1]) for name in columns}
        for name, column in columns.items():
            cells, codes = coded(column)
            system = named[name] or (options.quality_codes if options.given("quality_codes") else None)
            if system or any(named.values()):  # of a number in doubt here, the other column decides
                pairs = zip(codes, decode(codes, system), strict=True)
                good = [as_code(code) is not None if each is None else each for code, each in pairs]
            else:
                counts = np.bincount(cells[numbered] + 1, minlength=len(codes) + 1).tolist()
                self._numbers.update(dict(zip(["", *codes], counts, strict=True)))
                self._codes[name].update(codes)
                self._scopes[name] = scope
                for code in set(codes) - set(self._verdicts):
                    self._verdicts[code] = options.verdicts.get(code, bool(is_good(code)))
                good = [self._verdicts[code] for code in codes]
            bad |= ~np.array([*good, True], bool)[cells]
        return bad

    def settle(self, source: str, options: ReadOptions) -> None:
        """Start again if a first verdict was wrong, and ask if the codes could mean either."""
        if (
            not options.quality
            and not options.quality_codes
            and (switches := [*filter(self._is_switch, self._codes)])
        ):
            why = t"{source}: {switches[0]!r} is no quality; say {Option('keep', switches[0])}"
            raise Revision(why, keep=(*options.keep, *switches))
        systems = self._systems(options.quality_codes)
        used = [code for code in self._verdicts if self._numbers[code]]
        verdicts = {code: self._verdict(code, systems) for code in used}
        if doubts := sorted(code for code in used if verdicts[code] is None):
            raise self._question(source, doubts[0], systems)
        self.system = systems[0] if systems else None
        if any(verdicts[code] != self._verdicts[code] for code in used):
            answer = Option("quality_codes", self.system)
            raise Revision(
                t"{source}: its quality codes show their system late; say {answer}", verdicts=verdicts
            )

    def _is_switch(self, name: str) -> bool:
        """`Pump Status` beside `Pump` says whether it runs, if it is ever 1 and never has a system's code."""
        numbers = set(map(as_code, self._codes[name]))
        return self._scopes[name] == "tag" and "qual" not in name.lower() and {0} != numbers <= {0, 1, 2, 3}

    def _systems(self, remembered: str | None) -> list[str]:
        """Those that could have written the codes, and that call bad the ones which never have a value."""
        counts = Counter[int]()
        for code in self._verdicts:
            if (number := as_code(code)) is not None and not code.isalpha():
                counts[number] += self._numbers[code]
        systems = systems_of(counts) if counts else []
        if remembered in (*systems, "true-is-bad"):
            return [remembered]
        empty = [number for number, count in counts.items() if not count]
        systems = [name for name in systems if not any(map(SYSTEMS[name].good, empty))] or systems
        if set(counts) == {0, 1} and counts[0] > counts[1] > 0 and "row" not in self._scopes.values():
            return ["wonderware"]  # the historians that write both call 0 good, and so it looks
        return systems

    def _verdict(self, code: str, systems: list[str]) -> bool | None:
        opinions = {is_good(code, system) for system in systems}
        good = opinions.pop() if len(opinions) == 1 else is_good(code)
        if good is not None or as_code(code) == 0:
            return good
        flags_only_the_bad = self._numbers[""] > self._numbers.total() / 2
        return False if flags_only_the_bad or any(map(is_good, self._verdicts)) else None

    def _question(self, source: str, code: str, systems: list[str]) -> InputError:
        name = next(name for name, codes in self._codes.items() if code in codes)
        ways = []
        for word, good in (("good", True), ("bad", False)):
            if fitting := [each for each in systems or SYSTEMS if is_good(code, each) is good]:
                answer = Option("quality_codes", fitting[0])
                ways.append(t"{answer} if it is {word} (as in {', '.join(fitting)})")
        advice = either([*ways, t"{Option('quality', NO_COLUMN)} if that is no quality"])
        return InputError(t"{source}: {code!r} in {name!r} could mean good or bad; say {advice}")
