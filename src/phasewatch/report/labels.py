"""Long names, shortened for a chart so that each can still be told from the others."""

import re
from collections import Counter
from collections.abc import Sequence

_PARTS = re.compile(r"(?:[A-Z]*[a-z]+|[^\W_]+?(?=[A-Z][a-z])|[^\W_]+)\d*[\W_]*|[\W_]+")


def short_names(names: Sequence[str], longest: int) -> list[str]:
    """At most `longest` characters each, and as distinct as the names. What most of them share goes first."""
    parts = {name: _PARTS.findall(name) for name in names}
    shared = Counter(part for own in parts.values() for part in dict.fromkeys(own))
    for common in [part for part, count in shared.most_common() if count > 1]:
        if all(len(_joined(own)) <= longest for own in parts.values()):
            break
        fewer = {
            name: ["…" if part == common else part for part in own] if len(_joined(own)) > longest else own
            for name, own in parts.items()
        }
        if len({label for own in fewer.values() if (label := _joined(own)) != "…"}) == len(fewer):
            parts = fewer
    labels: dict[str, str] = {}
    for name in sorted(parts, key=lambda name: len(name) > longest):  # a name that fits keeps its label
        whole, twins = _joined(parts[name]), 1
        label = shortened(whole, longest)
        while label in labels:
            twins += 1
            label = f"{shortened(whole, longest - len(str(twins)) - 2)} #{twins}"
        labels[label] = name
    by_name = {name: label for label, name in labels.items()}
    return [by_name[name] for name in names]


def shortened(name: str, longest: int) -> str:
    """Without its middle, as the ends of a name say the most."""
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


def _joined(parts: list[str]) -> str:
    return re.sub(r"[\W_]*…", "…", "".join(parts)) if "…" in parts else "".join(parts)
