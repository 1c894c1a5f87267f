"""Driving the workbench by its routes, and small exports to give it."""

import re

from live.serving import eventually
from plants import changed, gather, make_batches

from phasewatch.data.writing import csv_text, tidy

ROOT = "/api/workbench"
LEAKS = ("G4", "G9", "G17", "G20")


def history():
    """24 batches, of which four leak from their thirtieth sample on."""
    batches = make_batches(24)
    return gather(leaking(batch) if batch.id in LEAKS else batch for batch in batches)


def leaking(batch):
    return changed(batch, "pressure", lambda values: values - 1)


def export(batches):
    return csv_text(tidy(batches)).encode()


def done(answer):
    assert answer.is_success, answer.text
    return answer.json()


def refused(answer, status, words):
    assert answer.status_code == status, answer.text
    assert re.search(words, answer.json()["detail"]), answer.text


def new_dataset(client, name="History", **more):
    return f"{ROOT}/datasets/{done(client.post(f'{ROOT}/datasets', json={'name': name, **more}))['id']}"


def upload(client, dataset, name, content, **query):
    return client.put(f"{dataset}/files", params={"name": name, **query}, content=content)


def job_now(client, job):
    return next(each for each in client.read(f"{ROOT}/jobs")["jobs"] if each["id"] == job["id"])


def ended(client, answer):
    job = done(answer)
    return eventually(
        lambda: (now := job_now(client, job))["state"] not in ("waiting", "running") and now, 600
    )


def read(client, dataset, **body):
    job = ended(client, client.post(f"{dataset}/read", json=body))
    assert job["state"] == "done", job
    return client.read(dataset)


def start_fit(client, dataset, name="A model", **recipe):
    body = {"dataset": dataset.rpartition("/")[2], "name": name, "recipe": recipe}
    return client.post(f"{ROOT}/candidates", json=body)


def fit(client, dataset, name="A model", **recipe):
    job = ended(client, start_fit(client, dataset, name, **recipe))
    assert job["state"] == "done", job
    return next(each for each in client.read(ROOT)["candidates"] if each["id"] == job["result"])


def model_of(client, unit):
    model = next(each for each in client.read(ROOT)["units"] if each["unit"] == unit)["model"]
    return model and model["digest"]


def place(client, unit, digest, **more):
    body = {"model": digest, "seen": None, "reason": "a test"} | more
    return client.put(f"{ROOT}/units/{unit}/model", json=body)
