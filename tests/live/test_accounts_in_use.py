"""Signing in, refusals and signing off, in a real Chromium."""

import layout
import pytest
from live.databases import SqliteFile
from live.people import FIRST_PASSWORD, PASSWORD, add, person, trail
from live.serving import TOKEN, batch_path, in_thread, samples_of
from plants import faulty, gather, make_batches
from playwright.sync_api import expect

import phasewatch

UNIT, BATCH = "Site_North_Building_12_Fermentation_hall_reactor_seven", "<b>Lot</b>/2024-03_" + "x" * 36
NAME = "Wolfeschlegelsteinhausenbergerdorff.Hubert.Blaine.Senior"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder, leak = tmp_path_factory.mktemp("accounts"), gather(faulty("leak", 1, seed=3)[0])
    phasewatch.fit(make_batches(12), specs={"pressure": (0.5, None), "feed": (4, 8)}).save(folder / "m.pwm")
    (folder / "plant.toml").write_text(f"units.{UNIT}.model = 'm.pwm'")
    with in_thread(folder / "plant.toml", SqliteFile(folder / "plant.db")) as client:
        client.add(BATCH, samples_of(leak, "leak0"), UNIT)
        client.post(f"{batch_path(BATCH, UNIT)}/end")
        yield client


@pytest.fixture
def page(chromium):
    page, errors = chromium.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


def sign_in(page, name, password=PASSWORD):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def answer(page, opener, **fields):
    if opener:
        page.get_by_role("button", name=opener, exact=True).click()
    for name, value in fields.items():
        field = page.locator(f"dialog [name={name}]")
        field.select_option(value) if name in ("role", "meaning") else field.fill(value)
    page.click("dialog .primary")


def test_from_the_token_to_an_account_that_signs_a_report(client, page):
    page.goto(f"{client.url}/#accounts")
    sign_in(page, "installer", TOKEN)
    answer(
        page,
        "Add a person",
        name=NAME,
        full_name="Hubert Blaine",
        role="engineer",
        password=FIRST_PASSWORD,
        reason="QA",
    )
    expect(page.locator("tbody")).to_contain_text("Temporary password")
    answer(page, "Add a program", name="PLC 1")
    sender = {"Authorization": f"Bearer {page.locator('.secret').inner_text()}"}
    assert client.post("/api/samples", json=[], headers=sender).status_code == 200
    answer(page, None)
    expect(page.locator("dialog")).to_have_count(0)
    answer(page, "Revoke")
    expect(page.locator("main")).to_contain_text("Revoked")
    assert client.post("/api/samples", json=[], headers=sender).status_code == 401
    assert layout.faults_at_every_width(page) == []
    page.get_by_role("button", name="Sign out").click()

    sign_in(page, NAME, FIRST_PASSWORD)
    page.click("#operator")
    answer(page, "Change password", current=FIRST_PASSWORD, password=PASSWORD, again="another one again")
    expect(page.locator("dialog")).to_contain_text("differ")
    answer(page, None, again=PASSWORD)
    expect(page.locator("main .error")).to_have_count(0)

    page.click("nav a[href='#batches']")
    page.get_by_role("link", name=BATCH).click()
    page.get_by_role("link", name="Report").click()
    expect(page.locator("main")).to_contain_text("Specs: 1 not met")
    answer(page, "Sign", meaning="approved", password="not my password")
    expect(page.locator("dialog")).to_contain_text("password is wrong")
    client.put(f"{batch_path(BATCH, UNIT)}/label", json={"label": "leak", "reason": "seen at cleaning"})
    answer(page, None, password=PASSWORD)
    expect(page.locator("dialog")).to_contain_text("has changed since you read it")
    expect(page.locator("main")).to_contain_text("seen at cleaning")
    page.get_by_role("button", name="Cancel").click()
    answer(page, "Sign", meaning="rejected", comment="the pressure was out", password=PASSWORD)
    expect(page.locator("tbody").first).to_contain_text("rejectedHubert Blaine")
    expect(page.get_by_role("link", name="This one")).to_be_visible()
    assert layout.faults_at_every_width(page) == []

    page.click("nav a[href='#audit']")
    expect(page.locator("tbody tr").first).to_contain_text("the pressure was out")
    page.get_by_role("button", name="Check the trail").click()
    expect(page.locator("output")).to_contain_text(f"All {len(trail(client))} entries follow on")
    assert layout.faults_at_every_width(page) == []
    page.get_by_label("Find").fill("label")
    expect(page.locator("tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert download.value.path().read_text().count("seen at cleaning") == 1
    assert page.locator("main b").count() == 0


def test_a_link_outlasts_signing_in_and_a_viewer_is_offered_no_change(client, page):
    with person(client, "Vera", "viewer"):
        pass
    page.goto(link := f"{client.url}/#alarms?before=99")
    sign_in(page, "Vera", "a wrong guess")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    assert layout.faults_at_every_width(page) == []
    sign_in(page, "Vera")
    expect(page.locator("#listed")).to_contain_text("Cleared, unacknowledged")
    assert page.url == link
    for offer in ("[data-action=Acknowledge]", "nav a[href='#accounts']"):
        expect(page.locator(offer)).to_be_hidden()

    client.patch("/api/accounts/Vera", json={"role": "operator"})
    page.click("[data-action=Acknowledge]")
    client.patch("/api/accounts/Vera", json={"role": "viewer"})
    page.click("[name=confirm]")
    expect(page.locator("dialog .error")).to_contain_text(
        "needs the role operator, and Vera has the role viewer"
    )

    client.patch("/api/accounts/Vera", json={"active": False})
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    assert (page.url, add(client, "vera", "gateway").status_code) == (link, 409)
