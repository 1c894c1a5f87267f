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
from phasewatch.model import file


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "model.pwm"
    phasewatch.fit(make_batches(6)).save(path)
    return path


def rewritten(saved, folder, member, change, signed=True):
    """With `signed`, the digest is made anew, as by a program that writes model files of its own."""
    with zipfile.ZipFile(saved) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members[member] = change(members[member])
    if signed and isinstance(index := json.loads(members.pop("model.json")), dict):
        del index["digest"]
        index["digest"] = file._digest(index, iter(sorted(members.items())))
    with zipfile.ZipFile(folder / "changed.pwm", "w") as new:
        for name, content in (members | ({"model.json": json.dumps(index)} if signed else {})).items():
            new.writestr(name, content)
    return folder / "changed.pwm"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_it_is_a_zip_of_json_and_arrays(saved):
    with zipfile.ZipFile(saved) as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "npy"}
        assert json.loads(archive.read("model.json"))["format"] == 2


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"format": 2', b'"format": 3'), "newer.*upgrade"),
        ("model.json", lambda text: text.replace(b'"clock"', b'"guess"'), "damaged"),
        ("model.json", lambda text: b"[]", "damaged"),
        ("memory/centre.npy", lambda _: npy(np.ones(4)), "disagree on the number of tags"),
        ("memory/centre.npy", lambda _: npy(np.array([{}])), "does not hold what its header says"),
        ("memory/centre.npy", lambda data: data.replace(b"(5,), }      ", b"(5000000,), }"), "header"),
        ("detector/regressions/partners.npy", lambda _: npy(np.full((4, 5), 99)), "damaged"),
        *(
            ("calibration/limit.npy", lambda _, limit=limit: npy(np.full(12, limit)), "not a positive number")
            for limit in (0.0, -1.0, np.nan, np.inf)
        ),
    ],
)
def test_a_changed_file_is_refused_with_the_cause(saved, tmp_path, member, change, message):
    with pytest.raises(InputError, match=rf"changed\.pwm: .*{message}"):
        phasewatch.load(rewritten(saved, tmp_path, member, change))


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("model.json", lambda text: text.replace(b'"knee": 4.0', b'"knee": 5.0')),
        ("detector/thresholds.npy", lambda data: npy(10 * np.load(io.BytesIO(data)))),
    ],
)
def test_a_model_that_no_longer_matches_its_digest_is_refused(saved, tmp_path, member, change):
    with pytest.raises(InputError, match="no longer matches its digest"):
        phasewatch.load(rewritten(saved, tmp_path, member, change, signed=False))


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
