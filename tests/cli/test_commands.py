import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from plants import faulty, gather, make_batches

from phasewatch.data.writing import tidy, write_table
from phasewatch.model.verdicts import COLUMNS


@pytest.fixture
def command(command_line):
    """Runs a command line in a folder that has history.csv, labels.csv and new.csv."""
    write_table(tidy(gather(make_batches(8), faulty("leak", 2, 1)[0])), "history.csv")
    write_table(
        tidy(gather(make_batches(1, 2, "N"), faulty("leak", 1, 3)[0], faulty("surge", 1, 4)[0])), "new.csv"
    )
    Path("labels.csv").write_text("batch,label\nleak0,leak\nleak1,leak\n")
    return command_line


def test_fit_monitor_and_learn(command):
    status, out, _ = command(
        "fit history.csv --labels labels.csv --out a.pwm --phases 3 --set tracking=clock"
    )
    assert status == 0
    assert all(words in out for words in ("8 used", "5: feed, jacket", "3, starting at 0", "leak (2)"))
    assert command("inspect a.pwm")[1] == out

    status, out, _ = command("monitor a.pwm new.csv --out verdicts.csv --summary batches.csv")
    assert (status, out.splitlines()[0]) == (0, "2 of 3 batches alarmed.")
    assert pl.read_csv("verdicts.csv").columns == list(COLUMNS)
    assert pl.read_csv("batches.csv")["fault"].to_list() == [None, "leak", "unknown"]

    Path("cause.csv").write_text("batch,label\nsurge0,surge\nN0,normal\n")
    assert list(
        json.loads(command("learn a.pwm new.csv --labels cause.csv --out b.pwm --json")[1])["faults"]
    ) == ["leak", "surge"]
    assert json.loads(command("monitor b.pwm new.csv --json")[1])["batches"][2]["fault"] == "surge"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --out old", "absent.csv"),
        ("fit empty --out old", "empty"),
        ("fit new.csv --out old", "too few good batches: 3"),
        ("fit history.csv --out old --false-alarms 5", "false_alarms is 5.0"),
        ("fit history.csv --out old --set colour=red", "no setting 'colour'"),
        ("fit history.csv --out history.csv", "already reads or writes"),
        ("fit history.csv --out nowhere/model.pwm", "no folder nowhere"),
        ("monitor empty new.csv --out old", "it is empty"),
        ("monitor new.csv new.csv --out old", "not a phasewatch model"),
        ("monitor a.pwm new.csv --ignore feed --out old", "absent: 'feed'"),
        ("learn a.pwm new.csv --out a.pwm", "already reads or writes"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(command, line, message):
    command("fit history.csv --out a.pwm")
    Path("empty").touch()
    Path("old").write_text("kept")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_names_its_faults_and_writes_a_report(command):
    status, out, _ = command("demo --out shown")
    summary = pl.read_csv("shown/summary.csv").tail(8)
    assert status == 0
    assert summary["alarm"].all()
    assert summary["fault"].n_unique() >= 7
    assert str(Path("shown/report.html").resolve()) in out


def test_help_loads_nothing_heavy():
    code = (
        "import sys, phasewatch.cli; print(sorted({'numpy', 'polars', 'numba', 'plotly'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_fit_says_which_table_lists_batches_that_the_data_lacks(command):
    rows = [f"{batch},{n / 3}" for n, batch in enumerate([*(f"G{n}" for n in range(8)), "X1", "X2"])]
    Path("lab.csv").write_text("\n".join(["batch,yield", *rows]))
    Path("charge.csv").write_text("\n".join(["batch,charge", *rows]))
    out = command(
        "fit history.csv --labels labels.csv --quality lab.csv --conditions charge.csv --out a.pwm"
    )[1]
    notes = [line.split(maxsplit=1)[1].partition(":")[0] for line in out.splitlines() if "X1" in line]
    assert notes == [f"{what} for 2 batches not in the data" for what in ("Quality results", "Conditions")]


def test_monitor_loads_no_charts_and_no_other_commands_work(command):
    command("fit history.csv --out a.pwm")
    code = "import atexit, sys, phasewatch.cli as c; atexit.register(lambda: print(*sys.modules)); c.main()"
    line = [sys.executable, "-c", code, "monitor", "a.pwm", "new.csv"]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()
    unwanted = ("evaluation", "exploration", "live", "simulate", "report.style", "data.reading.plant")
    assert not {*(f"phasewatch.{name}" for name in unwanted), "jinja2", "plotly", "fastexcel"} & set(loaded)
