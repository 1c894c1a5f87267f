"""An evaluation in words and tables of text, for the terminal and the page alike."""

from collections.abc import Callable

from phasewatch.data.batches import readable_unit
from phasewatch.data.names import counted
from phasewatch.data.quantities import percent, quantity, titled
from phasewatch.evaluation.figures import Evaluation, Row
from phasewatch.report.advice import advice, leading_figures, ranked_detectors
from phasewatch.report.table import Table, side_by_side


def headlines(evaluation: Evaluation) -> list[str]:
    """For each method, the best first: how it would have done in a plant and in folds. Then which to use."""
    sentences, later = [], evaluation.in_order.unique("detector", keep="first")
    ranking = ranked_detectors(evaluation)
    for row in sorted(evaluation.methods.to_dicts(), key=lambda row: ranking.index(row["detector"])):
        shuffled = _flagged_and_caught(row)
        if row["diagnosed"]:
            judged, right = counted(row["diagnosed"], "batch"), percent(row["accuracy"])
            shuffled += f"; in {judged} of taught faults, {right} of alarmed samples were named rightly"
        if ordered := later.filter(detector=row["detector"]).to_dicts():
            sentences.append(
                f"In order, {method_name(row)} {_flagged_and_caught(ordered[0])}. "
                f"In shuffled folds it {shuffled}."
            )
        else:
            sentences.append(f"In shuffled folds, {method_name(row)} {shuffled}.")
    return sentences + list(filter(None, [advice(evaluation)]))


def title(evaluation: Evaluation) -> str:
    """The best detector's figures in order, where there are any."""
    best = leading_figures(evaluation, ranked_detectors(evaluation)[0])
    return f"{'In order' if 'frozen' in best else 'Held out'}, {best['detector']} {_flagged_and_caught(best)}"


def _flagged_and_caught(row: Row) -> str:
    caught = f" and caught {row['caught']} of {row['faulty']} faulty ones" if row["faulty"] else ""
    return f"flagged {row['flagged']} of {row['good']} good batches{caught}"


def tables(evaluation: Evaluation) -> dict[str, Table]:
    """Those of `in_order`, `methods`, `faults` and `sensors` that have rows."""
    found = {"in_order": _in_order(evaluation), "methods": _methods(evaluation)}
    found |= {"faults": _faults(evaluation), "sensors": _sensors(evaluation)}
    return {name: table for name, table in found.items() if table.rows}


def method_name(row: Row) -> str:
    return f"{row['detector']} + {row['diagnoser']}" if row.get("diagnoser") else str(row["detector"])


def delay_unit(evaluation: Evaluation) -> tuple[str | None, float]:
    longest = evaluation.batches["delay"].to_numpy()
    return readable_unit(
        max(longest[longest >= 0], default=0), evaluation.schema.time_unit, evaluation.schema.timestamps
    )


def with_interval(row: Row, name: str, show: Callable[[float], str] = percent, absent: str = "") -> str:
    value, low, high = row[name], row[f"{name}_low"], row[f"{name}_high"]
    if value is None:
        return absent
    if low is None:
        return show(value)
    return f"{show(value)} ({show(low)} {'or more' if high is None else f'to {show(high)}'})"


def out_of(row: Row, part: str, whole: str, figure: str) -> str:
    """Such as `2 of 40: 5% (1.4% to 17%)`. Empty if there were none to count."""
    return f"{row[part]} of {row[whole]}: {with_interval(row, figure)}" if row[whole] else ""


def mean_delay(row: Row, length: float) -> str:
    """In a unit that is `length` of the data's."""
    return with_interval(
        row, "delay", lambda value: quantity(value / length, "", (row["delay"] or 1) / length)
    )


def _in_order(evaluation: Evaluation) -> Table:
    methods = evaluation.in_order.to_dicts()
    names = [row["detector"] + ", frozen" * row["frozen"] for row in methods]
    fitted = counted(methods[0]["fitted"] if methods else 0, "batch")
    note = f"Fitted on the first {fitted}. The others were judged in order, each label known after its batch."
    return Table("In order, as in a plant", ["", *names], _side_by_side(methods, evaluation), note)


def _methods(evaluation: Evaluation) -> Table:
    methods = evaluation.methods.to_dicts()
    note = (
        f"Each batch was judged by a model fitted without it, in {evaluation.folds} folds, "
        "which hides any drift. "
        f"{percent(evaluation.settings.false_alarms)} of good batches may alarm. Brackets hold 95% intervals."
    )
    if methods[0]["faulty"]:
        note += " In the delay, a fault that was missed counts to the batch's end."
    return Table(
        "In shuffled folds", ["", *map(method_name, methods)], _side_by_side(methods, evaluation), note
    )


def _side_by_side(methods: list[Row], evaluation: Evaluation) -> list[list[str]]:
    cells = [{"Good batches flagged": out_of(row, "flagged", "good", "false_alarms")} for row in methods]
    if methods and methods[0]["faulty"]:
        cells = [own | _fault_cells(row, evaluation) for own, row in zip(cells, methods, strict=True)]
    return side_by_side(cells)


def _faults(evaluation: Evaluation) -> Table:
    order = evaluation.faults["fault"].unique(maintain_order=True).to_list()
    faults = sorted(evaluation.faults.to_dicts(), key=lambda row: order.index(row["fault"]))
    shown = ("Faults caught", "Mean delay", "Alarmed samples named rightly")
    cells = [
        {"Fault": row["fault"], "Method": method_name(row) if len(evaluation.methods) > 1 else ""}
        | {name: text for name, text in _fault_cells(row, evaluation).items() if name.startswith(shown)}
        for row in faults
    ]
    return Table.of("By fault", cells)


def _fault_cells(row: Row, evaluation: Evaluation) -> dict[str, str]:
    unit, length = delay_unit(evaluation)
    return {
        "Faults caught": out_of(row, "caught", "faulty", "detection"),
        "Alarmed before the onset": f"{row['early']} of {row['faulty']}" if row["early"] else "",
        titled("Mean delay", unit): mean_delay(row, length),
        "Alarmed batches of a taught fault": str(row["diagnosed"] or ""),
        "Alarmed samples named rightly": with_interval(row, "accuracy"),
        "Last diagnosis right": with_interval(row, "final_accuracy"),
        "Alarmed batches of an untaught fault": str(row["untaught"] or ""),
        "Their alarmed samples called unknown": with_interval(row, "called_unknown"),
    }


def _sensors(evaluation: Evaluation) -> Table:
    def size(row: Row, name: str) -> str:
        return with_interval(row, name, lambda value: quantity(value, "", value), "none caught")

    cells = [
        {
            "Tag": row["tag"],
            "Unit": row["unit"],
            "Detector": row["detector"] if len(evaluation.methods) > 1 else "",
            "Bias": size(row, "bias"),
            "Drift": size(row, "drift"),
            "Frozen value caught": with_interval(row, "frozen", absent="does not move"),
            "Batches": str(row["batches"]),
        }
        for row in evaluation.sensors.to_dicts()
    ]
    note = (
        "Faults were put on held-out good batches, from 20% to 60% of the way in. A size is the smallest "
        "that is caught in half of them, in the tag's own units; a drift reaches it at the batch's end."
    )
    return Table.of("Smallest sensor faults caught", cells, note)
