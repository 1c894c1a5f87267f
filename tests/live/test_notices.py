import asyncio
import json

import pytest
from live.plant_floor import webhook_receiver
from live.serving import batch_path, eventually, in_thread

from phasewatch.live.app import webhooks
from phasewatch.live.config import WebhookConfig

NOTICE = {
    "late_from": None,
    "id": "a-1",
    "unit": "R1",
    "batch": "<!channel> [a](b)",
    "kind": "process",
    "event": "raised",
}
NOTICE |= {"state": "unacknowledged", "message": "Too hot & dry.", "operator": None, "comment": None}


def accepted(receiver):
    return [notice for status, _, notice in receiver.calls if status == 200]


def entries(notices):
    return [int(notice["id"].split("-")[1]) for notice in notices]


def test_notices_are_retried_in_order_with_the_same_ids_even_over_a_restart(
    tmp_path, db, penicillin_model_file, faulty, monkeypatch, caplog
):
    config = tmp_path / "plant.toml"
    config.write_text(
        f"units.default.model = '{penicillin_model_file}'\n"
        "[webhooks.pager]\nurl_env = 'HOOK'\ntoken_env = 'HOOK_TOKEN'"
    )
    with webhook_receiver() as receiver:
        monkeypatch.setenv("HOOK", f"{receiver.url}/hush")
        monkeypatch.setenv("HOOK_TOKEN", "hush")
        receiver.status = lambda _: 500
        with in_thread(config, db) as client:
            client.add("B", faulty)
            eventually(lambda: len(receiver.calls) >= 2)
            assert client.read("/api/status")["troubles"] == [
                "Alarms are not reaching webhooks.pager: the receiver answered 500."
            ]
            client.post("/api/alarms/1/shelve", json={"minutes": 5})
            client.post(f"{batch_path('B')}/end")
            client.post("/api/alarms/1/unshelve")
        receiver.status = lambda _: 204
        with in_thread(config, db):
            eventually(lambda: receiver.calls[-1][2]["event"] == "unshelved")
    accepted = [notice for status, _, notice in receiver.calls if status == 204]
    assert [each["event"] for each in accepted if each["event"] != "updated"] == [
        "raised",
        "shelved",
        "unshelved",
    ]
    assert all(notice == accepted[0] for status, _, notice in receiver.calls if status == 500)
    assert len({notice["id"] for notice in accepted}) == len(accepted)
    headers = receiver.calls[0][1]
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer hush", accepted[0]["id"])
    assert "answered 500" in caplog.text
    assert "hush" not in caplog.text


def test_a_notice_that_is_always_refused_blocks_no_other(serve, penicillin_model_file, faulty):
    with webhook_receiver() as receiver:
        receiver.status = lambda notice: 400 if notice["batch"] == "A" else 200
        client = serve(
            f"units.default.model = '{penicillin_model_file}'\nwebhooks.pager.url = '{receiver.url}'"
        )
        client.add("A", faulty)
        client.add("B", faulty)
        journal = {
            batch: [each["id"] for each in client.journal("process") if each["batch"] == batch]
            for batch in "AB"
        }
        eventually(
            lambda: entries(accepted(receiver)) == journal["B"] and len(client.rejects()) == len(journal["A"])
        )
        assert "answered 400" in client.rejects()[0]
        eventually(
            lambda: any(
                "was refused by webhooks.pager" in each for each in client.read("/api/status")["troubles"]
            )
        )


def test_a_receiver_that_refuses_everything_for_a_while_misses_nothing(serve, penicillin_model_file, faulty):
    with webhook_receiver() as receiver:
        receiver.status = lambda _: 401
        client = serve(
            f"units.default.model = '{penicillin_model_file}'\nwebhooks.pager.url = '{receiver.url}'"
        )
        client.add("A", faulty)
        client.add("B", faulty)
        journal = [each["id"] for each in client.journal("process")]
        eventually(lambda: journal[-1] in entries(notice for *_, notice in receiver.calls))
        receiver.status = lambda _: 200
        eventually(
            lambda: entries(accepted(receiver)) == journal and not client.read("/api/status")["troubles"]
        )
        assert client.rejects() == []


def test_a_broker_that_takes_only_qos_0_gets_its_notices_or_the_dashboard_says_not(
    broker, serve, penicillin_model_file, faulty
):
    broker.configure("max_qos 0")
    old = broker.section.replace("site", "old")
    with broker.client("new/#") as listener:
        client = serve(
            f"units.default.model = '{penicillin_model_file}'\n"
            f"{broker.section}alarm_topic = 'new'\n{old}alarm_topic = 'old'\nversion = '3.1.1'"
        )
        client.add("B", faulty)
        eventually(lambda: len(listener.heard) == len(client.journal("process")))
        troubles = eventually(lambda: len(found := client.read("/api/status")["troubles"]) == 1 and found)
        assert troubles[0].startswith("Alarms are not reaching mqtt.old")


def post(**keys):
    asyncio.run(webhooks.webhook(WebhookConfig(**keys))(NOTICE))


def test_slack_and_teams_get_their_own_forms_with_names_as_plain_text():
    with webhook_receiver() as receiver:
        post(url=receiver.url, format="slack")
        post(url=receiver.url, format="teams")
    slack, teams = accepted(receiver)
    text = "R1, batch &lt;!channel&gt; [a](b): process alarm raised\nToo hot &amp; dry."
    assert slack == {"text": text, "mrkdwn": False}
    (attachment,) = teams["attachments"]
    assert (teams["type"], attachment["contentType"]) == (
        "message",
        "application/vnd.microsoft.card.adaptive",
    )
    runs = [block["inlines"][0]["text"] for block in attachment["content"]["body"]]
    assert runs == ["R1, batch <!channel> [a](b): process alarm raised", "Too hot & dry."]
    assert '"TextBlock"' not in json.dumps(teams)


def test_a_late_alarm_names_its_time_and_zone_in_a_chat():
    with webhook_receiver() as receiver:
        send = webhooks.webhook(WebhookConfig(url=receiver.url, format="slack"))
        asyncio.run(send(NOTICE | {"late_from": "2024-03-01T14:20:00+00:00"}))
    assert accepted(receiver)[0]["text"].split("\n")[1] == "Late, from 2024-03-01 14:20:00 UTC"


def test_a_proxy_is_taken_from_the_plant_or_the_environment(monkeypatch):
    with webhook_receiver() as proxy, webhook_receiver() as receiver:
        monkeypatch.setenv("PROXY", proxy.url.replace("//", "//plant:hush@"))
        post(url=f"{receiver.url}/a", proxy_env="PROXY")
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        post(url=f"{receiver.url}/b")
        monkeypatch.setattr(webhooks, "LOOPBACK", ())  # as if the receiver were on another machine
        post(url=f"{receiver.url}/c")
    assert (proxy.paths, receiver.paths) == ([f"{receiver.url}/a", f"{receiver.url}/c"], ["/b"])
    assert proxy.calls[0][1]["Proxy-Authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    ("status", "refused"), [(400, True), (404, True), (429, False), (500, False), (503, False)]
)
def test_only_an_answer_about_the_notice_counts_as_a_refusal(status, refused):
    with webhook_receiver() as receiver, pytest.raises(ConnectionError) as error:
        receiver.status = lambda _: status
        post(url=receiver.url)
    assert (error.type is ConnectionRefusedError) == refused
