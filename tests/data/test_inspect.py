import json

from typer.testing import CliRunner

from phasewatch.cli import app


def test_inspect_reports_and_writes_the_tidy_table(tmp_path):
    (tmp_path / "in.csv").write_text("Kettle;Elapsed (h);pH;Who\n007;0,5;Bad;Ann\n007;0;5,25;Ann\n")
    arguments = ["inspect", str(tmp_path / "in.csv"), "--batch-column", "Kettle"]
    summary = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (summary["period"], summary["time_unit"]) == (0.5, "h")
    assert summary["tags"] == [{"tag": "pH", "unit": None, "min": 5.25, "max": 5.25, "missing": 1}]
    assert (
        "column 'Who' (text)"
        in CliRunner().invoke(app, [*arguments, "--out", str(tmp_path / "out.csv")]).stdout
    )
    assert (tmp_path / "out.csv").read_text() == "batch,time [h],pH\n007,0.0,5.25\n007,0.5,\n"
