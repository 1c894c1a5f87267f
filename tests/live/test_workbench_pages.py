"""The workbench in a real Chromium, from an empty plant to a unit that runs the new model, and back."""

from dataclasses import replace

import browser
import layout
from live import bench
from live.people import PASSWORD, person, trail
from live.serving import TOKEN, batch_path, free_port, in_thread, one_database, samples_of
from plants import TAGS, changed, gather, make_batches
from playwright.sync_api import expect

UNIT = "Polymerisation_reactor_building_7_line_B_second_floor_R1"
FILE = "Historian_export_polymerisation_reactor_building_7_2024_Q1"
MARKUP = "<img src=x onerror=alert(1)>"
LONG = {tag: f"SITE.BUILDING_7.POLYMERISATION.REACTOR_R1.{tag}.PV" for tag in TAGS}
PATIENCE = 600_000  # milliseconds; the first fit on a machine compiles the kernels


def lot(batch):
    return f"LOT_2024_POLYMERISATION_GRADE_ULTRA_HIGH_PURITY_NO_{batch}"


def long_named(batches):
    items = tuple(replace(batch, id=lot(batch.id)) for batch in batches)
    return replace(batches, tags=tuple(LONG.values()), items=items)


def surge(batch):
    return changed(batch, "feed", lambda values: values + 2)


def with_a_doubt(batches):
    """Only a person can say whether its times are minutes and seconds, or hours and minutes."""
    rows = [
        ";".join([batch.id, f"{row // 60:02d}:{row % 60:02d}", *map(str, values)])
        for batch in batches
        for row, values in enumerate(batch.values.round(3).tolist())
    ]
    return "\n".join([";".join(["Lot", "Time", *batches.tags]), *rows])


def sign_in(page, url, name, secret):
    page.context.clear_cookies()
    page.goto("about:blank")
    page.goto(url)
    page.fill("[name=name]", name)
    page.fill("[type=password]", secret)
    page.click("button")


def fits_every_screen(page, sign):
    page.wait_for_selector(sign)
    assert layout.faults_at_every_width(page) == []


def confirm(page, why):
    page.fill("dialog[open] [name=reason]", why)
    fits_every_screen(page, "dialog[open]")
    page.click("dialog[open] .primary")
    expect(page.locator("dialog[open]")).to_have_count(0)


def run(client, batches, batch, label=None):
    """Give the digest of the model that judged it, and its verdicts."""
    verdicts, path = client.add(batch, samples_of(batches, batch), UNIT), batch_path(batch, UNIT)
    client.post(f"{path}/end").raise_for_status()
    if label:
        client.put(f"{path}/label", json={"label": label}).raise_for_status()
    return client.read(f"{path}/summary")["model"], verdicts


@one_database
def test_from_an_empty_plant_to_a_unit_that_learns_and_back(tmp_path, db):
    (export := tmp_path / f"{FILE}.csv").write_text(with_a_doubt(long_named(bench.history())))
    later = make_batches(7, seed=8, prefix="N")
    later = long_named(gather(each if each.id in ("N0", "N2") else surge(each) for each in later))
    port = free_port()
    with browser.opened("about:blank", timezone_id="Asia/Kolkata") as visit:
        page = visit.page
        page.set_default_timeout(PATIENCE)
        with in_thread(None, db, port) as client:
            sign_in(page, client.url, "day shift", TOKEN)
            fits_every_screen(page, "text=From past batches to a monitored unit")
            page.click("text=Upload exports")
            page.set_input_files("[name=files]", export)
            fits_every_screen(page, "text=The reader has a question")
            page.click("button:text('Unit of time: s')")
            fits_every_screen(page, "text=Read as 24 batches of 5 tags")
            expect(page.locator("h1")).to_have_text(FILE)

            page.click("text=Next: look at the batches")
            page.click("text=Find the odd batches")
            page.click("text=Show these 4")
            expect(page.locator("[name=tag]")).to_have_value(LONG["pressure"])
            expect(page.locator(".beside .legendtext")).to_have_count(5, timeout=PATIENCE)
            fits_every_screen(page, "text=Label 4 ticked batches")
            page.fill("[name=label]", MARKUP)
            page.fill("[name=onset]", "30")
            page.click("text=Save the fault")
            page.click("text=Draft labels for the 20 batches with none")
            expect(page.locator(f"tr:has-text('{lot('G4')}')")).to_contain_text(f"{MARKUP} after 30 s")

            page.click("text=Next: make a model")
            page.check(f"[name=mute][value='{LONG['level']}']")
            page.fill(f"[name=high][data-tag='{LONG['jacket']}']", "95")
            fits_every_screen(page, "text=Make and test the model")
            page.click("text=Make and test the model")
            page.click("text=Batch by batch")
            fits_every_screen(page, "text=caught 2 of 2 faulty batches")
            expect(page.locator("dl")).to_contain_text(f"Muted{LONG['level']}Specs{LONG['jacket']} up to 95")
            page.fill("[name=made]", UNIT)
            page.click("text=Put it on the unit")
            confirm(page, "the first model")
            fits_every_screen(page, "text=In use")

            first = bench.model_of(client, UNIT)
            for batch, label in zip(later.ids, ["normal", "surge", "normal", "surge", "surge"], strict=False):
                digest, verdicts = run(client, later, batch, label)
                assert digest == first
            assert verdicts[-1]["fault"] == "unknown"

            page.reload()
            page.click("text=Learn from 5 reviewed batches")
            page.click("text=Next: look at the batches")
            page.click("text=Next: make a model")
            expect(page.locator("[name=way][value=learn]")).to_be_checked()
            expect(page.locator("[name=mute]:checked")).to_have_value(LONG["level"])
            page.click("text=Make and test the model")
            fits_every_screen(page, "text=The model in use judged the same batches")
            page.click("text=Put it on the unit")
            confirm(page, "it knows the surge")
            page.wait_for_selector("text=Go back to it")

        with in_thread(None, db, port) as client:
            second, verdicts = run(client, later, later.ids[5])
            assert (second != first, verdicts[-1]["fault"]) == (True, "surge")
            expect(page.locator("body.lost")).to_have_count(0, timeout=PATIENCE)
            fits_every_screen(page, "text=Go back to it")
            page.click("text=Go back to it")
            confirm(page, "QA has not approved it")
            assert run(client, later, later.ids[6])[0] == first
            story = [
                (each["who"], each["old"]["model"], each["why"]) for each in trail(client, "model placed")
            ]
            assert story == [
                ("day shift", first, "it knows the surge"),
                ("day shift", second, "QA has not approved it"),
            ]

            with person(client, "night", "operator"):
                sign_in(page, f"{client.url}/#workbench", "night", PASSWORD)
            fits_every_screen(page, "text=Changing it needs the role engineer")
            expect(page.locator(".workbench button:visible")).to_have_count(0)
        assert [error for error in visit.errors if "Failed to load resource" not in error] == []
