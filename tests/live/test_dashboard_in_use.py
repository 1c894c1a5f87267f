"""The dashboard as plants use it: by two people at once, from another time zone, on a phone."""

import re
import time
from datetime import UTC, datetime

import layout
import long_names
import pytest
from live.databases import SqliteFile
from live.serving import TOKEN, batch_path, eventually, in_thread
from long_names import name
from playwright.sync_api import expect

from phasewatch.live.domain.alarms import Kind

MILD, SEVERE, CALM, PAST, QUIET, SHARED = UNITS = [
    f"Site_North_Building_12_Fermentation_hall_reactor_{unit}"
    for unit in ("mild", "severe", "calm", "past", "quiet", "shared")
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def client(long_named_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("in-use")
    long_named_model.save(folder / "model.pwm")
    units = "".join(f"units.{unit} = {{model = 'model.pwm'}}\n" for unit in UNITS)
    (folder / "plant.toml").write_text(units)
    with in_thread(folder / "plant.toml", SqliteFile(folder / "plant.db")) as client:
        run(client, MILD, 1, fault=0.8, end=False)
        run(client, SEVERE, 2, fault=20, end=False)
        run(client, CALM, 3, fault=2)
        run(client, CALM, 4, end=False)
        yield client


@pytest.fixture
def visit(client, chromium):
    """Open a page as a person with a browser of their own."""
    pages, errors = [], []

    def opened(address, who="Ada", **options):
        pages.append(page := chromium.new_page(**options))
        page.on("pageerror", lambda error: errors.append(error))
        page.request.post(f"{client.url}/sign-in", form={"name": who, "password": TOKEN})
        page.goto(f"{client.url}/#{address}")
        return page

    yield opened
    for page in pages:
        page.close()
    assert errors == []


def run(client, unit, number, fault=0.0, end=True, samples=60, zone=UTC):
    batch = long_names.batch(number, fault)
    times = (datetime.fromtimestamp(time, UTC).replace(tzinfo=zone).isoformat() for time in batch.time)
    rows = [dict(zip(long_names.TAGS, row, strict=True)) for row in batch.values.tolist()]
    client.add(batch.id, [{"time": t, "values": v} for t, v in zip(times, rows, strict=True)][:samples], unit)
    if end:
        client.post(f"{batch_path(batch.id, unit)}/end").raise_for_status()


def button(page, number, action):
    return page.locator("#listed tr", has_text=name(number)).locator(f"[data-action={action}]")


def entries(client, number):
    own = (entry for entry in client.journal("process") if entry["batch"] == name(number))
    return [(entry["event"], entry["operator"], entry["comment"]) for entry in own if entry["operator"]]


def test_every_page_fits_with_long_names_and_the_worst_comes_first(visit):
    page = visit("units")
    expect(page.locator(".card h2").first).to_have_text(SEVERE)
    assert page.locator(".card h2").all_text_contents()[:3] == [SEVERE, MILD, CALM]
    expect(page.locator(".card .badge").nth(2)).to_have_text("Normal, alarm to acknowledge")
    assert layout.faults_at_every_width(page) == []
    page.click(".card.alarm")
    expect(page.locator(".js-plotly-plot")).to_have_count(5)
    assert layout.faults_at_every_width(page) == []
    for address, last in (("alarms", "#journal td"), ("batches", "#table td")):
        page.click(f"nav a[href='#{address}']")
        page.wait_for_selector(last)
        assert layout.faults_at_every_width(page) == []


def test_on_a_phone_a_swipe_scrolls_and_a_pinch_zooms_every_chart(visit):
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    page = visit(f"batch?unit={SEVERE}&batch={name(2)}", **phone)
    expect(page.locator(".js-plotly-plot")).to_have_count(5)
    assert page.locator(".modebar").count() == 0
    ends = "() => [score, tags].map((section) => section.lastChild.layout.xaxis.range)"
    whole, plot, touch = (
        page.evaluate(ends),
        page.locator("#score .nsewdrag"),
        page.context.new_cdp_session(page),
    )
    assert whole[0] == [0, pytest.approx(59 / 6)]

    def gesture(*moves):
        """Each move has the places of the fingers, from the middle of the score's chart."""
        plot.scroll_into_view_if_needed()
        box, top = plot.bounding_box(), page.evaluate("scrollY")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        kinds = ["touchStart", *["touchMove"] * (len(moves) - 1), "touchEnd"]
        for kind, fingers in zip(kinds, [*moves, []], strict=True):
            points = [{"x": x + dx, "y": y + dy, "id": at} for at, (dx, dy) in enumerate(fingers)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return top

    gesture([(-20, 0), (20, 0)], [(-50, 0), (50, 0)], [(-80, 0), (80, 0)])
    page.locator("#tags .show-all").wait_for()
    (start, end), other = page.evaluate(ends)
    assert (end - start, other) == (pytest.approx(59 / 24, rel=0.05), [start, end])
    page.click("#tags .show-all")
    expect(page.locator(".zoomed")).to_have_count(0)
    top = gesture([(0, 40)], [(10, 0)], [(20, -40)], [(30, -80)])
    eventually(lambda: page.evaluate("scrollY") > top)
    assert page.evaluate(ends) == whole


def test_two_people_act_on_one_alarm(client, visit):
    run(client, SHARED, 10, fault=2, end=False)
    ada, ben = visit("alarms"), visit("alarms", "Ben")
    for page, comment in ((ada, "valve checked"), (ben, "called maintenance")):
        button(page, 10, "Acknowledge").click()
        page.fill("[name=comment]", comment)
    ada.click("[name=confirm]")
    expect(ben.locator("dialog")).to_contain_text("Someone else has acted on this alarm")
    ben.click("[name=confirm]")
    expect(ada.locator("#journal")).to_contain_text("Bencalled maintenance")

    button(ada, 10, "Shelve").focus()
    run(client, SHARED, 11, fault=2, end=False)
    expect(button(ada, 11, "Shelve")).to_be_visible()
    ada.keyboard.press("Enter")
    expect(ada.locator("dialog .subject")).to_contain_text(name(10))
    ada.locator("[name=confirm]").evaluate("(confirm) => (confirm.click(), confirm.click())")
    expect(button(ben, 10, "Unshelve")).to_be_visible()
    assert entries(client, 10) == [
        ("acknowledged", "Ada", "valve checked"),
        ("commented", "Ben", "called maintenance"),
        ("shelved", "Ada", None),
    ]


def test_two_people_record_one_cause(client, visit):
    run(client, SHARED, 12, samples=3)
    ada, ben = (visit(f"batch?unit={SHARED}&batch={name(12)}", who) for who in ("Ada", "Ben"))
    path = batch_path(name(12), SHARED)
    ben.fill("[name=label]", "foam")
    ada.fill("[name=label]", "leak")
    ada.click("#cause button")
    expect(ada.locator("#cause output")).to_have_text("Saved")
    expect(ben.locator("#cause output")).to_have_text(
        "Ada has meanwhile recorded “leak”. Yours is not saved."
    )
    unseen = client.put(f"{path}/label", json={"label": "foam", "replaces": {"label": None}})
    assert (unseen.status_code, client.read(f"{path}/summary")["label"]) == (409, "leak")
    ben.click("text=Replace it")
    expect(ada.locator("[name=label]")).to_have_value("foam")
    expect(ada.locator("#cause output")).to_have_text("Recorded by Ben")
    expect(ben.locator("#cause output")).to_have_text("Saved")
    ben.fill("[name=label]", "foaming")
    expect(ben.locator("#cause output")).to_have_text("Not yet stored")


@pytest.mark.parametrize(
    ("number", "zone", "start", "named", "onset"),
    [
        (20, UTC, "2024-03-21 04:30", " EDT", "2024-03-21T13:30:00.000Z"),
        (21, None, "2024-03-22 08:30", "", "2024-03-22T13:30"),
    ],
)
def test_an_onset_copied_from_a_finding_in_another_zone(client, visit, number, zone, start, named, onset):
    run(client, SHARED, number, fault=20, zone=zone)
    page = visit(f"batch?unit={SHARED}&batch={name(number)}", timezone_id="America/New_York")
    expect(page.locator("#headline")).to_contain_text(f"Started {start}:00")
    expect(page.locator("#clock")).to_contain_text("America/New_York")
    expect(page.locator("#findings")).to_contain_text("alarmed at 5 h")
    day, time = re.search(rf"5 h \((\S+) (\d\d:\d\d){named}\)", page.inner_text("#findings")).groups()
    page.fill("[name=label]", "leak")
    page.fill("[name=onset]", f"{day}T{time}")
    page.click("#cause button")
    expect(page.locator("#cause output")).to_have_text("Saved")
    assert client.read(f"{batch_path(name(number), SHARED)}/summary")["onset"] == onset
    page.reload()
    expect(page.locator("[name=onset]")).to_have_value(f"{day}T{time}")


def test_a_page_waits_for_its_batch_and_a_silent_one_says_so(client, visit):
    page = visit(f"batch?unit={QUIET}&batch={name(30)}")
    expect(page.locator("#refusal")).to_contain_text("has no batch")
    run(client, QUIET, 30, samples=5, end=False)
    expect(page.locator("h1")).to_be_visible()
    client.inside(lambda plant: setattr(plant.units[QUIET].liveness, "silent_after", 0.1))
    page.click("#headline [data-action=Acknowledge]")
    expect(page.locator("dialog")).to_contain_text("Samples have stopped coming")
    page.click("[name=confirm]")
    page.click("nav a[href='#batches']")
    expect(page.locator("tr", has_text=name(30))).to_contain_text("Running, no data, acknowledged")


def test_past_batches_are_found_and_back_returns_to_the_place(client, visit):
    for number in range(200, 300):
        run(client, PAST, number, samples=1, end=False)
    page = visit(f"batches?unit={PAST}", timezone_id="Pacific/Honolulu")
    rows = page.locator("#table tbody tr")
    expect(rows).to_have_count(100)
    assert page.locator("#paging a").count() == 0
    page.fill("[name=search]", "lot_0002")
    page.fill("[name=from]", "2024-10-01")  # there, a batch starts at 22:30 of the day before
    expect(rows).to_have_count(85)
    last = page.get_by_text(name(215))
    last.click()
    expect(page.locator("h1")).to_contain_text(name(215))
    page.go_back()
    expect(last).to_be_in_viewport()
    expect(page.locator("[name=search]")).to_have_value("lot_0002")
    page.select_option("[name=outcome]", "alarmed")
    expect(page.locator("#table")).to_have_text("No batch matches.")


def test_a_late_alarm_is_timed_in_the_browsers_zone(client, visit):
    async def raise_late(plant):
        async def work():
            keeper.unit.alarms.appear(Kind.LOSS, None, "Too hot.", time.time(), late_from=1709302800)

        await (keeper := plant.keeper(PAST)).change(work)

    client.inside(raise_late)
    page = visit("alarms", timezone_id="Asia/Tokyo")
    for part in ("#listed", "#journal"):
        expect(page.locator(part)).to_contain_text("Late, from 2024-03-01 23:20:00: Too hot.")


def test_a_unit_whose_drift_has_fallen_back_says_so(client, visit):
    page, units = visit("batches"), client.read("/api/units")
    page.route(
        "**/api/units?", lambda route: route.fulfill(json=[units[0] | {"drift": 0.86, "drifted": True}])
    )
    page.click("nav a[href='#drift']")
    expect(page.locator("tbody tr")).to_contain_text("Drifted earlier, now within its limit0.86")
