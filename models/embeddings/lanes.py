"""Arithmetic on rows of float32 matrices, sixteen columns an instruction, for use inside numba kernels.

Embedding rows are too short for numba's own vectoriser, which spends them on alias checks and scalar remainders.
These emit one masked loop instead. Nothing is bounds-checked, and both matrices must be equally wide.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

# A Python float in a kernel would widen the arithmetic around it to float64.
single: Callable[[float], Any] = np.float32
ZERO, HALF, ONE, TWO = map(single, (0, 0.5, 1, 2))
inlined = njit(fastmath=True, error_model="numpy", forceinline=True)

_intrinsic: Callable[[Any], Any] = intrinsic  # Callers don't pass the first argument, which numba's types miss.
_WIDTH = 16
_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_LANES = ir.VectorType(_FLOAT, _WIDTH)
_ZEROS = ir.Constant(_LANES, None)
_MATRIX = types.Array(types.float32, 2, "C")
_FAST = ("reassoc", "contract")


class _Rows:
    """Emits code that walks the rows `left[i]` and `right[j]` together."""

    def __init__(self, context: Any, builder: Any, arguments: Any) -> None:
        self.builder = builder
        self.starts = []
        for matrix, row in (arguments[:2], arguments[2:4]):
            array = context.make_array(_MATRIX)(context, builder, matrix)
            self.columns = builder.extract_value(array.shape, 1)
            self.starts.append(builder.gep(array.data, [builder.mul(row, self.columns)]))

    def call(self, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments, **options)

    def spread(self, value: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(value.type, _WIDTH), None)
        lanes = self.builder.insert_element(lanes, value, _INT(0))
        return self.builder.shuffle_vector(lanes, lanes, ir.Constant(ir.VectorType(_INT, _WIDTH), None))

    @contextmanager
    def loop(self) -> Iterator[list[Any]]:
        """Yields the next lanes of each row, with zeros past the end."""
        builder, index = self.builder, self.columns.type
        with cgutils.for_range_slice(builder, index(0), self.columns, index(_WIDTH)) as (column, _):
            left = self.spread(builder.trunc(builder.sub(self.columns, column), _INT))
            self.mask = builder.icmp_signed("<", ir.Constant(left.type, list(range(_WIDTH))), left)
            self.places = [builder.bitcast(builder.gep(start, [column]), _LANES.as_pointer()) for start in self.starts]
            yield [
                self.call("llvm.masked.load.v16f32.p0", _LANES, at, _INT(4), self.mask, _ZEROS) for at in self.places
            ]

    def store_left(self, lanes: Any) -> None:
        self.call("llvm.masked.store.v16f32.p0", ir.VoidType(), lanes, self.places[0], _INT(4), self.mask)


def _sum_of_products(of_differences: bool) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = _Rows(context, builder, arguments)
        total = cgutils.alloca_once_value(builder, _ZEROS)
        with rows.loop() as (x, y):
            if of_differences:
                x = y = builder.fsub(x, y)
            builder.store(builder.fadd(builder.load(total), builder.fmul(x, y, flags=_FAST), flags=_FAST), total)
        return rows.call("llvm.vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(-0.0), builder.load(total), fastmath=_FAST)

    return types.float32(_MATRIX, types.intp, _MATRIX, types.intp), emit


@_intrinsic
def dot(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """left[i] . right[j]"""
    return _sum_of_products(of_differences=False)


@_intrinsic
def squared_gap(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """|left[i] - right[j]|^2"""
    return _sum_of_products(of_differences=True)


@_intrinsic
def mix(_: Any, left: Any, i: Any, right: Any, j: Any, keep: Any, take: Any) -> Any:
    """left[i] = keep * left[i] + take * right[j]"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        rows = _Rows(context, builder, arguments)
        keep, take = map(rows.spread, arguments[4:])
        with rows.loop() as (x, y):
            kept, taken = builder.fmul(keep, x, flags=_FAST), builder.fmul(take, y, flags=_FAST)
            rows.store_left(builder.fadd(kept, taken, flags=_FAST))

    return types.void(_MATRIX, types.intp, _MATRIX, types.intp, types.float32, types.float32), emit
