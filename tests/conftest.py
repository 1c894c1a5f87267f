import os
import sys

import long_names
import pytest
from hypothesis import settings

import phasewatch
from phasewatch.cli import main
from phasewatch.simulate import FAULTS, draw_faults, penicillin

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs every program that a test needs, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("PHASEWATCH_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report


@pytest.fixture
def command_line(monkeypatch, capsys, tmp_path):
    """Runs a command in `tmp_path`, and gives its exit status, its output and its standard error."""
    monkeypatch.chdir(tmp_path)

    def execute(line):
        monkeypatch.setattr(sys, "argv", ["phasewatch", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return execute


@pytest.fixture
def output_of(command_line):
    """The output of a command that must succeed."""

    def output(line):
        status, out, errors = command_line(line)
        assert status == 0, errors
        return out

    return output


@pytest.fixture(scope="session")
def postgres():
    from live.databases import PostgresServer

    server = PostgresServer()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def history():
    return penicillin(40, draw_faults(FAULTS, 3, seed=11, onset=(60, 250)), seed=11)


@pytest.fixture(scope="session")
def new_batches():
    """Six good batches, then one with each fault."""
    return penicillin(6, draw_faults(FAULTS, 1, seed=12, onset=(60, 250)), seed=12)


@pytest.fixture(scope="session")
def penicillin_model(history):
    return phasewatch.fit(history.batches, history.labels)


@pytest.fixture(scope="session")
def long_named_model():
    return phasewatch.fit(*long_names.history())


@pytest.fixture(scope="session")
def penicillin_model_file(penicillin_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "penicillin.pwm"
    penicillin_model.save(path)
    return path
