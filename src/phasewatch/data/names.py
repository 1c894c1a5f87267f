"""What a column's name says: its role, and its unit of measure."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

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

# For each role, patterns for a name in lower case without its punctuation; the surest comes first.
ROLES: dict[str, tuple[str, ...]] = {
    "batch": (
        f"batch{_ID}?|batches",
        f"wafer{_ID}?",
        f"(lot|lote|partij){_ID}?|(chargen?|los){_ID}|(no|n|numero)(de)?lote?|.+batch(id|no|nr|number)",
        f"(run|cycle|heat|experiment){_ID}",
        "run|charge|cycle|experiment|id",
    ),
    "time": (
        f"{_ZONE}(event|sample|source)?(timestamp|date(and)?time|zeitstempel|datum(uhr)?zeit|horodatage){_ZONE}"
        "|dateheure|fechahora",
        f"{_ZONE}(time|zeit|uhrzeit|temps|heure|tiempo|hora|tijd|timeofday|clocktime){_ZONE}({_SPAN})?",
        f"(time)?elapsed(time)?({_SPAN})?|(batch|process|rel|relative|sample|event)(time|age)({_SPAN})?",
        f"(ts|t|age|runtime|laufzeit)({_SPAN})?|hours?|minutes?|seconds?",
    ),
    "date": ("date|datum|fecha|day",),
    "counter": (
        "(sample|row|record|scan|obs|observation|timestep|timepoint)(no|nr|number|index|id)?|index|unnamed0",
    ),
    "step": (f"(recipe|batch|process|current)?(step|phase|stage|schritt|etape){_ID}?", f"operation{_ID}?"),
    "campaign": (
        f"(campaign|kampagne){_ID}?",
        f"grade{_ID}?",
        f"(product|produkt){_ID}?",
        f"(recipe|rezept){_ID}?",
        f"(unit|reactor|tool|chamber|vessel|equipment){_ID}?",
    ),
    "tag": (
        f"tag({_ID}|path)?",
        f"(variable|signal|parameter|point|item|sensor|channel|metric){_ID}?|name|measurement",
    ),
    "value": ("(tag|float|numeric|double)?value|val|reading|(mess)?wert|valeur|valor|pv",),
    "quality": ("(data|opc)?quality(code|flag)?|qualität|qualité", "status(code)?|questionable|isgood"),
    "measure": ("(eng|engineering)?units?|uom|unitofmeasure|einheit",),
    "start": (
        "(batch)?(start(ed)?|begin|beginn|from|von|anfang|début)(at|time|date|datetime|timestamp|zeit)?",
    ),
    "end": ("(batch)?(end(ed)?|ende|stop|finish(ed)?|to|bis|fin)(at|time|date|datetime|timestamp|zeit)?",),
    "label": (
        "labels?",
        "fault(name|type|label|class)?|cause|rootcause|diagnosis|class|category|fehler|ursache",
    ),
    "onset": ("(fault)?onset(time)?|faultstart(time)?",),
}
_HEADINGS = ("batch", "time", "date", "tag", "value", "start", "end", "label", "onset")
_PATTERNS = {role: [re.compile(pattern) for pattern in patterns] for role, patterns in ROLES.items()}

_BRACKETED = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_UNIT = re.compile(
    r"(?i).*[°%/µ³²].*|deg.*|[kmuhnc]?(pa|bar[ag]?|g|l|m|w|v|a|hz|torr|mol)|[cfk-]|psi[ag]?|rpm|pp[mb]|ph|m3|[lg]pm"
    r"|sccm|nm|kwh|cp|celsius|kelvin|fahrenheit|percent|lit(re|er)s?|volts?|watts?|pascals?|counts|mmh2o|"
    + _SPAN
)


@lru_cache(maxsize=65536)
def rank(name: str, role: str) -> int | None:
    """How surely a name, without its unit, has a role: 0 is surest, None is not at all."""
    squashed = re.sub(r"[\W_]|º", "", name.lower())
    return next((n for n, pattern in enumerate(_PATTERNS[role]) if pattern.fullmatch(squashed)), None)


@lru_cache(maxsize=65536)
def has_role(cell: str, roles: tuple[str, ...] = _HEADINGS) -> bool:
    name = split_unit(cell)[0]
    return not cell.endswith(":") and any(rank(name, role) is not None for role in roles)


def looks_like_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text))


def split_unit(name: str) -> tuple[str, str]:
    """ "Flow (kg/h)" is Flow in kg/h, but "AI[3]" and "Flow (jacket)" are whole names."""
    if not (match := _BRACKETED.fullmatch(name[:300])):
        return name, ""
    unit = (match[2] or match[3] or "").strip()
    qualifier = unit.isdigit() or (match[3] and re.search(r"[^\W\d]{5}", unit) and not looks_like_unit(unit))
    return (name, "") if qualifier else (match[1], unit)


def split_units(names: Sequence[str]) -> list[tuple[str, str]]:
    """Names that only their brackets tell apart, such as "Flow (SP)" and "Flow (PV)", stay whole."""
    split = [split_unit(name) for name in names]
    counts = Counter(base for base, _ in split)
    return [pair if counts[pair[0]] == 1 else (name, "") for name, pair in zip(names, split, strict=True)]


def time_unit(name: str, unit: str) -> str | None:
    """The unit of a numeric time column, given apart or as in "time_h" and "ElapsedHours"."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", unit or name)
    last = words[-1].lower() if words else ""
    return next((key for key, pattern in _TIME_UNITS.items() if re.fullmatch(pattern, last)), None)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 'es' if thing.endswith('ch') else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more
