"""In a real Chromium."""

import asyncio

import browser
import layout
from live.serving import TOKEN, batch_path, eventually, free_port, in_thread, one_database
from playwright.sync_api import expect

from phasewatch.live.app import simulated

MARKUP = "<img src=x onerror=alert(1)>/7"

expect.set_options(timeout=30_000)


@one_database
def test_an_operators_round(tmp_path, db, penicillin_model_file, good, faulty):
    config, port = tmp_path / "plant.toml", free_port()
    config.write_text(
        "".join(
            f"units.{unit}.model = '{penicillin_model_file}'\n" for unit in ("Idle", "Fine", "Holed", "Bad")
        )
    )
    with browser.opened("about:blank", width=820) as visit:
        page, asked = visit.page, []
        page.on("request", lambda request: asked.append(request.url))
        with in_thread(config, db, port) as client:
            client.add("B1", good[:100], "Fine")
            client.add("B2", [{"time": 1, "values": good[0]["values"] | {"pH": None}}], "Holed")
            client.add(MARKUP, faulty[:390], "Bad")
            page.goto(client.url)
            for token in ("wrong", TOKEN):
                page.fill("[name=name]", "night shift")
                page.fill("[name=token]", token)
                page.click("button")
                expect(page.get_by_text("The name or the password is wrong.")).to_be_visible(
                    visible=token != TOKEN
                )
            expect(page.locator(".card h2")).to_have_text(["Bad", "Holed", "Fine", "Idle"])
            expect(page.locator(".card.partial")).to_contain_text("missing: pH")

            page.click(".card.alarm")
            expect(page.locator("h1")).to_contain_text(MARKUP)
            expect(page.locator(".js-plotly-plot")).to_have_count(5)
            expect(page.locator("#findings")).to_contain_text("aeration_step")
            client.add(MARKUP, faulty, "Bad")
            expect(page.locator("#findings")).to_contain_text("Tags at 400 h")
            assert layout.faults_at_every_width(page) == []
            page.click("[data-tag=volume]")
            expect(page.locator("#tags .annotation").first).to_have_text("volume (L)")

            page.click("nav a[href='#alarms']")
            expect(page.locator("#listed [data-action=Shelve]")).to_be_in_viewport(ratio=1)
            assert layout.faults_at_every_width(page) == []
            page.click("#listed [data-action=Acknowledge]")
            page.fill("[name=comment]", MARKUP)
            page.click("[name=confirm]")
            expect(page.locator("#listed")).to_contain_text("Acknowledged, still active")
            expect(page.locator("#journal")).to_contain_text(f"night shift{MARKUP}")

            client.post(f"{batch_path(MARKUP, 'Bad')}/end")
            page.click("nav a[href='#batches']")
            expect(page.locator("text=Record")).to_be_in_viewport(ratio=1)
            page.click("text=Record")
            page.fill("[name=label]", "air leak")
            page.fill("[name=onset]", "120")
            page.click("text=Save")
            expect(page.locator("output")).to_have_text("Saved")
            assert client.get("/api/units/Bad/export/labels.csv").text.endswith(f"{MARKUP},air leak,120\n")
            assert page.locator("img").count() == 0
            assert [error for error in visit.errors if "401" not in error] == []
            page.click("nav a[href='#units']")

        expect(page.locator("#banners")).to_contain_text("NO CONNECTION")
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
        with in_thread(config, db, port):
            expect(page.locator("#banners")).to_be_empty()
        assert all(url.startswith((client.url, "data:", "blob:")) for url in asked)


def test_the_demo_plant_has_a_fault_caught_and_named(serve, penicillin_model_file, monkeypatch):
    monkeypatch.setattr(simulated, "HOURS_A_SECOND", 400)
    client = serve("".join(f"units.F{unit}.model = '{penicillin_model_file}'\n" for unit in range(2)))
    running = client.inside(lambda plant: asyncio.create_task(simulated.run_plant(plant)))
    eventually(lambda: any("aeration_step" in alarm["message"] for alarm in client.alarms("process")))
    client.inside(lambda _: running.cancel())
