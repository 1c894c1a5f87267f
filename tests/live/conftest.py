from contextlib import ExitStack
from dataclasses import replace

import browser
import pytest
from live import serving
from live.databases import SqliteFile
from live.plant_floor import PASSWORD, PERIOD, TAGS, Mosquitto

import phasewatch
from phasewatch.live.app import passwords
from phasewatch.simulate import penicillin


@pytest.fixture(scope="package", autouse=True)
def token():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PHASEWATCH_TOKEN", serving.TOKEN)
        yield


@pytest.fixture(scope="package", params=["sqlite", "postgres"])
def new_db(request, tmp_path_factory):
    """A test that has a database runs on both kinds, unless it is marked `serving.one_database`."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    return lambda: SqliteFile(tmp_path_factory.mktemp("db") / "plant.db")


@pytest.fixture
def db(new_db):
    return new_db()


@pytest.fixture(scope="module")
def service(penicillin_model_file, new_db):
    """`serve MODEL`, shared by the tests of a module. A batch that one of them ends moves the baseline."""
    with serving.in_thread(penicillin_model_file, new_db()) as client:
        yield client


@pytest.fixture(scope="package", autouse=True)
def quick_hashes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passwords, "COST", (64, 8, 1))
        yield


@pytest.fixture(scope="module")
def chromium():
    with browser.opened("about:blank") as visit:
        yield visit.page.context.browser


@pytest.fixture
def plant_file(tmp_path):
    def write(text):
        (path := tmp_path / "plant.toml").write_text(text)
        return path

    return write


@pytest.fixture
def serve(plant_file, db):
    """Start a service on the text of a plant.toml. Any that this has started before is stopped."""
    with ExitStack() as stack:

        def start(text):
            stack.close()
            return stack.enter_context(serving.in_thread(plant_file(text), db))

        yield start


@pytest.fixture(scope="package")
def good(new_batches):
    return serving.samples_of(new_batches.batches, new_batches.batches.ids[0])


@pytest.fixture(scope="package")
def faulty(new_batches):
    """A batch with a step in its aeration."""
    batch = next(batch for batch, label in new_batches.labels.items() if label.name == "aeration_step")
    return serving.samples_of(new_batches.batches, batch)


@pytest.fixture(scope="package")
def quick_model_file(tmp_path_factory):
    """A model of two steady tags that are sampled ten times a second, for sources that run on the clock."""
    batches = penicillin(12, seed=5).batches
    columns = [batches.tags.index(tag) for tag in TAGS]
    items = tuple(
        replace(batch, time=PERIOD * batch.time, values=batch.values[:, columns]) for batch in batches
    )
    path = tmp_path_factory.mktemp("quick") / "quick.pwm"
    phasewatch.fit(phasewatch.Batches(TAGS, items, time_unit="s")).save(path)
    return path


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
    broker = Mosquitto(tmp_path)
    broker.start()
    yield broker
    broker.stop()
