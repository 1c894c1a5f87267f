"""The model file: a zip of `model.json` and `.npy` arrays. Nothing in it is ever executed."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import IO, Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from phasewatch.errors import InputError
from phasewatch.files import PathLike, replacing

FORMAT = 2
INDEX = "model.json"
MAX_INDEX_BYTES = 256 << 20
MAX_BYTES = 8 << 30  # unpacked

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
)


def write(value: object, path: PathLike) -> None:
    with replacing(path) as scratch:
        pack(value, scratch)


def pack(value: object, target: Path | IO[bytes]) -> None:
    arrays: dict[str, np.ndarray] = {}
    index = {"format": FORMAT, **_flatten(value, "", arrays)}
    members = {}
    for name, array in arrays.items():
        np.save(content := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
        members[name] = content.getvalue()
    index["digest"] = _digest(index, iter(sorted(members.items())))
    with zipfile.ZipFile(target, "w") as out:
        for name, data in {INDEX: json.dumps(index, indent=1).encode(), **members}.items():
            # With no date, so that the same value always gives the same bytes.
            out.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)


@contextmanager
def opened(path: PathLike, content: bytes | None, kind: str) -> Iterator[Stored]:
    """The file at `path`, or else `content` under that name. Damage found in the block is bad input."""
    try:
        with zipfile.ZipFile(path if content is None else io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_BYTES or archive.getinfo(INDEX).file_size > MAX_INDEX_BYTES:
                raise ValueError(f"it unpacks to more than any {kind} needs")
            index = json.loads(archive.read(INDEX))
            if index["format"] > FORMAT:
                raise InputError(
                    f"{path}: this {kind} has format {index['format']}, newer than format {FORMAT} "
                    "that this phasewatch reads; upgrade phasewatch"
                )
            if index["format"] > 1 or "digest" in index:
                members = ((name, archive.read(name)) for name in sorted(archive.namelist()) if name != INDEX)
                if index.pop("digest") != _digest(index, members):
                    raise ValueError("its content no longer matches its digest")
            yield Stored(archive, index)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except _DAMAGE as error:
        empty = content == b"" or (content is None and Path(path).stat().st_size == 0)
        cause = "it is empty" if empty else error
        raise InputError(f"{path}: not a phasewatch {kind}, or a damaged one ({cause})") from error


def _digest(index: dict[str, Any], members: Iterator[tuple[str, bytes]]) -> str:
    summed = hashlib.sha256(json.dumps(index, sort_keys=True).encode())
    for name, data in members:
        summed.update(f"{name} {len(data)}".encode())
        summed.update(data)
    return summed.hexdigest()


def _flatten(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with each array moved to `arrays` and its member's name in its place."""
    if isinstance(value, np.ndarray):
        member = f"{name.lstrip('/')}.npy"
        arrays[member] = value
        return member
    if is_dataclass(value) or hasattr(value, "_fields"):
        value = {field: getattr(value, field) for field in _fields(value.__class__)}
    if isinstance(value, dict):
        return {key: _flatten(item, f"{name}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_flatten(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


@cache
def _fields(kind: type) -> dict[str, Any]:
    """The annotations of a dataclass or a named tuple."""
    hints = get_type_hints(kind, include_extras=True)
    return {
        name: hints[name] for name in getattr(kind, "_fields", None) or (each.name for each in fields(kind))
    }


class Stored:
    """Rebuilds values by their annotations, checking types and that axes of one name have one length.

    Compiled kernels trust these shapes. An axis name holds within a dataclass and the named tuples in it;
    `tags` holds everywhere.
    """

    def __init__(self, archive: zipfile.ZipFile, index: dict[str, Any]) -> None:
        self.index = index
        self.classes: dict[Any, type] = {}  # that fill each protocol
        self._archive = archive
        self._everywhere: dict[str, int] = {}

    def build(self, hint: Any, value: Any, axes: dict[str, int] | None = None) -> Any:
        origin, arguments, axes = get_origin(hint), get_args(hint), {} if axes is None else axes
        if hint is Any:
            return value
        if origin is Annotated:
            built = self.build(arguments[0], value, axes)
            self._check_axes(arguments[1].split(), getattr(built, "shape", None) or (len(built),), axes)
            return built
        if origin in (Union, UnionType):
            (other,) = (option for option in arguments if option is not NoneType)
            return None if value is None else self.build(other, value, axes)
        if origin is np.ndarray:
            return (
                value
                if isinstance(value, np.ndarray)
                else self._array(value, np.dtype(get_args(arguments[1])[0]))
            )
        if origin is tuple:
            return tuple(self.build(arguments[0], item, axes) for item in value)
        if origin is dict:
            return {key: self.build(arguments[1], item, axes) for key, item in dict(value).items()}
        if is_dataclass(kind := self.classes.get(hint, hint)) or hasattr(kind, "_fields"):
            own = {} if is_dataclass(kind) else axes
            return kind(**{name: self.build(each, value[name], own) for name, each in _fields(kind).items()})
        if (
            value in arguments
            if origin is Literal
            else isinstance(value, (int, float) if hint is float else hint)
        ):
            return float(value) if hint is float else value
        raise ValueError(f"{value!r} stands where {hint} belongs")

    def _check_axes(self, names: list[str], shape: tuple[int, ...], axes: dict[str, int]) -> None:
        for name, length in zip(names, shape, strict=True):
            known = self._everywhere if name == "tags" else axes
            if length != (int(name) if name.isdigit() else known.setdefault(name, length)):
                raise ValueError(f"its arrays disagree on the number of {name}")

    def _array(self, name: str, dtype: np.dtype) -> np.ndarray:
        with self._archive.open(name) as member:
            np.lib.format.read_magic(member)
            shape, _, stored = np.lib.format.read_array_header_1_0(member)
            size = self._archive.getinfo(name).file_size - member.tell()
            if stored != dtype or math.prod(shape) * dtype.itemsize != size:
                raise ValueError(f"{name} does not hold what its header says")
            member.seek(0)
            return np.ascontiguousarray(np.lib.format.read_array(member, allow_pickle=False))
