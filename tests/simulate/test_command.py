import numpy as np
import polars as pl
import pytest

import phasewatch
from phasewatch.cli.simulate import simulate
from phasewatch.errors import InputError
from phasewatch.simulate import FAULTS, penicillin


def test_the_files_read_back_as_simulated(tmp_path):
    simulate("penicillin", tmp_path, good=2, faulty=1, new_good=1, new_faulty=0)
    history, new = phasewatch.read(tmp_path / "batches.csv"), phasewatch.read(tmp_path / "new.csv")
    expected = penicillin(1).batches
    columns = [history.tags.index(tag) for tag in expected.tags]
    assert np.array_equal(history["B0-001"].values[:, columns], expected["B0-001"].values)
    assert (history.units, history.time_unit) == (expected.units, "h")
    assert new.ids == pl.read_csv(tmp_path / "new_labels.csv")["batch"].to_list() == ["B1-001"]
    labels = pl.read_csv(tmp_path / "labels.csv")
    assert labels["label"].to_list() == ["normal", "normal", *FAULTS]
    assert labels["onset"].null_count() == 2


def test_true_phases_are_written(tmp_path):
    simulate("multiphase", tmp_path / "made" / "here", good=1, faulty=0)
    phases = pl.read_csv(tmp_path / "made" / "here" / "phases.csv")
    assert phases.head(3).rows() == [("B0-001", 1, 1), ("B0-001", 2, 121), ("B0-001", 3, 151)]


def test_a_failure_leaves_the_old_files(tmp_path):
    (tmp_path / "batches.csv").write_text("old")
    (tmp_path / "new.csv").mkdir()
    with pytest.raises(InputError, match="it is a folder"):
        simulate("multiphase", tmp_path, good=1)
    assert (tmp_path / "batches.csv").read_text() == "old"
    with pytest.raises(InputError, match="cannot be made a folder"):
        simulate("multiphase", tmp_path / "batches.csv")
