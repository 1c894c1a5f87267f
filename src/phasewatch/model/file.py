"""The model file: a zip of `model.json` and `.npy` arrays. Nothing in it is ever executed."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from phasewatch.errors import InputError
from phasewatch.files import PathLike, replacing

FORMAT = 1
INDEX = "model.json"
MAX_INDEX_BYTES = 256 << 20
MAX_BYTES = 8 << 30  # unpacked

Stored = TypeVar("Stored")
Choices = Callable[[dict[str, Any]], dict[Any, type]]  # from the index, the class that fills each protocol


def write(model: object, path: PathLike) -> None:
    arrays: dict[str, np.ndarray] = {}
    index = {"format": FORMAT, **_flatten(model, "", arrays)}
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out,
    ):
        out.writestr(INDEX, json.dumps(index, indent=1))
        for name, array in arrays.items():
            with out.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(kind: type[Stored], path: PathLike, content: bytes | None, choices: Choices) -> Stored:
    try:
        with zipfile.ZipFile(path if content is None else io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > MAX_BYTES or archive.getinfo(INDEX).file_size > MAX_INDEX_BYTES:
                raise ValueError("it unpacks to more than any model needs")
            index = json.loads(archive.read(INDEX))
            if index["format"] > FORMAT:
                raise InputError(
                    f"{path}: this model has format {index['format']}, newer than format {FORMAT} "
                    "that this phasewatch reads; upgrade phasewatch"
                )
            return _Builder(archive, choices(index)).build(kind, index, {})
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
    ) as error:
        cause = "it is empty" if not content and Path(path).stat().st_size == 0 else error
        raise InputError(f"{path}: not a phasewatch model, or a damaged one ({cause})") from error


def _flatten(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON, with each array moved to `arrays` and its member's name in its place."""
    if isinstance(value, np.ndarray):
        member = f"{name.lstrip('/')}.npy"
        arrays[member] = value
        return member
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _flatten(item, f"{name}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_flatten(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


class _Builder:
    """Rebuilds values by their annotations, checking types and that axes of one name have one length.

    Compiled kernels trust these shapes. An axis name holds within its dataclass; `tags` holds everywhere.
    """

    def __init__(self, archive: zipfile.ZipFile, classes: dict[Any, type]) -> None:
        self._archive = archive
        self._classes = classes
        self._everywhere: dict[str, int] = {}

    def build(self, hint: Any, value: Any, axes: dict[str, int]) -> Any:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated:
            built = self.build(arguments[0], value, axes)
            self._check_axes(arguments[1].split(), getattr(built, "shape", None) or (len(built),), axes)
            return built
        if origin in (Union, UnionType):
            (other,) = (option for option in arguments if option is not NoneType)
            return None if value is None else self.build(other, value, axes)
        if origin is np.ndarray:
            return self._array(value, np.dtype(get_args(arguments[1])[0]))
        if origin is tuple:
            return tuple(self.build(arguments[0], item, axes) for item in value)
        if origin is dict:
            return {key: self.build(arguments[1], item, axes) for key, item in dict(value).items()}
        if is_dataclass(kind := self._classes.get(hint, hint)) and isinstance(kind, type):
            hints, own = get_type_hints(kind, include_extras=True), dict[str, int]()
            return kind(
                **{each.name: self.build(hints[each.name], value[each.name], own) for each in fields(kind)}
            )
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
