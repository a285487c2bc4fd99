"""How the model's kernels are compiled, and the arithmetic that they share."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

# Kernels allocate nothing, so numba's reference counting, which would cost more than they do, is left out.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True}
kernel: Any = njit(cache=True, **_OPTIONS)  # Called from Python.
part: Any = njit(**_OPTIONS, **_INNER)  # Called from kernels only.
inlined: Any = njit(forceinline=True, **_OPTIONS, **_INNER)

_intrinsic: Any = intrinsic  # Callers pass no typing context.

BLOCK_ROWS, BLOCK_COLUMNS = 8, 16
_CACHE_LINE = 64
_MANTISSA = np.float32(1 << 23)


@inlined
def bits(value: float) -> int:
    """Orders positive floats as they order themselves."""
    return np.float32(value).view(np.int32)  # type: ignore[return-value]


@inlined
def rough_log2(value: float) -> float:
    """Exact at powers of two and straight in between, which is all that a feature needs."""
    return np.float32(bits(value)) / _MANTISSA - np.float32(127)  # type: ignore[return-value]


@inlined
def rough_exp2(power: float) -> float:
    """The inverse of `rough_log2`."""
    return np.int32((max(np.float32(power), np.float32(-100)) + np.float32(127)) * _MANTISSA).view(np.float32)  # type: ignore[return-value]


@inlined
def scatter(key: int) -> int:
    """Spreads neighbouring keys over the low bits."""
    return (key * 0x9E3779B1) >> 15


@_intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_intrinsic
def prefetch(_: Any, array: Any, row: Any, first_byte: Any, length: Any) -> Any:
    """Starts fetching part of array[row] from memory. A list waits on memory far longer than it computes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, word = context.make_array(signature.args[0])(context, builder, arguments[0]), ir.IntType(32)
        start = builder.add(builder.mul(arguments[1], builder.extract_value(table.strides, 0)), arguments[2])
        base = builder.gep(builder.bitcast(table.data, cgutils.voidptr_t), [start])
        hint = ir.FunctionType(ir.VoidType(), [base.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        last = builder.sub(arguments[3], start.type(1))
        with cgutils.for_range_slice(builder, last.type(0), last, last.type(_CACHE_LINE)) as (offset, _):
            builder.call(function, [builder.gep(base, [offset]), word(0), word(3), word(1)])
        builder.call(function, [builder.gep(base, [last]), word(0), word(3), word(1)])

    return types.void(array, types.intp, types.intp, types.intp), emit


@_intrinsic
def match_bits(_: Any, keys: Any, first: Any, key: Any) -> Any:
    """Bit n is set if keys[first + n] == key, for n below 8: one comparison, and no branch to mispredict."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        eight = ir.VectorType(ir.IntType(32), 8)
        held = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), eight.as_pointer()), align=4)
        equal = builder.icmp_signed("==", held, _spread(builder, arguments[2], 8))
        return builder.zext(builder.bitcast(equal, ir.IntType(8)), ir.IntType(64))

    return types.int64(keys, types.intp, types.int32), emit


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    index = ir.IntType(32)
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, index(0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(index, lanes), None))


@_intrinsic
def _block(_: Any, inputs: Any, layer: Any, outputs: Any, row: Any, column: Any, floor: Any) -> Any:
    """One block of `dense`, summed in registers, where numba's own vectoriser would keep the sums in memory."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        x, w, y = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(3))
        row, column, floor = arguments[3:]
        lanes = ir.VectorType(ir.FloatType(), BLOCK_COLUMNS)

        def at(array: Any, i: Any, j: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(i, builder.extract_value(array.shape, 1)), j)])

        def span(array: Any, i: Any) -> Any:
            return builder.bitcast(at(array, i, column), lanes.as_pointer())

        depth = builder.extract_value(x.shape, 1)
        rows = [builder.add(row, row.type(n)) for n in range(BLOCK_ROWS)]
        sums = [cgutils.alloca_once_value(builder, builder.load(span(w, depth), align=4)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            weights = builder.load(span(w, loop.index), align=4)
            for i, total in zip(rows, sums, strict=True):
                value = _spread(builder, builder.load(at(x, i, loop.index)), BLOCK_COLUMNS)
                term = builder.fmul(value, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for i, total in zip(rows, sums, strict=True):
            value, least = builder.load(total), _spread(builder, floor, BLOCK_COLUMNS)
            builder.store(builder.select(builder.fcmp_ordered(">", value, least), value, least), span(y, i), align=4)

    return types.void(inputs, layer, outputs, types.intp, types.intp, types.float32), emit


@inlined
def dense(inputs: np.ndarray, layer: np.ndarray, outputs: np.ndarray, rows: int, rectify: bool) -> None:
    """outputs[:rows] = inputs[:rows] @ layer[:-1] + layer[-1], on C-contiguous float32 matrices.

    It works in whole blocks, so the matrices' sizes must be multiples of BLOCK_ROWS and BLOCK_COLUMNS.
    """
    floor = np.float32(0 if rectify else -1e30)
    for row in range(0, rows, BLOCK_ROWS):
        for column in range(0, outputs.shape[1], BLOCK_COLUMNS):
            _block(inputs, layer, outputs, row, column, floor)
