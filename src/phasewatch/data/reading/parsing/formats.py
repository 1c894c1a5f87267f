"""The format of a timestamp, worked out from the timestamp itself."""

import re

import polars as pl

ZONE = "%#z"
FIRST, SECOND = "%<", "%>"  # day and month, in either order

# Applied in turn to a timestamp, these give its format.
_FORMAT_RULES = (
    (r"^\d{8}([T _]?)\d{6}", r"%Y%m%d\1%H%M%S"),
    (r"^\d{8}\b", "%Y%m%d"),
    (r"(:.*?)(Z|[-+]\d\d(:?\d\d)?)$", r"\1%#z"),
    (r"\d\d?:\d\d?:\d\d?(\.\d+)?", "%H:%M:%S%.f"),
    (r"\d\d?:\d\d", "%H:%M"),
    (r"(?i)%H(.*)[AP]M", r"%I\1%p"),
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "%A"),
    (r"(?i)(?<![%a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "%B"),
    (r"\d{4}([-/.])(?:\d\d?)([-/.])\d\d?", r"%Y\1%m\2%d"),
    (r"\d{4}", "%Y"),
    (r"^(%A,? )?\d\d?([-/.] ?)\d\d?([-/.])", r"\1%<\2%>\3"),
    (r"^(?=.*%B)(\D*)\d\d?", r"\1%d"),
    (r"\d\d", "%y"),
)
_OFFSETS = {
    "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3,
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
# Applied in turn to the cells that the first cell's format did not read.
_RESPELLINGS = (
    (r"\s+", " "),
    (r"^[ '\"=]+|[ \"]+$", ""),
    (r"^(\w{3} \w{3} \d\d?) ([\d:]+(?: [A-Z]+)?) (\d{4})$", "$1 $3 $2"),  # Java puts the year last
    (r"(:\d\d:\d\d)[,:](\d+)", "$1.$2"),
    (r" (\d\d?)\.(\d\d)\.(\d\d)$", " $1:$2:$3"),
    (r"(?i)([ap])\. ?m\.", "${1}m"),
    (r"(?i)(\d)(st|nd|rd|th)\b", "$1"),
    (r"(?:UTC|GMT)([-+])", "$1"),
    (r"(?i)\b(mär|mrz)\w*", "Mar"),
    (r"(?i)\bmai\b", "May"),
    (r"(?i)\bokt\w*", "Oct"),
    (r"(?i)\bdez\w*", "Dec"),
    (r"(?i)\b(jan|feb|jun|jul|sep)\w+", "$1"),
)


def format_of(cell: str) -> str | None:
    """For `strptime`, once FIRST and SECOND are filled in. None if the cell is no timestamp."""
    if "%" in cell or len(cell) > 60:
        return None
    for pattern, replacement in _FORMAT_RULES:
        cell = re.sub(pattern, replacement, cell, count=1)
    has_day_and_year = re.search("%[d<]", cell) and re.search("%[Yy]", cell)
    return cell if has_day_and_year and re.fullmatch(r"(%(\.f|#z|.)|[-/.:,_T ])+", cell) else None


def respelled(cells: pl.Series) -> pl.Series:
    """With English months, numeric zones and the usual punctuation."""
    cell = pl.first()
    for pattern, replacement in _RESPELLINGS:
        cell = cell.str.replace_all(pattern, replacement)
    zones = {f" {zone}": f" {hours:+03}:00" for zone, hours in _OFFSETS.items()}
    return cells.to_frame().select(cell.str.replace_many(zones)).to_series()
