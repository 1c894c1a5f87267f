"""`phasewatch demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import phasewatch
from phasewatch.cli.console import say
from phasewatch.cli.fit import show_model
from phasewatch.cli.monitor import show_results
lazy from phasewatch.data.writing import write_table
lazy from phasewatch.extras import require
lazy from phasewatch.files import make_folder
lazy from phasewatch.live.demo import run_demo
lazy from phasewatch.simulate import FAULTS, draw_faults, penicillin
lazy from phasewatch.simulate.examples import with_units

SPECS = {"titre": (1.3, None)}


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put its files.")] = Path("phasewatch-demo"),
    live: Annotated[bool, Option("--live", help="Run a simulated plant into the live service.")] = False,
    port: Annotated[int, Option(metavar="N", help="The port for --live.")] = 8000,
) -> None:
    """Simulate a fermenter, fit a model, then catch and name faults and forecast the titre."""
    if live:
        require("live")
    make_folder(out)
    history = penicillin(60, draw_faults(FAULTS, 5, seed=1, onset=(60, 250)), seed=1)
    say(f"Learning from {len(history.batches)} simulated penicillin batches.\n")
    tables: dict[str, Any] = {
        "quality": with_units(history.quality),
        "conditions": with_units(history.conditions),
    }
    phasewatch.fit(history.batches, history.labels, SPECS, **tables).save(out / "model.pwm")
    model = phasewatch.load(out / "model.pwm")
    show_model(model, as_json=False)
    if live:
        return run_demo(out / "model.pwm", out, port)

    new = penicillin(12, draw_faults(FAULTS, 1, seed=2, onset=(60, 250)), seed=2)
    say(f"\nMonitoring {len(new.batches)} new batches, {len(FAULTS)} of them faulty.\n")
    results = model.monitor(new.batches, quality=new.quality, conditions=new.conditions)
    show_results(results, as_json=False)
    say("\nWhat was really wrong:")
    for batch, label in new.labels.items():
        if label.onset is not None:
            say(
                f"{batch}  {label.name} from {label.onset:.0f} h; titre {new.quality[batch]['titre']:.3f} g/L"
            )
    write_table(results.verdicts, out / "verdicts.csv")
    write_table(results.summary, out / "summary.csv")
    write_table(results.forecasts, out / "forecasts.csv")
    phasewatch.report.write_report(results, out / "report.html")
    say(f"\nOpen the report: {(out / 'report.html').resolve()}")
