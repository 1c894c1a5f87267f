from dataclasses import replace

import numpy as np
import pytest
from diagnose.examples import diagnose, faulty, good, judged, names, noise

from phasewatch.diagnose.signature import Signature, training
from phasewatch.diagnose.signature.parameters import Parameters
from phasewatch.settings import Settings

LABELS = ["step 0", "drift 0", "drop 0", "step 1", "drift 2"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def taught(rng, labels=LABELS, each=3, **shape):
    examples = [faulty(rng, label, **shape) for label in labels for _ in range(each)]
    return Signature.fit(examples, good(rng, **shape), Settings())


def share(signature, examples, name=None):
    return np.concatenate([names(signature, each) == (name or each.label) for each in examples]).mean()


@pytest.mark.parametrize("each", [1, 2, 8])
def test_it_names_faults_of_any_onset_from_few_examples(rng, each):
    assert share(taught(rng, each=each), [faulty(rng, label) for label in LABELS * 4]) > 0.95


def test_it_names_a_step_at_the_first_alarmed_sample_and_grows_surer(rng):
    signature, batch = taught(rng), faulty(rng, "step 1")
    confidence = diagnose(signature, batch).confidence[batch.alarm, signature.faults.index("step 1")]
    assert 0.5 < confidence[0] < confidence[20]
    assert confidence[20] > 0.95


@pytest.mark.parametrize("size", [5, 60, 1e5])
def test_size_does_not_matter(rng, size):
    assert share(taught(rng), [faulty(rng, label, size=size) for label in LABELS]) > 0.88


def test_a_step_that_was_there_from_the_start_is_a_step(rng):
    assert share(taught(rng), [faulty(rng, "step 0", onset=0) for _ in range(5)]) > 0.95


@pytest.mark.parametrize("label", ["step 0", "drift 0"])
def test_a_fault_that_begins_where_good_batches_jump_too_is_told_in_time(rng, label):
    def with_switch(example):
        spread = np.ones((200, 6))
        spread[48:56, 0] = 30
        values = example.samples.values + (spread - 1) * rng.normal(size=spread.shape)
        samples, found = example.samples._replace(values=values), example.detection._replace(spread=spread)
        return example._replace(
            samples=samples, detection=found, alarm=example.alarm & (np.arange(200) >= 56)
        )

    examples = [with_switch(faulty(rng, each, onset=90)) for each in ["step 0", "drift 0"] * 2]
    signature = Signature.fit(examples, [with_switch(each) for each in good(rng)], Settings())
    for _ in range(4):
        assert set(names(signature, with_switch(faulty(rng, label, onset=50, size=12)))[60:]) == {label}


def test_a_step_that_alarms_late_is_still_a_step(rng):
    batch = faulty(rng, "step 0", onset=40, size=4.5)
    assert share(taught(rng), [batch._replace(alarm=np.arange(200) >= 120)]) > 0.95


@pytest.mark.parametrize("new", LABELS)
def test_a_fault_never_taught_is_unknown_though_its_tag_is_not(rng, new):
    signature = taught(rng, [label for label in LABELS if label != new])
    assert share(signature, [faulty(rng, new) for _ in range(5)], "unknown") > 0.9


def test_one_example_of_one_fault_is_enough(rng):
    signature = taught(rng, ["step 1"], each=1)
    assert share(signature, [faulty(rng, "step 1") for _ in range(5)]) > 0.95
    assert (
        share(signature, [faulty(rng, label) for label in ("step 2", "drift 1", "drop 1")], "unknown") > 0.95
    )


def test_a_false_alarm_is_unknown(rng):
    alarm = (np.arange(200) >= 80) & (np.arange(200) < 100)
    assert share(taught(rng), [judged(noise(rng), alarm=alarm) for _ in range(20)], "unknown") > 0.9


def test_a_rare_fault_holds_its_own_against_a_common_one(rng):
    signature = taught(rng, ["step 0"] * 100 + ["drift 0"], each=1)
    assert share(signature, [faulty(rng, "drift 0") for _ in range(5)]) > 0.95


def test_one_label_may_cover_two_patterns(rng):
    examples = [faulty(rng, label)._replace(label="valve") for label in ["step 0"] * 9 + ["drop 3"]]
    signature = Signature.fit(examples, good(rng), Settings())
    assert share(signature, [faulty(rng, "drop 3") for _ in range(5)], "valve") > 0.95


def test_a_step_that_looks_like_a_drift_does_not_make_drifts_that_step(rng):
    examples = [faulty(rng, label)._replace(label="step 0") for label in ["step 0"] * 9 + ["drift 0"]]
    signature = Signature.fit(examples, good(rng), Settings())
    assert share(signature, [faulty(rng, "drift 0") for _ in range(5)], "unknown") > 0.9


@pytest.mark.parametrize("onset", [100.0, None])
def test_a_false_alarm_before_the_fault_teaches_nothing(rng, onset):
    deviations, rows = noise(rng), np.arange(200)
    deviations[20:35, 4] += 6
    deviations[100:, 0] += 8
    example = judged(deviations, "step 0", (rows >= 100) | ((rows >= 20) & (rows < 35)), onset)
    signature = Signature.fit([example], good(rng), Settings())
    assert share(signature, [faulty(rng, "step 0")]) > 0.95
    assert share(signature, [faulty(rng, "step 4")], "unknown") == 1


def test_cycles_that_differ_only_in_where_they_deviate_are_told_apart(rng):
    def cycle(label):
        deviations = noise(rng, 30)
        deviations[{"early": [4, 9, 14], "late": [17, 22, 27]}[label], :3] += rng.uniform(8, 20)
        return judged(deviations, label, np.ones(30, bool))

    labels = ["early", "late"] * 4
    signature = Signature.fit([cycle(label) for label in labels], good(rng, count=30), Settings())
    assert [names(signature, cycle(label))[-1] for label in labels] == labels


def test_a_noisy_sensor_is_not_a_step(rng):
    def noisy():
        deviations = noise(rng)
        deviations[80:, 0] += rng.uniform(3, 6) * rng.normal(size=120)
        return judged(deviations, "noise 0", np.arange(200) >= 80)

    examples = [noisy(), noisy(), faulty(rng, "step 0"), faulty(rng, "drop 0")]
    signature = Signature.fit(examples, good(rng), Settings())
    assert share(signature, [noisy(), noisy(), faulty(rng, "step 0"), faulty(rng, "drop 0")]) > 0.95


def test_it_gives_its_reasons(rng):
    examples = [faulty(rng, label) for label in LABELS * 2]
    signature = Signature.fit(examples, good(rng), Settings())
    diagnosis = diagnose(signature, examples[3])
    assert diagnosis.drivers[-1].argmax() == 1
    assert signature.batches[diagnosis.similar[-1]] == examples[3].batch
    landmarks = signature.landmarks()
    nearest = np.square(landmarks.plane - diagnosis.plane[-1]).sum(axis=1).argmin()
    assert signature.faults[landmarks.fault[nearest]] == "step 1"
    assert diagnose(signature, faulty(rng, "drift 5")).drivers[-1].argmax() == 5


def test_faults_that_cannot_be_told_apart_share_the_confidence(rng):
    examples = [faulty(rng, "step 0")._replace(label=label) for label in "AB" * 5]
    confidence = diagnose(Signature.fit(examples, good(rng), Settings()), faulty(rng, "step 0")).confidence
    np.testing.assert_allclose(confidence[-1, :2], 0.5, atol=0.12)


@pytest.mark.parametrize("shape", [{"tags": 300}, {"count": 6000}, {"count": 24}], ids=str)
def test_it_holds_for_wide_long_and_short_batches(rng, shape):
    labels = ["step 0", "drift 0", "drop 1"]
    assert share(taught(rng, labels, **shape), [faulty(rng, label, **shape) for label in labels * 3]) > 0.9


def test_a_long_history_is_thinned_but_keeps_every_fault_and_the_newest(rng, monkeypatch):
    monkeypatch.setattr(training, "Parameters", lambda: Parameters(most_batches=12))
    examples = [faulty(rng, label) for label in ["drift 2"] + ["step 0"] * 30 + ["step 1"] * 3]
    kept = Signature.fit(examples, good(rng), Settings()).batches
    assert len(kept) == 12
    assert {examples[index].batch for index in (0, 1, 30, 31, 32, 33)} <= set(kept)


def test_parts_that_disagree_are_refused(rng):
    with pytest.raises(ValueError, match="disagree"):
        replace(taught(rng), prototypes=taught(rng, each=1).prototypes)
