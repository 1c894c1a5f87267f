"""The size of a report of 1,000 batches, and how soon it opens. Needs Chromium on PATH."""

import sys
import tempfile
import time
from pathlib import Path

import phasewatch
from phasewatch.report import write_report
from phasewatch.simulate import FAULTS, draw_faults, penicillin

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import browser

REPEATS = 3


def seconds_to_open(report):
    """Until the page has loaded, and until the worst batch's score has been drawn."""
    with browser.opened("about:blank") as visit:
        begun = time.perf_counter()
        visit.page.goto(report.as_uri())
        loaded = time.perf_counter() - begun

        visit.page.wait_for_selector("#batch-1 .js-line", state="attached")
        drawn = time.perf_counter() - begun
    assert not visit.errors, visit.errors
    return loaded, drawn


def measure(model, report):
    new = penicillin(904, draw_faults(FAULTS, 12, seed=2, onset=(60, 250)), seed=2)
    results = model.monitor(new.batches)
    begun = time.perf_counter()
    write_report(results, report)
    writing = time.perf_counter() - begun
    loaded, drawn = sorted(seconds_to_open(report) for _ in range(REPEATS))[REPEATS // 2]
    figures = {
        "Batches in the table": len(results.summary),
        "Batches with charts": report.read_text("utf-8").count("<details id="),
        "Size": f"{report.stat().st_size / 1e6:.1f} MB",
        "Written in": f"{writing:.1f} s",
        "Page loaded in": f"{loaded:.1f} s",
        "First chart drawn in": f"{drawn:.1f} s",
    }
    print("| Measure | Result |\n|---|---|")
    for name, figure in figures.items():
        print(f"| {name} | {figure} |")


def main():
    history = penicillin(60, draw_faults(FAULTS, 5, seed=1, onset=(60, 250)), seed=1)
    model = phasewatch.fit(history.batches, history.labels)
    with tempfile.TemporaryDirectory() as folder:
        measure(model, Path(folder) / "report.html")


if __name__ == "__main__":
    main()
