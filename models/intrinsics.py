"""The few operations that numba can't express, written in LLVM. Kernels alone may call them.

Nothing here knows the model.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

VECTOR = 16  # float32s in one vector. LLVM splits it where the processor's registers are narrower.
BUCKET = 8  # Keys that `find_in_bucket` compares at once. Stored link tables are laid out by it.
DENSE_ROWS = 4  # Rows that `dense` works on together, so that each weight is loaded once for all of them.
_CACHE_LINE = 64
_INT, _LONG = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), VECTOR)

intrinsic: Any = extending.intrinsic  # Callers pass no typing context, which numba's own annotations miss.


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, count), None))


@intrinsic
def prefetch(_: Any, table: Any, row: Any) -> Any:
    """Starts fetching `table[row]` from memory, so that the waits for many rows overlap. Any row number is safe."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        offset = builder.mul(context.cast(builder, values[1], row, types.intp), builder.extract_value(array.strides, 0))
        start = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
        for line in range(0, context.get_abi_sizeof(context.get_data_type(table.dtype)), _CACHE_LINE):
            address = builder.gep(start, [_LONG(line)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
        return context.get_dummy_value()

    return types.none(table, row), lower


@intrinsic
def find_in_bucket(_: Any, keys: Any, first: Any, key: Any) -> Any:
    """The index of `key` among the BUCKET int32s from `keys[first]` on, or 0. One comparison, and no branch."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = builder.gep(context.make_array(keys)(context, builder, values[0]).data, [values[1]])
        bucket = builder.load(builder.bitcast(start, ir.VectorType(_INT, BUCKET).as_pointer()), align=4)
        equal = builder.icmp_signed("==", bucket, _broadcast(builder, values[2], BUCKET))
        bits = builder.zext(builder.bitcast(equal, ir.IntType(BUCKET)), _LONG)
        index = builder.add(values[1], _call(builder, "llvm.cttz.i64", _LONG, bits, cgutils.false_bit))
        return builder.select(builder.icmp_signed("!=", bits, _LONG(0)), index, _LONG(0))

    return types.intp(keys, types.intp, types.int32), lower


@intrinsic
def dense(_: Any, inputs: Any, weights: Any, outputs: Any, rows: Any, floor: Any) -> Any:
    """outputs[:rows] = max(inputs[:rows] @ weights[:-1] + weights[-1], floor)

    All three are float32 matrices inside records, so their shapes are known when this is compiled. `rows` is rounded
    up to a multiple of DENSE_ROWS, and never passes the end of a matrix.
    """
    return _dense(inputs, weights, outputs, transposed=False)


@intrinsic
def dense_transposed(_: Any, inputs: Any, weights: Any, outputs: Any, rows: Any, floor: Any) -> Any:
    """As `dense`, with `inputs.T` for the inputs."""
    return _dense(inputs, weights, outputs, transposed=True)


def _dense(inputs: Any, weights: Any, outputs: Any, transposed: bool) -> Any:
    (capacity, input_count), (depth, width) = inputs.shape[:: -1 if transposed else 1], weights.shape
    assert (input_count, outputs.shape) == (depth - 1, (capacity, width))
    assert width % VECTOR == capacity % DENSE_ROWS == 0
    columns = range(0, width, VECTOR)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        x, w, y = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip((inputs, weights, outputs), values, strict=False)
        )

        def address(matrix: Any, row: Any, row_width: int, column: Any) -> Any:
            return builder.gep(matrix, [builder.add(builder.mul(row, _LONG(row_width)), column)])

        def vector(matrix: Any, row: Any, column: int) -> Any:
            return builder.bitcast(address(matrix, row, width, _LONG(column)), _FLOATS.as_pointer())

        end = builder.select(builder.icmp_signed("<", values[3], _LONG(capacity)), values[3], _LONG(capacity))
        lowest = _broadcast(builder, values[4], VECTOR)
        with cgutils.for_range_slice(builder, _LONG(0), end, _LONG(DENSE_ROWS)) as (first, _):
            bias = {column: builder.load(vector(w, _LONG(depth - 1), column), align=4) for column in columns}
            sums = [{c: cgutils.alloca_once_value(builder, bias[c]) for c in columns} for _ in range(DENSE_ROWS)]
            row_numbers = [builder.add(first, _LONG(n)) for n in range(DENSE_ROWS)]
            with cgutils.for_range(builder, _LONG(depth - 1)) as loop:
                weight = {column: builder.load(vector(w, loop.index, column), align=4) for column in columns}
                for row, row_sums in zip(row_numbers, sums, strict=True):
                    at = (loop.index, capacity, row) if transposed else (row, input_count, loop.index)
                    value = _broadcast(builder, builder.load(address(x, *at)), VECTOR)
                    for column, total in row_sums.items():
                        terms = value, weight[column], builder.load(total)
                        builder.store(_call(builder, f"llvm.fmuladd.v{VECTOR}f32", _FLOATS, *terms), total)
            for row, row_sums in zip(row_numbers, sums, strict=True):
                for column, total in row_sums.items():
                    result = builder.load(total)
                    result = builder.select(builder.fcmp_ordered(">", result, lowest), result, lowest)
                    builder.store(result, vector(y, row, column), align=4)
        return context.get_dummy_value()

    return types.none(inputs, weights, outputs, types.intp, types.float32), lower


@intrinsic
def last_argument_is_unaliased(_: Any) -> Any:
    """Promises that the caller reaches the record that is its last argument in no other way, as C's `restrict` does.

    Without that promise, LLVM won't vectorise a loop that reads and writes many columns.
    """

    def lower(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.args[-1].add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(), lower


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """As `numba.carray`, which needs reference counting. The caller keeps the memory alive."""
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        size, data = _LONG(context.get_abi_sizeof(element)), builder.inttoptr(values[0], element.as_pointer())
        context.populate_array(array, data=data, shape=[values[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), lower
