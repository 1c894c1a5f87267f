"""What the blocks of all tables share, and a count of all that did not fit in them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from phasewatch.data.batches import same_unit
from phasewatch.data.reading.blocks.codes import Codes
from phasewatch.errors import InputError

MOST_WORDS = 20  # that are told apart in one column
BAD_QUALITY = "bad quality"


@dataclass
class Tally:
    day_first: bool | None = None  # once an option or a date has settled it
    names: Codes = field(default_factory=Codes)  # of steps, campaigns and batches
    tags: Codes = field(default_factory=Codes)
    units: dict[str, str] = field(default_factory=dict)
    numbered: set[str] = field(default_factory=set)  # tags with a number
    fractional: set[str] = field(default_factory=set)  # tags named like a role, but with a fraction
    words: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by tag
    rows: Counter[str] = field(default_factory=Counter)  # set aside, by reason

    def add_tag(self, tag: str, unit: str, source: str) -> int:
        known = self.units.setdefault(tag, unit) if unit else unit
        if unit != known and not same_unit(unit, known):
            raise InputError(f"{source}: {tag!r} is in {unit}, but elsewhere in {known}")
        return self.tags.of(tag)

    def add_word(self, tag: str, word: str, count: int) -> None:
        seen, word = self.words[tag], word[:40]
        if count:
            seen[word if word in seen or len(seen) < MOST_WORDS else "other text"] += count
