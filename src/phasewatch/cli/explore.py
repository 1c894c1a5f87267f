"""`phasewatch explore`"""

from typing import Annotated, Any

import phasewatch
from phasewatch.cli.console import say, say_json
from phasewatch.cli.options import (
    AsJson,
    Cluster,
    ConditionsFile,
    Data,
    LabelsFile,
    Report,
    SpecsFile,
    check_outputs,
    table_option,
)
from phasewatch.cli.reading import read_data, reads_data
from phasewatch.data.names import counted, some
lazy from phasewatch.data.writing import write_table
lazy from phasewatch.exploration import Exploration
lazy from phasewatch.parallel import on_cluster
lazy from phasewatch.report.exploration_page import NO_PROOF, odd_and_alone

MOST_SHOWN = 10


@reads_data
def explore(
    data: Data,
    labels: LabelsFile = None,
    quality: Annotated[
        str | None, table_option("--quality", "Lab results to explain: batch, and a column per attribute.")
    ] = None,
    conditions: ConditionsFile = None,
    specs: SpecsFile = None,
    out: Annotated[str | None, table_option("--out", "Where to write draft labels for `fit`.")] = None,
    report: Report = None,
    as_json: AsJson = False,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Find the odd batches of a history, and why the bad ones were bad."""
    check_outputs([out, report], [*data, labels, quality, conditions, specs])
    batches = read_data(data, reading)
    with on_cluster(cluster):
        found = phasewatch.explore(batches, labels, quality, conditions, specs)
    if out:
        write_table(found.labels, out, reading.get("unit"))
    if report:
        phasewatch.report.write_report(found, report)
    return say_json(found.summary()) if as_json else _show(found)


def _show(found: Exploration) -> None:
    say(f"{found.headline}.")
    for problem in found.problems:
        say(f"\n{problem.name}: {counted(len(problem.members), 'batch')}")
        say(f"  {problem.description}.\n  {some(problem.members)}")
    _list("Odd and alone", [f"{row['batch']}: {row['finding']}." for row in odd_and_alone(found)])
    campaigns = [
        f"{each.name}: {counted(len(each.members), 'batch')}, the first {each.members[0]} and the last "
        f"{each.members[-1]}{'; ' * bool(each.description)}{each.description}."
        for each in found.campaigns
    ]
    _list("Campaigns", campaigns if len(campaigns) > 1 else [])
    _list("Drift", [f"{each.description}." for each in found.drifts])
    for contrast in found.contrasts:
        say(f"\n{contrast.outcome}: {contrast.description}")
        for rank, lead in enumerate(contrast.leads, 1):
            say(f"  {rank}. {lead.description}.")
    if notes := [NO_PROOF] * bool(found.leads) + list(found.notes):
        say("\n" + "\n".join(notes))


def _list(title: str, lines: list[str]) -> None:
    if lines:
        more = [f"and {len(lines) - MOST_SHOWN:,} more"] * (len(lines) > MOST_SHOWN)
        say("\n  ".join([f"\n{title}", *lines[:MOST_SHOWN], *more]))
