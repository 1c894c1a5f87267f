import json
import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import phasewatch
from phasewatch.cli import app
from phasewatch.data.batches import Batch, Batches
from phasewatch.data.labels import Label
from phasewatch.evaluation import evaluate, folds, sensitivity, sensor_faults
from phasewatch.model.run import Run

TAGS = ("flow", "level", "speed")


def process(good, faulty=0):
    """Three noisy tags. From time 20 a `leak` lowers the level, and a `surge` raises the flow."""
    random, time = np.random.default_rng(1), np.arange(50.0)
    items, labels = [], {}
    for index, name in enumerate(["normal"] * good + ["leak", "surge"] * faulty):
        values = np.c_[np.sin(time / 9), time / 10, np.ones(50)] + 0.05 * random.standard_normal((50, 3))
        values[20:] += {"normal": 0, "leak": [0, -1, 0], "surge": [1, 0, 0]}[name]
        items.append(Batch(f"b{index}", time, values))
        labels[f"b{index}"] = Label(name, None if name == "normal" else 20.0)
    return Batches(TAGS, tuple(items), {"flow": "L/h"}), labels


@pytest.fixture(scope="module")
def compared():
    return evaluate(
        *process(24, 4), detectors=["trajectory", "mpca"], diagnosers="signature,unfolded", folds=3
    )


@pytest.fixture(scope="module")
def only_good():
    return evaluate(process(24)[0], folds=3)


def test_plain_faults_are_caught_at_once_and_named(compared):
    assert compared.methods.select("detector", "diagnoser").n_unique() == 4
    default = compared.methods.row(0, named=True)
    assert (default["good"], default["faulty"]) == (24, 8)
    assert default["caught"] + default["early"] >= 8
    assert default["flagged"] <= 4
    assert compared.batches.filter("caught", detector="trajectory")["delay"].max() <= 1
    assert default["accuracy_low"] < 0.9 < default["accuracy"]
    assert compared.confusion["batches"].sum() == 4 * 8
    assert compared.sensors.is_empty()


@pytest.mark.parametrize("method", [("trajectory", "signature"), ("mpca", "unfolded")])
def test_a_fold_equals_fitting_on_the_rest_and_monitoring(compared, method):
    batches, labels = process(24, 4)
    fold = compared.batches.filter(detector=method[0], diagnoser=method[1], fold=2)
    rest = {batch: label for batch, label in labels.items() if batch not in fold["batch"]}
    model = phasewatch.fit(batches.select(rest), rest, detector=method[0], diagnoser=method[1])
    summary = model.monitor(batches.select(fold["batch"]), frozen=True).summary
    assert fold["peak_score"].to_list() == summary["peak_score"].to_list()
    faulty = fold["label"] != "normal"
    assert fold["named"].filter(faulty).to_list() == summary["fault"].filter(faulty).to_list()


def test_folds_share_out_every_label():
    labels = process(10, 3)[1]
    dealt = folds.deal(labels, 3)
    assert sorted(batch for fold in dealt for batch in fold) == sorted(labels)
    assert all({labels[batch].name for batch in fold} == {"normal", "leak", "surge"} for fold in dealt)
    assert dealt == folds.deal(dict(reversed(labels.items())), 3)


def test_tasks_survive_the_trip_to_another_machine(monkeypatch):
    def shipped(work, tasks, doing):
        return [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(work))(task))) for task in tasks]

    here = evaluate(*process(12, 2), folds=2).summary()
    monkeypatch.setattr(folds, "run_tasks", shipped)
    assert evaluate(*process(12, 2), folds=2).summary() == here


def test_a_model_names_its_faulty_batches_without_having_been_taught_them():
    batches, labels = process(12, 2)
    found = folds.held_out_diagnoses(phasewatch.fit(batches, labels | {"b12": Label("one_off", 20.0)}))
    assert {each.batch: each.taught for each in found} == {
        "b12": False,
        "b13": True,
        "b14": False,
        "b15": True,
    }


def test_sensor_faults_are_sized_in_each_tags_own_units(only_good):
    sensors = only_good.sensors
    assert sensors["tag"].to_list() == list(TAGS)
    assert sensors["bias"].is_between(0.01, 0.3).all()  # the noise is 0.05
    assert (sensors["drift"] > sensors["bias"]).all()
    batches = process(24)[0]
    items = tuple(replace(batch, values=batch.values * [1024, 1, 1]) for batch in batches)
    rescaled = evaluate(replace(batches, items=items), folds=3).sensors
    assert rescaled["bias"].to_list() == pytest.approx(sensors["bias"] * pl.Series([1024, 1, 1]), rel=0.01)


def test_the_smallest_bias_is_caught_and_a_smaller_one_is_not():
    batches = process(25)[0]
    model = phasewatch.fit(batches.select(batches.ids[1:]), false_alarms=0.01)
    samples = model.schema.samples(batches)["b0"]
    (trial,) = sensitivity.trials(model.judge, samples, ["level"], turn=0)
    for factor, alarms in ((1.001, True), (0.9, False)):
        faulty = sensor_faults.bias(samples, 1, 0.4 * 49, factor * trial.bias)
        assert Run(model.judge, "b0").step(faulty).alarm.any() == alarms


@pytest.mark.parametrize(("tags", "samples"), [(10, 100), (200, 300), (2000, 5000)])
def test_wide_data_keeps_to_the_budget(tags, samples):
    plan = sensitivity.plan([f"b{n}" for n in range(60)], [f"t{n}" for n in range(tags)], samples)
    trials = len(set(plan.batches)) * len(set(plan.tags))
    assert 1 <= trials <= max(1, sensitivity.BUDGET / (15 * tags * samples))
    assert len(plan.tags) == tags or len(plan.batches) == 1


@pytest.mark.parametrize(
    ("good", "options", "message"),
    [
        (6, {}, "6, but 5 folds take at least 7"),
        (20, {"folds": 1}, "folds is 1"),
        (20, {"detectors": "mpca,pls"}, "'pls', but must be one of"),
        (20, {"false_alarm": 0.1}, "no setting 'false_alarm'"),
    ],
)
def test_bad_requests_are_refused(good, options, message):
    with pytest.raises(phasewatch.InputError, match=message):
        evaluate(process(good)[0], **options)


def test_the_command_prints_tables_or_json(tmp_path):
    batches, labels = process(12, 2)
    frames = [
        pl.DataFrame(each.values, TAGS).with_columns(batch=pl.lit(each.id), time=each.time)
        for each in batches
    ]
    pl.concat(frames).write_csv(tmp_path / "data.csv")
    rows = [(batch, *label) for batch, label in labels.items()]
    pl.DataFrame(rows, ["batch", "label", "onset"], orient="row").write_csv(tmp_path / "labels.csv")
    command = [
        "evaluate",
        str(tmp_path / "data.csv"),
        "--labels",
        str(tmp_path / "labels.csv"),
        "--folds",
        "2",
    ]

    def printed(*options):
        return CliRunner().invoke(app, [*command, *options], catch_exceptions=False).stdout

    text = printed("--report", str(tmp_path / "report.html"))
    summary = json.loads(printed("--detector", "trajectory,mpca", "--json"))
    assert [method["detector"] for method in summary["methods"]] == ["trajectory", "mpca"]
    assert f"{summary['methods'][0]['flagged']} of 12" in text
    assert "<h1>In order, " in (tmp_path / "report.html").read_text("utf-8")
