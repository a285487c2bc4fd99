"""Dense layers. A layer is a float32 matrix with a row for each input, and a last one for the bias."""

from typing import Any

import numpy as np

from sidecart.models.compiled import inlined
from sidecart.models.simd.lanes import LANES, spread
from sidecart.models.simd.memory import load, store

_UNBOUNDED = -1e30
# Eight sums at a time are enough to keep the multipliers busy. Tuples of lanes stay in registers.
_SUMS = 8


@inlined
def _step(sums: Any, numbers: np.ndarray, lanes: Any) -> Any:
    a, b, c, d, e, f, g, h = sums
    a, b, c, d = a + numbers[0] * lanes, b + numbers[1] * lanes, c + numbers[2] * lanes, d + numbers[3] * lanes
    e, f, g, h = e + numbers[4] * lanes, f + numbers[5] * lanes, g + numbers[6] * lanes, h + numbers[7] * lanes
    return a, b, c, d, e, f, g, h


@inlined
def dense_rows(inputs: np.ndarray, layer: np.ndarray, outputs: np.ndarray, rows: int, rectify: bool) -> None:
    """Each of the first `rows` rows is an example. The matrices have whole multiples of eight rows."""
    for row in range(0, rows, _SUMS):
        for column in range(0, outputs.shape[1], LANES):
            bias = load(layer, len(layer) - 1, column)
            sums = bias, bias, bias, bias, bias, bias, bias, bias
            for k in range(len(layer) - 1):
                sums = _step(sums, inputs[row:, k], load(layer, k, column))
            for n in range(_SUMS):
                store(outputs, row + n, column, max(sums[n], 0 if rectify else _UNBOUNDED))


@inlined
def dense_columns(inputs: np.ndarray, layer: np.ndarray, outputs: np.ndarray) -> None:
    """Each of sixteen columns is an example. The outputs, a multiple of eight, are rectified."""
    for row in range(0, len(outputs), _SUMS):
        zero = spread(0)
        sums = _step((zero, zero, zero, zero, zero, zero, zero, zero), layer[len(layer) - 1, row:], spread(1))
        for k in range(len(layer) - 1):
            sums = _step(sums, layer[k, row:], load(inputs, k, 0))
        for n in range(_SUMS):
            outputs[row + n] = max(sums[n], 0)
