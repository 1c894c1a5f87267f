"""A second fault is named wherever the first is."""

from live.serving import TOKEN, batch_path, one_database, samples_of
from plants import changed, faulty, gather, make_batches
from playwright.sync_api import expect

import phasewatch


@one_database
def test_both_faults_are_named_in_the_alarm_the_record_and_the_pages(serve, db, tmp_path, chromium):
    (leaks, leaky), (surges, surging) = faulty("leak", 3, 1), faulty("surge", 3, 2)
    model = phasewatch.fit(gather(make_batches(24), leaks, surges), leaky | surging)
    model.save(tmp_path / "model.pwm")
    both = gather([changed(faulty("leak", 1, 7)[0][0], "feed", lambda values: values + 2, 55)])
    first, second = model.monitor(both).summary.select("fault", "second_fault").row(0)
    assert {first, second} == {"leak", "surge"}

    client = serve("units.default.model = 'model.pwm'")
    client.add("B", samples_of(both, both.ids[0]))
    told = [entry["message"].partition(".")[0] for entry in client.journal("process")]
    assert "Likely fault: leak" in told
    assert told[-1] == f"Likely fault: {first}, together with {second}"
    with chromium.new_page() as page:
        page.request.post(f"{client.url}/sign-in", form={"name": "Ada", "password": TOKEN})
        page.goto(client.url)
        expect(page.locator(".card")).to_contain_text(f"%), together with {second}", timeout=30_000)
        page.click(".card")
        expect(page.locator("#findings")).to_contain_text(f"Both {first} and {second}", timeout=120_000)

        client.post(f"{batch_path('B')}/end").raise_for_status()
        for address in (f"batches?search={second}", "report?unit=default&batch=B"):
            page.goto(f"{client.url}/#{address}")
            expect(
                page.locator("main td, main dd", has_text=f"{first}, together with {second}").first
            ).to_be_visible(timeout=30_000)
    assert db.rows("SELECT fault, second_fault FROM report_batches") == [(first, second)]
