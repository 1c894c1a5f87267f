"""Forecasts as users meet them."""

import json
import pickle
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from plants import TAGS, changed, gather, make_batches, rows_of
from polars.testing import assert_frame_equal

import phasewatch
from phasewatch import InputError
from phasewatch.data.writing import tidy
from phasewatch.report.model_facts import model_facts
from phasewatch.simulate import penicillin


def at(results, time, target="yield"):
    return results.forecasts.filter(target=target, time=time)


def q2(found, truth):
    return 1 - np.mean((found["forecast"].to_numpy() - truth) ** 2) / truth.var()


def held(found, truth):
    return np.mean((found["low"].to_numpy() <= truth) & (truth <= found["high"].to_numpy()))


def run_of(model, batch, samples=None, **options):
    run = model.start(batch.id, **options)
    return run, run.extend(rows_of(batch)[:samples], batch.time[:samples].tolist())


def test_the_forecast_improves_and_narrows_once_the_readings_tell(model, results, later):
    early, late, truth = at(results, 10), at(results, 60), later.results()
    assert 0 < q2(early, truth) < 0.4 < 0.95 < q2(late, truth)
    assert (late["high"] - late["low"]).mean() < 0.25 * (early["high"] - early["low"]).mean()
    assert all(0.8 <= held(found, truth) <= 0.99 for found in (early, late))
    skill = model.summary()["forecasts"]["yield"]
    assert skill["basis"] == "readings"
    assert 30 <= skill["useful_from"] <= 36


def test_what_follows_nothing_is_said_to_and_gets_its_usual_range(model, results, later):
    assert model.summary()["forecasts"]["noise"]["basis"] == "nothing"
    assert any(re.match("noise cannot be forecast.*usual range", text) for _, text in model_facts(model))
    found = results.forecasts.filter(target="noise")
    assert found.group_by("batch").agg(pl.col("forecast").n_unique())["forecast"].max() == 1
    assert (found["forecast"] - 5).abs().mean() < 0.25
    assert held(at(results, 60, "noise"), later.results("noise")) >= 0.8


def test_likely_off_spec_is_an_alarm_of_its_own(model, results, later):
    missed, flagged = later.results() < 77.5, results.summary["off_spec"].is_not_null().to_numpy()
    assert missed.sum() >= 5
    assert flagged[missed].mean() >= 0.7
    assert flagged[~missed].mean() <= 0.1
    worst = later.batches.items[later.results().argmin()]
    _, verdicts = run_of(model, worst, conditions=later.conditions[worst.id])
    (off,) = verdicts[-1].off_spec
    assert (off.target, off.side, off.limit) == ("yield", "low", 77.5)
    assert off.in_spec == verdicts[-1].forecasts["yield"].in_spec < 0.05
    assert verdicts[-1].forecasts["noise"].in_spec is None


def test_replay_equals_sample_by_sample_through_stored_baselines(model, results, later, tmp_path):
    model.save(tmp_path / "model.pwm")
    loaded = phasewatch.load(tmp_path / "model.pwm")
    baseline, rows, first = loaded.baseline, [], later.batches.items[:3]
    for batch in first:
        run = loaded.start(batch.id, baseline=baseline, conditions=later.conditions[batch.id])
        for values, time in zip(rows_of(batch), batch.time.tolist(), strict=True):
            rows += [(batch.id, time, name, *own) for name, own in run.update(values, time).forecasts.items()]
        baseline = baseline.after(run).with_results(batch.id, later.quality[batch.id])
        baseline = loaded.baseline_from(baseline.to_bytes())
    replayed = results.forecasts.head(len(rows))
    assert_frame_equal(pl.DataFrame(rows, replayed.schema, orient="row"), replayed, rel_tol=1e-9)
    assert_frame_equal(pickle.loads(pickle.dumps(replace(results))).forecasts, results.forecasts)


def test_no_forecast_depends_on_a_later_sample_batch_or_result(model, results, later):
    *before, last = later.batches.items[:4]
    begun = gather(before, [replace(last, time=last.time[:35], values=last.values[:35])])
    quality = later.quality | {last.id: {"yield": 0.0, "noise": 0.0}}
    found = model.monitor(begun, quality=quality, conditions=later.conditions).forecasts
    assert_frame_equal(found, results.forecasts.head(len(found)), rel_tol=1e-9)


@pytest.mark.parametrize("detector", ["trajectory", "mpca"])
def test_the_lab_corrects_a_new_level(model, past, plant, detector):
    if detector != "trajectory":
        quality = {batch: {"yield": own["yield"]} for batch, own in past.quality.items()}
        model = phasewatch.fit(past.batches, quality=quality, conditions=past.conditions, detector=detector)
    moved = plant(25, 2, level=4.0)
    errors = [
        at(model.monitor(moved.batches, quality=given, conditions=moved.conditions), 60)[
            "forecast"
        ].to_numpy()
        - moved.results()
        for given in (None, moved.quality)
    ]
    assert np.abs(errors[0][8:]).mean() > 3.5
    assert np.abs(errors[1][8:]).mean() < 0.5


def test_results_may_come_late_out_of_order_and_be_corrected(model, later):
    *ended, following = later.batches.items[:6]
    prompt = late = model.baseline
    for batch in ended:
        run, _ = run_of(model, batch, baseline=prompt, conditions=later.conditions[batch.id])
        prompt, late = prompt.after(run).with_results(batch.id, later.quality[batch.id]), late.after(run)

    def forecasts(baseline):
        options = {"baseline": baseline, "conditions": later.conditions[following.id]}
        return run_of(model, following, 50, **options)[1][-1].forecasts

    unknowing = forecasts(late)
    late = late.with_results(ended[1].id, {"yield": 800})
    assert abs(forecasts(late)["yield"].forecast - unknowing["yield"].forecast) < 0.3  # a typing error
    assert forecasts(late.with_results(ended[1].id, {"yield": None})) == unknowing
    by_table = model.monitor(gather([following]), baseline=late, **later.tables)
    for batch in reversed(ended):
        late = late.with_results(batch.id, later.quality[batch.id])
    assert forecasts(late) == forecasts(prompt) != unknowing
    assert at(by_table, 49)["forecast"].item() == pytest.approx(forecasts(prompt)["yield"].forecast)


def test_a_batch_unlike_any_gets_a_wide_interval(model, later):
    batch, known = later.batches.items[0], later.conditions["N0"]

    def last(batch, conditions):
        verdict = run_of(model, batch, 60, conditions=conditions)[1][-1]
        return verdict.forecasts["yield"].high - verdict.forecasts["yield"].low, verdict.status

    usual, status = last(batch, known)
    assert not status.unfamiliar_conditions
    assert last(changed(batch, "pressure", lambda values: values + 1), known)[0] > 4 * usual
    assert last(batch, {"grade": "a"})[0] > 2 * usual
    for name, value in (("load", 30), ("grade", "C")):
        width, status = last(batch, known | {name: value})
        assert width > 4 * usual
        assert f"unfamiliar conditions: {name}" in status


def test_one_wild_reading_changes_no_forecast(model, later):
    batch = later.batches.items[0]
    wild = changed(batch, "temperature", lambda values: np.r_[9999, values[1:]], 41)
    clean, spoiled = (run_of(model, each, 45)[1][-1].forecasts["yield"] for each in (batch, wild))
    assert spoiled[:3] == pytest.approx(clean[:3], abs=0.3)


def test_a_good_batch_makes_its_conditions_familiar(model, later):
    def start(baseline):
        return run_of(model, later.batches.items[0], baseline=baseline, conditions={"load": 30})

    run, _ = start(model.baseline)
    assert start(model.baseline.after(run, "leak"))[1][0].status.unfamiliar_conditions == ("load",)
    assert not start(model.baseline.after(run, "normal"))[1][0].status.unfamiliar_conditions


def test_the_reasons_are_the_true_causes_in_their_own_units(model, later):
    batch = later.batches.items[0]
    hot = changed(batch, "temperature", lambda values: values - values.mean() + 61.5)
    reasons = run_of(model, hot, 60, conditions={"load": 8.5, "grade": "A"})[0].reasons("yield")
    assert {each.name for each in reasons if abs(each.effect) > 0.4} == {"temperature", "load"}
    (load,) = (each for each in reasons if each.name == "load")
    assert (load.value, load.usual, load.effect) == pytest.approx((8.5, 10, -1.5), abs=0.4)
    heat = [each for each in reasons if each.name == "temperature"]
    assert sum(each.effect for each in heat) == pytest.approx(-3, abs=0.8)
    assert (heat[0].value, heat[0].usual) == pytest.approx((61.5, 60), abs=0.5)


def test_each_tags_course_follows_this_batch_within_its_band(model, later):
    inside = []
    for batch in later.batches.items[:12]:
        for tag, (elapsed, expected, low, high) in run_of(model, batch, 45)[0].course().items():
            assert elapsed[0] > 44
            assert elapsed[-1] == 79
            truth = batch.values[np.ceil(elapsed - 0.5).astype(int), TAGS.index(tag)]
            inside.append(np.mean((low <= truth) & (truth <= high)))
            assert tag != "temperature" or np.abs(expected - truth).mean() < 0.25
    assert 0.82 < np.mean(inside) < 0.97


def test_the_time_left_needs_no_extra_input(plant):
    history, new = plant(30, 3, "G", paces=(0.8, 1.25)), plant(20, 4, paces=(0.8, 1.25))
    model, truth = phasewatch.fit(history.batches), np.array([batch.time[-1] for batch in new.batches])
    found = at(model.monitor(new.batches), 40, "duration")
    assert q2(found, truth) > 0.9
    assert held(found, truth) >= 0.75
    run, verdicts = run_of(model, new.batches.items[0])
    assert verdicts[40].time_left.forecast == pytest.approx(found["forecast"][0] - 40)
    overlong = run.update({}, 500.0).time_left
    assert 0 <= overlong.low < overlong.forecast < overlong.high


def test_learn_keeps_quality_and_conditions_and_takes_new_categories(model, later):
    few = later.batches.select(later.batches.ids[:4])
    conditions = {batch: later.conditions[batch] | {"grade": "C"} for batch in few.ids}
    learned = phasewatch.learn(model, few, quality={"G0": {"yield": 81.0}}, conditions=conditions)
    assert learned.targets == model.targets
    assert learned.schema.conditions.categories == {"grade": ("A", "B", "C")}
    assert learned.memory.cases()["G0"].quality["yield"] == 81
    assert learned.summary()["forecasts"]["yield"]["basis"] == "readings"


def test_learning_a_fault_keeps_the_units_baselines(model, later):
    leak = gather([changed(later.batches.items[0], "pressure", lambda values: values - 1)])
    learned = phasewatch.learn(model, leak, {"N0": "leak"}, conditions={"N0": later.conditions["N0"]})
    stored = model.baseline.with_results("G5", {"yield": 70}).to_bytes()
    assert learned.baseline_from(stored).to_bytes() == stored


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, _: model.start(conditions={"lode": 1}), "no condition 'lode'; its conditions are"),
        (lambda model, _: model.start(conditions={"load": "heavy"}), "load is 'heavy', but must be a number"),
        (lambda model, _: model.baseline.with_results("G1", {"duration": 1}), "no quality attribute"),
        (lambda model, _: model.baseline.with_results("G1", {"yield": "1,5"}), "must be a number"),
        (lambda model, _: model.start().reasons("titre"), "no target 'titre'"),
        (lambda model, new: model.monitor(new.batches, conditions=new.quality), "but the model has 'grade'"),
        (lambda _, new: phasewatch.fit(new.batches, quality=new.quality, conditions=new.quality), "also in"),
        (lambda _, new: phasewatch.fit(new.batches, specs={"yeld": (0, 1)}, **new.tables), "has 'yield'"),
    ],
)
def test_a_mistake_is_named(model, later, call, message):
    with pytest.raises(InputError, match=message):
        call(model, later)


def test_the_commands(plant, tmp_path, output_of):
    history = plant(44, 5)
    tidy(history.batches).write_csv("data.csv")
    pl.DataFrame({"batch": history.batches.ids, "<b>yield [%]": history.results()}).write_csv("q.csv")
    pl.DataFrame([{"batch": batch} | own for batch, own in history.conditions.items()]).write_csv("c.csv")
    (tmp_path / "specs.csv").write_text("name,low,high\n<b>yield,78,\n")
    tables = "data.csv --quality q.csv --conditions c.csv"
    assert "yield is forecast usefully from" in output_of(
        f"fit {tables} --specs specs.csv --out m.pwm --report r.html"
    )
    assert "&lt;b&gt;yield is forecast" in (tmp_path / "r.html").read_text()
    assert "Likely off spec" in output_of(f"monitor m.pwm {tables} --forecasts f.csv")
    assert pl.read_csv("f.csv").columns == ["batch", "time", "target", "forecast", "low", "high", "in_spec"]
    evaluation = json.loads(
        output_of(f"evaluate {tables} --specs specs.csv --folds 2 --detector mpca --json")
    )
    last = evaluation["forecasts"]["<b>yield"]["held_out"][-1]
    assert last["q2"] > 0.8 > 0.5 > max(last["mean"], last["conditions"], last["trend"])
    assert evaluation["off_spec"]["in_spec"] + evaluation["off_spec"]["off_spec"] == last["batches"] == 22


def test_a_batchs_report_charts_its_forecasts_and_gives_the_reasons(model, later, tmp_path):
    worst = later.batches.ids[later.results().argmin()]
    results = model.monitor(later.batches.select([worst]), **later.tables)
    phasewatch.report.write_report(results, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.search(r"yield was last forecast at .* likely off spec .*temperature at .* lowers it by", page)
    assert "likely off spec" in {each.name for each in phasewatch.report.figures(results)["forecasts"].data}


def test_evaluate_gives_the_readings_no_credit_for_a_trend(plant):
    history = plant(40, 6)
    rising = np.random.default_rng(0).normal(size=40) + np.r_[np.zeros(20), np.arange(20.0)]
    quality = {"batch": history.batches.ids, "wear": rising}
    evaluation = phasewatch.evaluate(history.batches, detectors="mpca", folds=2, quality=quality)
    assert set(evaluation.forecasts.filter(target="wear")["basis"]) == {"trend"}


def test_a_batch_that_is_joined_with_no_clock_is_forecast_from_where_its_readings_place_it():
    history = penicillin(31, seed=3).batches
    model, batch = phasewatch.fit(history.select(history.ids[:30])), history[history.ids[30]]
    rows = [dict(zip(history.tags, values, strict=True)) for values in batch.values[200:]]
    whole, run = model.start().extend(rows, list(range(len(rows)))), model.start()
    assert whole[0].status.start_not_seen
    for row in (5, 100):
        left, truth = whole[row].time_left, len(rows) - 1 - row
        assert left.low <= truth <= left.high < left.low + 100
    one_by_one = [run.update(row, time).time_left[:3] for time, row in enumerate(rows)]
    assert np.allclose(one_by_one, [verdict.time_left[:3] for verdict in whole])


def test_a_rate_of_off_spec_calls_is_refused_where_nothing_has_a_spec():
    batches = gather(make_batches(6))
    with pytest.raises(InputError, match="no quality attribute has a spec"):
        phasewatch.fit(batches, specs={"feed": (0, None)}, off_spec_false_alarms=0.01)
    with pytest.raises(InputError, match="no quality attribute has a spec"):
        phasewatch.learn(phasewatch.fit(batches), batches, off_spec_false_alarms=0.01)
