"""A setting that the chosen methods do not use is refused."""

import pytest
from plants import make_batches

import phasewatch

HISTORY = make_batches(10)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"neighbours": 5}, "neighbours is 5, but it has no effect where detector is 'trajectory'"),
        ({"detector": "mpca", "tracking": "warping"}, "set detector to 'trajectory'"),
        ({"detector": "mpca", "limit": "sample", "false_alarms": 0.01}, "where limit is 'sample'"),
        ({"diagnoser": "unfolded", "scheme": "pca", "kernel": "rbf"}, "set scheme to 'kfda' or 'kpca'"),
    ],
)
@pytest.mark.parametrize("call", ["fit", "evaluate", "learn"])
def test_it_is_named_with_the_choice_that_would_use_it(call, options, named):
    model = [phasewatch.fit(HISTORY)] if call == "learn" else []
    with pytest.raises(phasewatch.InputError, match=named):
        getattr(phasewatch, call)(*model, HISTORY, **options)


def test_learning_may_leave_a_method_and_its_settings_behind():
    model = phasewatch.fit(HISTORY, detector="mpca", components=2)
    assert phasewatch.learn(model, make_batches(2, 1, "N"), detector="trajectory").follower
