"""Array types. Annotate stored ones with their axes, as `Annotated[Floats, "phases tags"]`."""

from typing import Any

import numpy as np

# The model file is read by these. They are spelled out, as what `NDArray` is at run time varies with numpy.
Floats = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
Singles = np.ndarray[tuple[Any, ...], np.dtype[np.float32]]
Ints = np.ndarray[tuple[Any, ...], np.dtype[np.int64]]
Flags = np.ndarray[tuple[Any, ...], np.dtype[np.bool_]]
