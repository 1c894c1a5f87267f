"""Which readings a column of quality marks as bad."""

import re
from collections import Counter

import numpy as np
import polars as pl

from phasewatch.arrays import Flags
from phasewatch.data.reading.blocks.block import NONE, coded
from phasewatch.data.reading.vocabulary import squashed
from phasewatch.errors import InputError

# Good wherever they are used: OPC's 192 and up, and WinCC's 128. Beside these, 0 is bad.
_STANDARD = re.compile(r"good.*|g|ok|gut|bon|valid|normal|raw|interpolated|128|19[2-9]|2[0-5]\d|0xc0")
# Good with a remark, such as Wonderware's 133 for a query's first value. Beside these, 0 may be good.
_REMARKED = re.compile(r"129|1[3-8]\d|19[01]")
# Good in some systems and bad in others.
_PLAIN = ("0", "1", "100", "true", "false")
_GOOD_BY_NAME = {"questionable": {"0", "false"}, "isgood": {"1", "true"}, "validity": {"1", "true"}}


class Quality:
    """Unless the column's name or a standard code says otherwise, the commonest plain code means good."""

    def __init__(self, name: str, source: str) -> None:
        self._name, self._source = name, source
        self._plain_good = _GOOD_BY_NAME.get(squashed(name))

    def bad(self, column: pl.Series) -> Flags:
        cells, names = coded(column)
        codes = [name.lower().removesuffix(".0") for name in names]
        standard = next(filter(_STANDARD.fullmatch, codes), None)
        if standard and self._plain_good == {"0"}:
            raise InputError(
                f"{self._source}: {self._name!r} is 0 for many rows, as if that meant good, and later "
                f"{standard!r}; remove those rows, or read without it with --quality-column none"
            )
        if self._plain_good is None:
            counts = Counter[str]()
            for code, count in zip(codes, np.bincount(cells[cells != NONE]).tolist(), strict=True):
                counts[code] += count
            if standard:
                self._plain_good = set()
            elif counts[commonest := max(_PLAIN, key=counts.__getitem__)]:
                self._plain_good = {commonest}
        return np.array([*(not self._is_good(code) for code in codes), False])[cells]

    def _is_good(self, code: str) -> bool:
        return code in (self._plain_good or ()) or bool(
            _STANDARD.fullmatch(code) or _REMARKED.fullmatch(code)
        )
