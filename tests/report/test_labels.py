from hypothesis import given
from hypothesis import strategies as st
from long_names import TAGS

from phasewatch.report.labels import short_names

NAMES = st.text("aB1._ é…#", max_size=40) | st.text("ab", max_size=2).map(
    lambda middle: f"{'x' * 30}{middle}{'y' * 30}"
)


@given(st.lists(NAMES, max_size=12), st.integers(10, 30))
def test_labels_fit_and_are_as_distinct_as_the_names(names, longest):
    labels = short_names(names, longest)
    assert len(set(labels)) == len(set(names))
    for name, label in zip(names, labels, strict=True):
        assert label == name if len(name) <= longest else len(label) <= longest


def test_what_tells_names_apart_is_kept():
    for name, label in zip(TAGS, short_names(TAGS, 26), strict=True):
        assert name.split(".")[2][-4:] in label
        assert name.split(".")[4] in label
