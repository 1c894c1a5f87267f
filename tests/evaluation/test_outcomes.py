import pytest
from traces import made_trace

from phasewatch.data.labels import Label
from phasewatch.evaluation.figures import fault_figures
from phasewatch.evaluation.outcomes import outcome


@pytest.mark.parametrize(
    ("alarm", "onset", "early", "caught", "delay"),
    [
        ([0, 0, 0, 0, 1, 1], 2.5, False, True, 1.5),
        ([0, 0, 1, 1, 1, 1], 2, False, True, 0),
        ([0, 0, 0, 0, 0, 0], 2, False, False, 3),
        ([1, 0, 0, 0, 0, 0], 2, True, False, 3),
        ([0, 1, 1, 1, 1, 1], 2, True, False, 3),
        ([1, 0, 0, 1, 1, 1], 2, True, True, 1),
        ([1, 1, 0, 0, 0, 0], None, False, True, 0),
    ],
)
def test_only_an_alarm_that_rises_from_the_onset_on_is_a_catch(alarm, onset, early, caught, delay):
    found = outcome(made_trace(alarm), Label("leak", onset))
    assert (found.early, found.caught, found.delay) == (early, caught, delay)


def test_naming_is_judged_on_alarmed_samples_from_the_onset_on():
    found = outcome(made_trace([1, 0, 1, 1, 1, 1, 0], named=[0, 0, 1, 0, 0, 0, 1]), Label("leak", 2))
    assert (found.taught, found.named, found.accuracy) == (True, "leak", 0.75)


def test_a_fault_never_taught_is_right_as_unknown_and_kept_out_of_the_accuracy():
    trace = made_trace([1, 1, 1, 1], named=[0, 2, 2, 2])
    figures = fault_figures([outcome(trace, Label("leak")), outcome(trace, Label("fire"))])
    assert (figures["diagnosed"], figures["accuracy"], figures["final_accuracy"]) == (1, 0.25, 0)
    assert (figures["untaught"], figures["called_unknown"]) == (1, 0.75)
