import pickle

import pytest

import phasewatch
from phasewatch.errors import InputError, Option


def refusal(tmp_path, text, **options):
    (path := tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError) as caught:
        phasewatch.read(path, **options)
    return caught.value


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,flow\n01/02/2024 23:00,1\n02/02/2024 01:00,2\n03/02/2024 01:00,2\n", ("day_first",)),
        ('time,flow\n1,"1,234"\n2,"2,345"\n3,"3,456"\n', ("decimal",)),
        ("time,flow\n00:00,1\n00:30,2\n01:00,3\n", ("time_unit",)),
        ("--sheet,flow\n5,1\n3,7\n4,3\n", ("time",)),  # a column's name is no option
        ("", ()),
    ],
)
def test_a_refusal_names_the_options_that_would_settle_it(tmp_path, text, options):
    assert refusal(tmp_path, text).options == options


def test_options_survive_wrapping_and_pickling():
    error = InputError(t"say {Option('time', "Op's time")} or {Option('day_first', False)}, not {0.5:.0%}")
    back = pickle.loads(pickle.dumps(InputError(t"{'a.csv'!r}: {error}")))
    assert str(back) == """'a.csv': say --time-column 'Op'"'"'s time' or --month-first, not 50%"""
    assert back.options == ("time", "day_first")
    assert back.worded(lambda each: f"<{each.value}>") == "'a.csv': say <Op's time> or <False>, not 50%"
