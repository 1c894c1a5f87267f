import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plants import make_batches

import phasewatch
from phasewatch import InputError


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "model.pwm"
    phasewatch.fit(make_batches(6)).save(path)
    return path


def rewritten(saved, folder, member, change):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(folder / "changed.pwm", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return folder / "changed.pwm"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_it_is_a_zip_of_json_and_arrays(saved):
    with zipfile.ZipFile(saved) as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "npy"}
        assert json.loads(archive.read("model.json"))["format"] == 1


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"format": 1', b'"format": 2'), "newer.*upgrade"),
        ("model.json", lambda text: text.replace(b'"clock"', b'"guess"'), "damaged"),
        ("model.json", lambda text: b"[]", "damaged"),
        ("detector/slopes.npy", lambda _: npy(np.ones((16, 4))), "disagree on the number of tags"),
        ("detector/slopes.npy", lambda _: npy(np.array([{}])), "does not hold what its header says"),
        (
            "detector/slopes.npy",
            lambda data: data.replace(b"(16, 5), }      ", b"(16, 5000000), }"),
            "header",
        ),
        ("detector/predictor/partners.npy", lambda _: npy(np.full((2, 5, 4), 99)), "damaged"),
    ],
)
def test_a_changed_file_is_refused_with_the_cause(saved, tmp_path, member, change, message):
    with pytest.raises(InputError, match=rf"changed\.pwm: .*{message}"):
        phasewatch.load(rewritten(saved, tmp_path, member, change))


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(saved, where, flip, cut):
    content = bytearray(saved.read_bytes())
    at = int(where * len(content))
    content[at] ^= flip
    try:
        model = phasewatch.load(saved, bytes(content[:at] if cut else content))
    except InputError:
        return
    new = make_batches(1, 1)
    assert model.monitor(new).verdicts.equals(phasewatch.load(saved).monitor(new).verdicts)


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    model, path = phasewatch.load(saved), tmp_path / "model.pwm"
    path.write_text("old")
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(InputError, match="No space left"):
        model.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
