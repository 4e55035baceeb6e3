"""Sixteen float32 lanes as one value inside a kernel.

numba vectorises a loop well only when it is long, and ours run over a few dozen factors. These operations
map to LLVM's portable vectors, which become AVX-512, AVX2 or NEON. They take C-contiguous matrices and
check no bounds: widths must be multiples of `LANES`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from endcap.compute import Array

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class _Lanes(types.Type): ...  # type: ignore[misc]


_lanes = _Lanes("Lanes")
extending.register_model(_Lanes)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR))


def padded(matrix: Array) -> Array:
    """A float32 copy, widened with zeros to a whole number of vectors, each of which lies in one cache line."""
    rows, width = len(matrix), matrix.shape[1] + -matrix.shape[1] % LANES
    memory = np.zeros(rows * width + LANES, np.float32)
    start = -memory.ctypes.data // memory.itemsize % LANES
    result = memory[start : start + rows * width].reshape(rows, width)
    result[:, : matrix.shape[1]] = matrix
    return result


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    place = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, matrix, place), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column:column + LANES]`, from float32 or int8."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(matrix.dtype), LANES)
        value = builder.load(_address(context, builder, signature, arguments, stored), align=1)
        return value if matrix.dtype == types.float32 else builder.sitofp(value, _VECTOR)

    if matrix.layout == "C" and matrix.dtype in (types.float32, types.int8):
        return _lanes(matrix, row, column), emit
    return None


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`matrix[row, column:column + LANES] = value`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments, _VECTOR), align=1)

    return types.void(matrix, row, column, _lanes), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start fetching the cache line of `matrix[row, column]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(matrix, row, column), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _lanes(types.float32), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, *arguments)

    return _lanes(_lanes, _lanes, _lanes), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), arguments[0], fastmath=("reassoc",))

    return types.float32(_lanes), emit


@intrinsic
def peak(_: Any, value: Any) -> Any:
    """The largest lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", _FLOAT, arguments[0], fastmath=("nnan",))

    return types.float32(_lanes), emit
