import sys

import pytest

from phasewatch.cli import main
from phasewatch.data.connectors import failures


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(failures, "WAITS", (0, 0, 0))


@pytest.fixture
def plant(tmp_path):
    def write(*sections):
        (path := tmp_path / "plant.toml").write_text("\n".join(sections))
        return path

    return write


@pytest.fixture
def run(monkeypatch, capsys):
    """A command's exit status, output and errors."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["phasewatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return command
