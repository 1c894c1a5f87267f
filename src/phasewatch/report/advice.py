"""Which of the methods in an evaluation to use, and why."""

import math
from statistics import median

from phasewatch.data.names import counted
from phasewatch.data.quantities import percent, quantity
from phasewatch.evaluation.figures import Evaluation, Row


def ranked_detectors(evaluation: Evaluation) -> list[str]:
    """The best first: of those that keep to the false alarms asked for, the one that sees most."""

    def merit(detector: str) -> tuple[float, ...]:
        own, folds = leading_figures(evaluation, detector), _in_folds(evaluation, detector)
        excess = own["false_alarms"] if _exceeds_false_alarms(evaluation, detector) else 0.0
        if folds["faulty"]:
            return excess, -own["caught"], -folds["caught"], folds["delay"] or 0.0
        return (
            excess,
            -sum(_smaller_biases(evaluation, detector, other)[0] for other in detectors),
            own["flagged"],
        )

    detectors = evaluation.methods["detector"].unique(maintain_order=True).to_list()
    return sorted(detectors, key=merit)


def advice(evaluation: Evaluation) -> str | None:
    """None where there is only one detector."""
    best, *others = ranked_detectors(evaluation)
    if not others:
        return None
    asked = f"the {percent(evaluation.settings.false_alarms)} of false alarms that was asked for"
    if _exceeds_false_alarms(evaluation, best):
        return f"No method keeps to {asked}, and {best} comes nearest. Check the labels before using any."
    reasons = [
        f"{other} flags clearly more than that"
        if _exceeds_false_alarms(evaluation, other)
        else _lead(evaluation, best, other)
        for other in others
    ]
    words = f"Use {best}. As far as these batches can tell, it keeps to {asked}; {'; '.join(reasons)}."
    flagged = {name: leading_figures(evaluation, name)["flagged"] for name in (best, *others)}
    if min(flagged.values()) < flagged[best]:
        words += " Fewer false alarms alone are no merit, as a method that sees little raises few."
    return words


def leading_figures(evaluation: Evaluation, detector: str) -> Row:
    """Those in order, as a plant would run it, where there are any."""
    ordered = evaluation.in_order.filter(detector=detector).to_dicts()
    return ordered[0] if ordered and ordered[0]["good"] else _in_folds(evaluation, detector)


def _in_folds(evaluation: Evaluation, detector: str) -> Row:
    return evaluation.methods.filter(detector=detector).row(0, named=True)


def _exceeds_false_alarms(evaluation: Evaluation, detector: str) -> bool:
    low = leading_figures(evaluation, detector)["false_alarms_low"]
    return bool((low or 0.0) > evaluation.settings.false_alarms)


def _lead(evaluation: Evaluation, best: str, other: str) -> str:
    """What puts one detector before another."""
    if not _in_folds(evaluation, best)["faulty"]:
        wins, tags, factor = _smaller_biases(evaluation, best, other)
        if not wins:
            return f"no sensor fault tells it from {other}"
        typically = f", typically {quantity(factor, '', factor)} times smaller" * (1.1 < factor < math.inf)
        return f"it catches a smaller sensor bias than {other} on {wins} of {counted(tags, 'tag')}{typically}"
    for figures in (leading_figures, _in_folds):
        own, theirs = figures(evaluation, best), figures(evaluation, other)
        if own["caught"] > theirs["caught"]:
            how = "in order" if "frozen" in own else "in shuffled folds"
            return f"{how} it caught {own['caught']} faulty batches to {other}'s {theirs['caught']}"
    sooner = (own["delay"] or 0.0) < (theirs["delay"] or 0.0)
    return f"it caught as many faulty batches as {other}" + ", and sooner on average" * sooner


def _smaller_biases(evaluation: Evaluation, detector: str, other: str) -> tuple[int, int, float]:
    """On how many of how many tags it catches a smaller bias than the other, and by what median factor."""
    sizes = {
        (name, tag): bias for name, tag, bias in evaluation.sensors["detector", "tag", "bias"].iter_rows()
    }
    pairs = [
        (sizes.get((detector, tag)) or math.inf, sizes.get((other, tag)) or math.inf)
        for tag in evaluation.sensors["tag"].unique()
    ]
    factors = [theirs / own for own, theirs in pairs if min(own, theirs) < math.inf]
    return sum(factor > 1 for factor in factors), len(pairs), median(factors or [1.0])
