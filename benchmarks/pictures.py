"""Takes the pictures in docs/images, from simulated batches. Needs Chromium on PATH."""

import os
import sys
import tempfile
import time
from pathlib import Path

import phasewatch
from phasewatch.cli.demo import SPECS
from phasewatch.report import write_report
from phasewatch.simulate import FAULTS, draw_faults, penicillin
from phasewatch.simulate.examples import with_units

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import browser
from live.databases import SqliteFile
from live.serving import TOKEN, in_thread, samples_of

IMAGES = Path(__file__).parents[1] / "docs" / "images"
RUNNING = [
    (None, 310),
    ("aeration_ramp", 250),
    (None, 180),
    (None, 120),
    ("feed_step", 205),
    (None, 0),
]  # hours


def report(model, folder):
    new = penicillin(2, draw_faults(["feed_step", "agitator_ramp"], seed=3, onset=(110, 180)), seed=3)
    write_report(model.monitor(new.batches, conditions=new.conditions), page := folder / "report.html")
    with browser.opened(page.as_uri(), width=1100, height=2600) as visit:
        visit.page.wait_for_selector("#batch-1 .pair figure:last-child .point")
        box = visit.page.locator("#batch-1").bounding_box()
        whole = {"x": 0, "y": 0, "width": 1100, "height": box["y"] + box["height"] - 2}
        visit.page.screenshot(path=IMAGES / "report.png", clip=whole)


def dashboard(model, folder):
    model.save(folder / "model.pwm")
    units = [f"Fermenter {number}" for number in range(1, len(RUNNING) + 1)]
    (folder / "plant.toml").write_text("".join(f'units."{unit}".model = "model.pwm"\n' for unit in units))
    os.environ["PHASEWATCH_TOKEN"] = TOKEN
    with (
        in_thread(folder / "plant.toml", SqliteFile(folder / "plant.db")) as client,
        browser.opened("about:blank", width=1400, height=600) as visit,
    ):
        for number, (unit, (fault, hours)) in enumerate(zip(units, RUNNING, strict=True), 1001):
            made = penicillin(0 if fault else 1, draw_faults([fault] if fault else [], onset=170), number)
            (batch,) = made.batches.ids
            if samples := samples_of(made.batches, batch)[:hours]:
                samples[0]["conditions"] = made.conditions[batch]
                start = time.time() - 3600 * (hours - 1)
                stamps = (
                    time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start + 3600 * at)) for at in range(hours)
                )
                client.add(f"B-{number}", [each | {"time": next(stamps)} for each in samples], unit)
        page = visit.page
        page.request.post(f"{client.url}/sign-in", form={"name": "day shift", "password": TOKEN})
        page.goto(client.url)
        page.wait_for_selector(".card.alarm")
        page.screenshot(path=IMAGES / "dashboard.png", full_page=True)
        page.click(".card.alarm")
        page.wait_for_selector("#plane .point", timeout=120_000)
        page.wait_for_timeout(2000)
        page.screenshot(path=IMAGES / "dashboard-batch.png", full_page=True)


def main():
    history = penicillin(60, draw_faults(FAULTS, 5, seed=1, onset=(60, 250)), seed=1)
    tables = {"quality": with_units(history.quality), "conditions": with_units(history.conditions)}
    model = phasewatch.fit(history.batches, history.labels, SPECS, **tables)
    with tempfile.TemporaryDirectory() as folder:
        report(model, Path(folder))
        dashboard(model, Path(folder))


if __name__ == "__main__":
    main()
