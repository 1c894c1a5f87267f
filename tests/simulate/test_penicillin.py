import numpy as np
import pytest

from phasewatch.errors import InputError
from phasewatch.simulate import FAULTS, Fault, draw_faults, penicillin
from phasewatch.simulate.fermentation import INPUT_LEVELS, TAGS, true_values

CHECKED = TAGS[4:]
CHECK_VALUES = {
    30: (10.55, 1.115, 2.031, 0.0006, 99.25, 0.779, 4.98, 298.00, 11.52, 2.91),
    45: (0.21, 1.115, 6.39, 0.018, 98.91, 1.404, 5.06, 298.01, 37.4, 17.1),
    100: (0.076, 1.116, 9.32, 0.499, 99.86, 1.829, 5.00, 298.00, 54.9, 30.2),
    200: (0.026, 1.112, 11.79, 1.039, 101.54, 2.192, 5.00, 298.00, 69.8, 43.9),
    400: (0.0029, 1.111, 12.44, 1.409, 104.78, 2.307, 5.00, 298.00, 73.9, 48.0),
}
TOLERANCES = {
    "substrate": {"rel": 0.1},
    "oxygen": {"abs": 0.002},
    "penicillin": {"abs": 0.003, "rel": 0.02},
    "volume": {"abs": 0.1},
    "pH": {"abs": 0.02},
    "temperature": {"abs": 0.02},
}


def nominal(fault=None):
    start = np.array([15, 1.16, 0.1, 100, 0.5, 5, 298])
    return dict(zip(TAGS, true_values(start, np.tile(INPUT_LEVELS, (401, 1)), fault).T, strict=True))


@pytest.mark.parametrize("hour", CHECK_VALUES)
def test_the_nominal_batch_meets_the_check_values(hour):
    batch = nominal()
    for tag, expected in zip(CHECKED, CHECK_VALUES[hour], strict=True):
        assert batch[tag][hour - 1] == pytest.approx(expected, **TOLERANCES.get(tag, {"rel": 0.02})), tag


def test_the_feed_starts_when_the_first_charge_is_spent():
    batch = nominal()
    assert np.flatnonzero(batch["feed_rate"])[0] + 1 == 45
    assert batch["oxygen"].min() == pytest.approx(1.066, abs=0.002)


@pytest.mark.parametrize(
    ("fault", "tag", "expected", "tolerance"),
    [
        (Fault("feed_step", 60, -0.3), "penicillin", (0.65, 0.96, 1.01), 0.02),
        (Fault("ph_control", 10, 1), "penicillin", (0.27, 0.67, 1.41), 0.02),
        (Fault("temperature_control", 100, 0.3), "temperature", (298, 302.2, 303.8), 0.2),
        (Fault("aeration_ramp", 100, -0.5), "aeration", (8.6, 4.3, 0), 1e-9),
        (Fault("agitator_step", 150, -0.1), "agitator_power", (30, 27, 27), 1e-9),
    ],
)
def test_faults_have_their_known_effect(fault, tag, expected, tolerance):
    assert nominal(fault)[tag][[99, 199, 399]] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_batch_equals_its_twin_until_the_onset(name):
    faulty = penicillin(0, draw_faults([name], onset=120.5), seed=3)
    (batch,), (twin,) = faulty.batches, penicillin(1, seed=3).batches
    before = batch.time < faulty.labels[batch.id].onset
    assert before.sum() == 120
    assert np.array_equal(batch.values[before], twin.values[before])
    assert not np.allclose(batch.values[~before], twin.values[~before])


@pytest.mark.parametrize("name", FAULTS)
def test_the_largest_faults_leave_finite_readings(name):
    sizes = (0, 1) if name.endswith("control") else (-1, 1)
    for batch in penicillin(0, [Fault(name, onset, size) for size in sizes for onset in (0, 50)]).batches:
        assert np.isfinite(batch.values).all()


def test_random_batches_stay_in_the_known_ranges():
    simulation = penicillin(30)
    first_fed = [phases.argmax() + 1 for phases in simulation.phases.values()]
    values = np.array([batch.values for batch in simulation.batches])
    assert 43 <= min(first_fed) < max(first_fed) <= 49
    assert values[:, -5:, TAGS.index("penicillin")].mean(axis=1) == pytest.approx(1.375, abs=0.075)
    assert values[:, :, TAGS.index("agitator_power")].std() == pytest.approx(0.255, rel=0.1)


def test_seeds_repeat_and_differ():
    first, again, other = (penicillin(1, seed=seed).batches.items[0] for seed in (1, 1, 2))
    assert np.array_equal(first.values, again.values)
    assert first.id != other.id
    assert not np.array_equal(first.values, other.values)


def test_small_faults_vary_in_size_and_onset():
    faults = draw_faults(["feed_step"], 50, small=True)
    assert all(-0.06 <= fault.size <= -0.02 and 60 <= fault.onset <= 250 for fault in faults)
    assert len({fault.onset for fault in faults}) > 40
    assert draw_faults(["feed_step"]) == [Fault("feed_step", 100, -0.15)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: draw_faults(["leak"]), "no fault 'leak'"),
        (lambda: Fault("feed_step", float("nan"), 0.1), "onset"),
        (lambda: Fault("ph_control", 10, -0.5), "size"),
        (lambda: penicillin(-1), "good is -1"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
