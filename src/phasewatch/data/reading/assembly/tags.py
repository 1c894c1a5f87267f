"""Which tags the batches have, and each tag's column in them."""

from collections.abc import Collection

import numpy as np

from phasewatch.arrays import Floats, Ints
from phasewatch.data.batches import natural_order
from phasewatch.data.names import listed
from phasewatch.data.reading.assembly.pieces import Pieces, joined
from phasewatch.data.reading.assembly.roles import Roles
from phasewatch.data.reading.blocks.archive import Archive
from phasewatch.data.reading.blocks.block import Block, Span
from phasewatch.data.reading.blocks.codes import NONE
from phasewatch.data.reading.parsing.notation import NO_READING
from phasewatch.errors import InputError


class Tags:
    def __init__(self, archive: Archive, roles: Roles, ids: Collection[str]) -> None:
        """`ids` are the tags that hold batch ids."""
        self._archive, self._roles = archive, roles
        taken = {*ids, *(bearer.name for bearer in roles.bearers if bearer.tag is not None)}
        candidates = [tag for tag in archive.tally.tags if tag not in taken]
        self.text = dict.fromkeys(filter(self._is_text, candidates), "text")
        measured = [tag for tag in candidates if tag not in self.text]
        if archive.layout.by_reading:
            measured.sort(key=natural_order)
        self.names = (*measured, *(bearer.name for bearer in roles.measurements))
        if not self.names:
            text = listed([*archive.unused, *roles.unused, *self.text])
            why = f"the text columns are {text}" if text else "every tag is ignored or has another role"
            raise InputError(f"{archive.source}: no column holds numbers; {why}")
        self._columns = {tag: n for n, tag in enumerate(self.names)}
        self._columns_by_code = np.array(
            [*(self._columns.get(tag, NONE) for tag in archive.tally.tags), NONE]
        )
        self.alphabetical = [self._columns[tag] for tag in sorted(self.names)]

    def columns(self, pieces: Pieces) -> Ints:
        """With a row per reading, each row's column, or NONE."""
        return self._columns_by_code[pieces.codes("tag")]

    def values(self, pieces: Pieces) -> Floats:
        """With a column per tag, (rows, tags). A view of the block where possible."""
        return joined([self._values(block, span) for block, span in pieces])

    def _values(self, block: Block, span: Span) -> Floats:
        own = block.values[span]
        if block.tags == self.names:
            return own
        values = np.full((len(own), len(self.names)), np.nan)
        kept = [n for n, tag in enumerate(block.tags) if tag in self._columns]
        values[:, [self._columns[block.tags[n]] for n in kept]] = own[:, kept]
        for bearer in self._roles.measurements:
            if bearer.role in block.codes:
                values[:, self._columns[bearer.name]] = self._roles.numbers[block.codes[bearer.role][span]]
        return values

    def _is_text(self, tag: str) -> bool:
        """A column of words is text, unless they are a dead sensor's. So is one with few numbers."""
        archive = self._archive
        words = archive.tally.words[tag]
        odd = [count for word, count in words.items() if not NO_READING.fullmatch(word)]
        if tag not in archive.tally.numbered:
            return bool(odd)
        if len(odd) < 2 or archive.layout.by_reading:
            return False
        columns = (block.values[:, block.tags.index(tag)] for block in archive.blocks if tag in block.tags)
        return sum(odd) > sum(np.isfinite(column).sum() for column in columns)
