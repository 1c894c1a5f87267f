"""How hot loops are compiled."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import caching, event
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from phasewatch import __version__

_OPTIONS: dict[str, Any] = {
    # Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    # Counting references to arrays doubles the cost of a call, and threads fight over the counts.
    "_nrt": False,
}


def kernel[Answer](function: Callable[..., Answer]) -> Callable[..., Answer]:
    """Compile on first use and cache on disk. A kernel releases the GIL, so threads run it in parallel.

    It cannot allocate, so its caller hands it the arrays for its answers and for scratch. The cache only
    notices changes to a kernel's own file, so keep its subroutines beside it.
    """
    # An upgrade leaves the old cache behind, and numba fails on one that names a class which has gone.
    function.__qualname__ += "_" + __version__.replace(".", "_")
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder can be written
        compiled._cache = _Cache(function)
    return compiled


def subroutine[Answer](function: Callable[..., Answer]) -> Callable[..., Answer]:
    """Compile as a part of the kernels that call it. From Python, it runs as it is written."""
    return register_jitable(**_OPTIONS)(function)


def packed(parameters: Any) -> np.ndarray:
    """A named tuple's or a dataclass's numbers as one record, which a kernel takes far faster."""
    named = parameters._asdict() if hasattr(parameters, "_asdict") else vars(parameters)
    numbers = {name: value for name, value in named.items() if isinstance(value, int | float)}
    return np.array([tuple(numbers.values())], _floats(tuple(numbers)))


@cache
def _floats(names: tuple[str, ...]) -> np.dtype:
    return record([(name, "f8") for name in names])


def plain(*bundles: tuple) -> tuple[tuple, ...]:
    """Named tuples of arrays as plain ones, for a kernel: numba takes several times as long over names."""
    return tuple(map(tuple, bundles))


def record(fields: list[tuple[str, str]]) -> np.dtype:
    """A type of array element with named fields, for the state that a kernel keeps."""
    return np.dtype((np.record, np.dtype(fields, align=True)))


class _Cache(caching.FunctionCache):
    """numba's own first imports its whole compiler and SciPy, which takes a third of a short command."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Notice(event.Listener):
    """Explains the wait, the first time that a kernel is not in the cache."""

    given = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.given and compiling.data["dispatcher"].py_func.__module__.startswith("phasewatch."):
            self.given = True
            print("phasewatch: compiling for this machine; later runs start at once.", file=sys.stderr)

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
