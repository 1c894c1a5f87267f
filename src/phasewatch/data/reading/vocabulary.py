"""What a column's name says: its role, and its unit of measure."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from phasewatch.data.reading.options import ReadOptions

_ID = "(ids?|no|nr|num|number|name|code|nummer|key|identifier|index|idx)"
_TIME_UNITS = {
    "ms": "ms|msecs?|milliseconds?",
    "s": "s|secs?|seconds?|sek|sekunden",
    "min": "m|mins?|minutes?|minuten",
    "h": "h|hrs?|hours?|std|stunden",
    "d": "d|days?|tage",
}
_SPAN = f"(in)?({'|'.join(_TIME_UNITS.values())})"
_ZONE = "(utc|gmt|local)?"
_MOMENT = "(at|time|date|datetime|timestamp|zeit)?"


class Names(NamedTuple):
    """Patterns for a name in lower case, without its punctuation."""

    sure: list[str]  # where several columns match, the earliest pattern wins
    doubtful: str | None = None  # names that other things have too, so the cells must bear them out


ROLES = {
    "batch": Names(
        [
            f"batch{_ID}?|batches",
            f"wafer{_ID}?",
            f"(lot|lote|partij){_ID}?|(chargen?|los){_ID}|(no|n|numero)(de)?lote?|.+batch(id|no|nr|number)",
            f"(run|cycle|heat|experiment){_ID}",
        ],
        "run|charge|cycle|experiment|id",
    ),
    "time": Names(
        [
            f"{_ZONE}(event|sample|source)?(timestamp|date(and)?time|zeitstempel|datum(uhr)?zeit){_ZONE}"
            "|horodatage|dateheure|fechahora|tstamp|timestring|iptrendtime",
            f"{_ZONE}(time|zeit|uhrzeit|temps|heure|tiempo|hora|tijd|timeofday|clocktime){_ZONE}({_SPAN})?",
            f"(time)?elapsed(time)?({_SPAN})?|(batch|process|rel|relative|sample|event)(time|age)({_SPAN})?",
        ],
        f"(ts|t|age|runtime|laufzeit)({_SPAN})?|hours?|minutes?|seconds?",
    ),
    "date": Names(["date|datum|fecha"], "day"),
    "counter": Names(
        ["(sample|row|record|scan|obs|observation|timestep|timepoint)(no|nr|number|index|id)?|index"],
        "unnamed0|.+ndx|line(no|nr|number)",
    ),
    "step": Names(
        [f"(recipe|batch|process|current)?(step|phase|stage|schritt|etape){_ID}?"], f"operation{_ID}?"
    ),
    "campaign": Names(
        [f"(campaign|kampagne){_ID}?", f"grade{_ID}?", f"(product|produkt){_ID}?", f"(recipe|rezept){_ID}?"],
        f"(unit|reactor|tool|chamber|vessel|equipment){_ID}?",
    ),
    "tag": Names(
        [f"tag({_ID}|path)?|varname|value(id|name)", "field"],
        f"(variable|signal|parameter|point|item|sensor|channel|metric|series|quantity|property|attribute|topic){_ID}?"
        "|name|measurement|path|datasource|tags|entityid|messstelle",
    ),
    "value": Names(
        ["(tag|var|iptrend|real|float|numeric|double)?value|valuey|val|reading|(mess)?wert|valeur|valor|pv"]
    ),
    "quality": Names(
        [
            "(data|opc)?quality(code|flag|detail)?|qualität|qualité|dataintegrity|iptrendqstatus|parameterstatus"
        ],
        "status(code)?|(is)?(questionable|good|bad|valid)|validity",
    ),
    "measure": Names(["(eng|engineering)units?|units|uom|unitofmeasure|einheit"], "unit"),
    "start": Names([f"(batch)?(start(ed)?|begin|beginn|from|von|anfang|début){_MOMENT}"]),
    "end": Names([f"(batch)?(end(ed)?|ende|stop|finish(ed)?|to|bis|fin){_MOMENT}"]),
    "label": Names(
        ["labels?"], "fault(name|type|label|class)?|cause|rootcause|diagnosis|class|category|fehler|ursache"
    ),
    "onset": Names(["(fault)?onset(time)?|faultstart(time)?"]),
    "low": Names(["(spec)?(low(er)?|lo|min(imum)?)(spec)?(limit|bound|value)?|lsl|usg|untergrenze"]),
    "high": Names(["(spec)?(high(er)?|hi|upper|max(imum)?)(spec)?(limit|bound|value)?|usl|osg|obergrenze"]),
}
# The parts of a time that may each have a column.
PARTS = {
    "year": "year|yr|yy(yy)?|jahr|an(née|nee|no)|año|jaar",
    "month": "month|mon?|mm|monat|mois|mes|mese|maand",
    "day": "day(ofyear)?|doy|dd|dy|tag|jour|d[ií]a|giorno|dag",
    "hour": "hours?|hr?|hh|stunden?|std|heures?|hora|ora|uur",
    "minute": "minute[ns]?|min|mi|mm|mn|minuto|minuut",
    "second": "seconds?|sec|ss?|sekunden?|sek|secondes?|segundo|secondo",
    "millisecond": "ms|msec|milli(s|sec|seconds?|sekunden?)?",
}
# Words that hint, anywhere in a name, at what a column holds. They count only where its values agree.
HINTS = {
    "vessel": "units?|(bio|pio)?rea[ck]tor|vessel|tank|pot|kettle|ferment[eo]r|rig|well|flask|vial"
    "|chamber|tool|equipment|machine|station|line|cell|oven|dryer|kessel|anlage|behälter|cuve",
    "cycle": "cyc\\w*|zykl\\w*|ciclo|batch|lot|run|charge|shot|trial|experiment|job|order",
    "channel": "chan\\w*|ch|kanal|sensor|probe|filter\\w*|wavelength|detector|axis|field|parameter",
    "time": "(run|up)?time\\w*|date\\w*|\\w*zeit|elapsed|clock|duration|age|temps|ti?empo|tij?d|epoch",
    "total": "total\\w*|lifetime|cum\\w*|count\\w*|hours|odometer|\\w*zähler|\\w*stunden",
}
_HEADINGS = ("low", "high", "batch", "time", "date", "tag", "value", "start", "end", "label", "onset")

_BRACKETED = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_POWERS = {"n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0, "h": 2, "k": 3, "M": 6, "G": 9}
_PREFIXED = re.compile(f"([{''.join(_POWERS)}]?)(Wh?|VA?|Ah?|Pa|bar|Torr|Hz|J|N|g|[lL]|S/cm)")
_LONG_WORD = re.compile(r"[^\W\d]{5}")
_UNIT = re.compile(
    r"(?i).*[°%/µ³²].*|deg.*|[kmuhnc]?(pa|bar[ag]?|g|l|m|w|v|a|hz|torr|mol)|[cfk-]|psi[ag]?|rpm|pp[mb]|ph|m3"
    r"|[lg]pm|sccm|nm|kwh|cp|celsius|kelvin|fahrenheit|percent|lit(re|er)s?|volts?|watts?|pascals?|counts"
    rf"|mmh2o|{_SPAN}"
)


def squashed(name: str) -> str:
    return re.sub(r"[\W_]|º", "", name.lower())


@lru_cache(maxsize=2**18)
def rank(name: str, role: str) -> int | None:
    """How well a name, without its unit, suits a role. Lower is better, and None is not at all."""
    sure, doubtful = ROLES[role]
    plain = squashed(name)
    for place, pattern in enumerate([*sure, doubtful]):
        if pattern and re.fullmatch(pattern, plain):
            return place
    return None


def is_sure(name: str, role: str) -> bool:
    place = rank(name, role)
    return place is not None and place < len(ROLES[role].sure)


@lru_cache(maxsize=2**16)
def has_role(cell: str, roles: tuple[str, ...] = _HEADINGS) -> bool:
    name = split_unit(cell)[0]
    return not cell.endswith(":") and any(rank(name, role) is not None for role in roles)


def names_time(cell: str, options: ReadOptions) -> bool:
    return has_role(cell, ("time", "date", "start")) or (options.time or "\0").lower() == cell.lower()


@lru_cache(maxsize=2**16)
def parts_named(name: str) -> list[str]:
    plain = re.sub("^(utc|time|date)", "", squashed(split_unit(name)[0]))
    return [part for part, names in PARTS.items() if re.fullmatch(names, plain)]


@lru_cache(maxsize=2**16)
def hints_at(name: str, kind: str, last: bool = False) -> bool:
    """With `last`, only its last word counts: `Tank No` names a vessel, but `Tank level` does not."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [word for word in words if not re.fullmatch(_ID, word)][-1:] if last else words
    return any(re.fullmatch(f"({HINTS[kind]}){_ID}?", word) for word in words)


def looks_like_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text))


def prefix_ratio(one: str, other: str) -> float | None:
    """How many of the `other` unit make `one`, if they differ only in a prefix such as k or m."""
    a, b = (_PREFIXED.fullmatch(unit) for unit in (one, other))
    return 10.0 ** (_POWERS[a[1]] - _POWERS[b[1]]) if a and b and a[2] == b[2] else None


@lru_cache(maxsize=2**16)
def split_unit(name: str) -> tuple[str, str]:
    """`Flow (kg/h)` is Flow in kg/h, but `AI[3]` and `Flow (jacket)` are whole names."""
    if not (match := _BRACKETED.fullmatch(name[:300])):
        return name, ""
    base, square, round_ = match.groups()
    unit = (square or round_ or "").strip()
    is_remark = round_ and _LONG_WORD.search(unit) and not looks_like_unit(unit)
    return (name, "") if unit.isdigit() or is_remark else (base, unit)


def split_units(names: Sequence[str]) -> list[tuple[str, str]]:
    """Names that only their brackets tell apart, such as `Flow (SP)` and `Flow (PV)`, stay whole."""
    split = [split_unit(name) for name in names]
    counts = Counter(base for base, _ in split)
    return [pair if counts[pair[0]] == 1 else (name, "") for name, pair in zip(names, split, strict=True)]


@lru_cache(maxsize=2**16)
def time_unit(name: str, unit: str) -> str | None:
    """The unit of a numeric time column, given apart or as in `time_h` and `ElapsedHours`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", unit or name)
    last = words[-1].lower() if words and "/" not in unit else ""
    return next((key for key, pattern in _TIME_UNITS.items() if re.fullmatch(pattern, last)), None)
