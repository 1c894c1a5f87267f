from datetime import datetime

from live.serving import batch_path


def test_batches_are_found_by_name_cause_outcome_and_their_own_start(
    serve, penicillin_model_file, good, faulty
):
    client = serve(f"units.default.model = '{penicillin_model_file}'")
    starts = {"100%": "2024-03-01T23:30Z", "Öl_1": "2024-03-01T23:30", "Öl-2": "2024-03-03T00:00+01:00"}
    for batch, time in starts.items():
        client.add(batch, [{"time": time, "values": {} if batch == "Öl-2" else good[0]["values"]}])
    for batch in ("bad", "worse", "open"):
        client.add(batch, faulty[: 3 if batch == "open" else 300])
    for batch in (*starts, "bad", "worse"):
        client.post(f"{batch_path(batch)}/end")
    client.put(f"{batch_path('bad')}/label", json={"label": "Sparger"})

    def found(**query):
        return [each["batch"] for each in client.get("/api/batches", params=query).raise_for_status().json()]

    assert [found(search=text) for text in ("%", "öl_", " sparg", "aeration")] == [
        ["100%"],
        ["Öl_1"],
        ["bad"],
        ["worse", "bad"],
    ]
    assert [found(outcome=name) for name in ("running", "alarmed", "unlabelled", "quiet", "unscored")] == [
        ["open"],
        ["worse", "bad"],
        ["worse"],
        ["Öl_1", "100%"],
        ["Öl-2"],
    ]
    assert found(since="2024-03-02T00:00+01:00", until="2024-03-03T00:00+01:00") == ["100%"]
    assert found(until="2024-03-02T00:00+01:00") == ["Öl_1"]
    (record,) = client.read("/api/batches?search=100")
    assert record["first_at"] == record["last_at"] == datetime.fromisoformat(starts["100%"]).timestamp()
    assert client.get("/api/batches?outcome=fine").status_code == 422
    assert found(search="\0") == []
