"""Cutting a log: by vessel, around idle rows, and where a change of the clocks leaves a bound in doubt."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from phasewatch.data.reading import read
from phasewatch.errors import InputError

MINUTES = np.arange(120)


def at(minutes, start=datetime(2024, 3, 5)):
    return [start + timedelta(minutes=float(each)) for each in minutes]


def temp(vessel, minutes):
    return 20 + 30 * vessel + np.sin(np.asarray(minutes) / 9)


def log_of(vessel):
    return pl.DataFrame({"timestamp": at(MINUTES), "temp": temp(vessel, MINUTES), "flow": MINUTES % 7 / 3})


def interleaved(column, names):
    logs = [log_of(vessel).with_columns(pl.lit(name).alias(column)) for vessel, name in enumerate(names)]
    return pl.concat(logs).sort("timestamp", maintain_order=True)


def batch_times(column, names):
    """A and B run back to back, and C beside both. C has no end."""
    first, second = names
    return pl.DataFrame(
        {
            "batch": ["A", "C", "B"],
            column: [first, second, first],
            "start": at([0, 30, 50]),
            "end": [*at([50]), None, *at([100])],
        }
    )


def assert_each_is_cut_from_its_vessel(batches):
    assert batches.ids == ["A", "B", "C"]
    expected = [temp(0, range(50)), temp(0, range(50, 101)), temp(1, range(30, 120))]
    for batch, own in zip(batches, expected, strict=True):
        np.testing.assert_allclose(batch.values[:, batches.tags.index("temp")], own)


@pytest.mark.parametrize("by_reading", [False, True])
@pytest.mark.parametrize(
    ("in_log", "in_list", "names"),
    [("Reactor", "reactor", ["R1", "R2"]), ("rig_unit", "Vessel", ["K1", "K2"]), ("Pot", "Pot", [1, 2])],
)
def test_batch_times_cut_each_batch_from_its_own_vessel(tmp_path, in_log, in_list, names, by_reading):
    log = interleaved(in_log, names)
    if by_reading:
        log = log.unpivot(index=["timestamp", in_log], variable_name="tag")
    log.write_csv(path := tmp_path / "log.csv")
    times = batch_times(in_list, names)
    batches = read(path, batch_times=times)
    assert_each_is_cut_from_its_vessel(batches)
    assert [batch.campaign for batch in batches] == [str(names[n]) for n in (0, 0, 1)]
    assert_each_is_cut_from_its_vessel(read(path, batch_times=times, form=batches.form))
    assert_each_is_cut_from_its_vessel(read(path, batch_times=times, campaign=in_log))


def test_batch_times_cut_a_file_for_each_vessel(tmp_path):
    for vessel, name in enumerate(["R1", "R2"]):
        log_of(vessel).write_csv(tmp_path / f"{name}.csv")
    assert_each_is_cut_from_its_vessel(read(tmp_path, batch_times=batch_times("unit", ["R1", "R2"])))


def test_batch_times_cut_vessels_that_stand_side_by_side():
    logs = [log_of(vessel).select(pl.all().name.prefix(f"R{vessel + 1} ")) for vessel in range(2)]
    log, times = pl.concat(logs, how="horizontal"), batch_times("unit", ["R1", "R2"])
    assert_each_is_cut_from_its_vessel(read(log, batch_times=times))
    with pytest.raises(InputError, match="which of 'R1', 'R2' each batch ran"):
        read(log, batch_times=times.drop("unit"))


@pytest.mark.parametrize("in_column", [False, True])
def test_no_batch_is_cut_from_another_vessels_log(tmp_path, in_column):
    path = tmp_path / ("log.csv" if in_column else "R1.csv")
    (interleaved("Reactor", ["R1"]) if in_column else log_of(0)).write_csv(path)
    batches = read(path, batch_times=batch_times("Reactor", ["R1", "R2"]))
    assert batches.ids == ["A", "B"]
    assert "1 batch with no rows ('C')" in batches.set_aside


def test_batch_times_that_name_no_vessel_cannot_cut_several():
    with pytest.raises(InputError, match="batch times with a column 'Reactor'"):
        read(interleaved("Reactor", ["R1", "R2"]), batch_times=batch_times("x", [1, 2]).drop("x"))


@pytest.mark.parametrize(("column", "names"), [("Operator", ["Ann", "Bo"]), ("Tank", [2, 1])])
def test_other_columns_of_the_batch_times_drop_no_rows(column, names):
    operator = pl.Series(np.where(MINUTES < 40, "Ann", "Bo"))
    log = log_of(0).with_columns(Operator=operator, Reactor=pl.lit("R1"), step=1 + MINUTES // 60)
    times = batch_times(column, names).with_columns(start=pl.Series(at([0, 101, 50])))
    assert list(map(len, read(log, batch_times=times))) == [50, 51, 19]


@pytest.mark.parametrize(
    ("bound", "lengths"), [(90, [90, 271]), (120, [120, 241]), (180, [240, 121]), (150, None)]
)
def test_a_bound_within_the_repeated_hour_is_refused(bound, lengths):
    night = datetime(2024, 10, 27)
    log = pl.DataFrame({"timestamp": at([*range(180), *range(120, 301)], night), "temp": temp(0, range(361))})
    times = pl.DataFrame(
        {"batch": ["A", "B"], "start": at([0, bound], night), "end": at([bound, 300], night)}
    )
    if lengths:
        assert list(map(len, read(log, batch_times=times))) == lengths
        return
    with pytest.raises(InputError, match="'A' begins or ends within an hour that the clocks went through"):
        read(log, batch_times=times)
    assert list(map(len, read(log.unique("timestamp").sort("timestamp"), batch_times=times))) == [150, 151]


@pytest.mark.parametrize("idle", ["Idle", "0", "-"])
def test_what_a_batch_column_reads_between_batches_is_no_batch(idle):
    ids = [idle if minute % 40 >= 30 else f"{100 + minute // 40}" for minute in MINUTES]
    batches = read(log_of(0).with_columns(batch=pl.Series(ids)))
    assert (batches.ids, batches.set_aside) == (["100", "101", "102"], ("30 rows outside any batch",))


@pytest.mark.parametrize("ids", [MINUTES // 40, MINUTES % 3])
def test_batch_zero_is_a_batch_if_it_runs_before_or_beside_the_others(ids):
    assert read(log_of(0).with_columns(batch=pl.Series(ids))).ids == ["0", "1", "2"]
