"""How hot loops are compiled."""

import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import event

from phasewatch import __version__

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel[Answer](function: Callable[..., Answer]) -> Callable[..., Answer]:
    """Compile on first use and cache on disk. A kernel releases the GIL, so threads run it in parallel.

    The cache only notices changes to a kernel's own file, so keep the kernels that it calls beside it.
    """
    # An upgrade leaves the old cache behind, and numba fails on one that names a class which has gone.
    function.__qualname__ += "_" + __version__.replace(".", "_")
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(**options)(function)


def plain(*bundles: tuple) -> tuple[tuple, ...]:
    """Named tuples as plain ones, to hand to a kernel: numba takes several times as long over the names."""
    return tuple(map(tuple, bundles))


def record(fields: list[tuple[str, str]]) -> np.dtype:
    """A type of array element with named fields, for the state that a kernel keeps."""
    return np.dtype((np.record, np.dtype(fields, align=True)))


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
