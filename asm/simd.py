"""Short float32 vectors for kernels, where the compiler would not keep sums in registers by itself.

LLVM maps them to whatever the processor has. Loads and stores take an offset in elements from the
start of a C-ordered array, and check no bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_operation: Any = intrinsic  # untyped, since callers leave out each definition's first argument


class SimdVectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(SimdVectorType)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def _get_address(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    element = context.get_data_type(signature.args[0].dtype)
    return builder.bitcast(builder.gep(data, [args[1]]), ir.VectorType(element, lanes).as_pointer())


def _call_intrinsic(builder: Any, name: str, *vectors: Any) -> Any:
    llvm_type = vectors[0].type
    signature = ir.FunctionType(llvm_type, [llvm_type] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{llvm_type.count}f32")
    return builder.call(function, vectors)


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    empty, lane = ir.Constant(ir.VectorType(value.type, lanes), None), ir.IntType(32)
    first = builder.insert_element(empty, value, lane(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(lane, lanes), None))


def _apply_relu(builder: Any, vector: Any) -> Any:
    zero = ir.Constant(vector.type, None)
    return builder.select(builder.fcmp_ordered(">", vector, zero), vector, zero)


def _make_load(lanes: int) -> Any:
    def load(typing: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_get_address(context, builder, signature, args, lanes), align=1)

        return SimdVectorType(lanes)(array, types.intp), emit

    return _operation(load)


def _make_broadcast(lanes: int) -> Any:
    def fill(typing: Any, value: Any) -> Any:
        return SimdVectorType(lanes)(types.float32), lambda context, builder, _, args: _splat(
            builder, args[0], lanes
        )

    return _operation(fill)


load8, load16 = _make_load(8), _make_load(16)
broadcast8, broadcast16 = _make_broadcast(8), _make_broadcast(16)


@_operation
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_address(context, builder, signature, args, vector.lanes), align=1)

    return types.void(array, types.intp, vector), emit


@_operation
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line ahead of its use. An offset outside the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, int32 = _get_address(context, builder, signature, args, 1), ir.IntType(32)
        llvm_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, llvm_type, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), int32(0), int32(3), int32(1)])

    return types.void(array, types.intp), emit


@_operation
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    return left(left, left, left), lambda context, builder, signature, args: _call_intrinsic(
        builder, "fmuladd", *args
    )


@_operation
def relu(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, args: _apply_relu(builder, *args)


@_operation
def reduce_sum(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_element(args[0], ir.IntType(32)(lane)) for lane in range(vector.lanes)]
        while len(values) > 1:
            values = [builder.fadd(*pair) for pair in zip(values[::2], values[1::2], strict=True)]
        return values[0]

    return types.float32(vector), emit


@_operation
def vector_sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, args: _call_intrinsic(builder, "sqrt", *args)


@_operation
def vector_abs(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, args: _call_intrinsic(builder, "fabs", *args)


@_operation
def gather_bytes(typing: Any, words: Any, indices: Any, offset: Any) -> Any:
    """The uint32 `words` at sixteen `indices`, as four vectors: one for each byte, the lowest first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, index = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 1))
        int32, index = ir.VectorType(ir.IntType(32), 16), builder.gep(index, [args[2]])
        gathered = ir.Constant(int32, None)
        for lane in map(ir.IntType(32), range(16)):
            position = builder.zext(builder.load(builder.gep(index, [lane])), ir.IntType(64))
            gathered = builder.insert_element(gathered, builder.load(builder.gep(table, [position])), lane)
        shifted = (builder.lshr(gathered, ir.Constant(int32, [shift] * 16)) for shift in (0, 8, 16, 24))
        masked = (builder.and_(values, ir.Constant(int32, [255] * 16)) for values in shifted)
        floats = [builder.sitofp(values, ir.VectorType(ir.FloatType(), 16)) for values in masked]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(SimdVectorType(16), 4)(words, indices, types.intp), emit


def _multiply_pairs(builder: Any, block: Any, pair: Any) -> Any:
    """Dot products of the 16 integer pairs in `block` with the two int16 in `pair`: pmaddwd on x86."""
    int32 = ir.IntType(32)
    factors = builder.bitcast(_splat(builder, pair, 16), ir.VectorType(ir.IntType(16), 32))
    products = builder.mul(*(builder.sext(operand, ir.VectorType(int32, 32)) for operand in (block, factors)))
    halves = (ir.Constant(ir.VectorType(int32, 16), [*range(k, 32, 2)]) for k in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))


@_operation
def accumulate_pairs(
    typing: Any, sums: Any, weights: Any, weight_offset: Any, values: Any, value_offset: Any
) -> Any:
    """`sums` plus the products of (16, 2) int16 `weights` with two int16 `values`.

    The lanes of `sums` hold the bits of int32 values. Start from zeros, and end with `convert_sums`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block, pair = (
            builder.load(
                _get_address(context, builder, signature.replace(args=signature.args[k:]), args[k:], lanes),
                align=1,
            )
            for k, lanes in ((1, 32), (3, 2))
        )
        products = _multiply_pairs(builder, block, builder.bitcast(pair, ir.IntType(32)))
        return builder.bitcast(builder.add(builder.bitcast(args[0], products.type), products), args[0].type)

    return sums(sums, weights, types.intp, values, types.intp), emit


@_operation
def convert_sums(typing: Any, sums: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(builder.bitcast(args[0], ir.VectorType(ir.IntType(32), 16)), args[0].type)

    return sums(sums), emit


@_operation
def store_int16(typing: Any, array: Any, offset: Any, vector: Any, low: Any) -> Any:
    """Store a vector truncated to integers, and clamped between `low` and the largest int16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, lower, upper = (
            args[2],
            _splat(builder, args[3], 16),
            ir.Constant(args[2].type, [32767.0] * 16),
        )
        values = builder.select(builder.fcmp_ordered(">", values, lower), values, lower)
        values = builder.select(builder.fcmp_ordered("<", values, upper), values, upper)
        integers = builder.fptosi(values, ir.VectorType(ir.IntType(16), 16))
        builder.store(integers, _get_address(context, builder, signature, args, 16), align=1)

    return types.void(array, types.intp, vector, types.float32), emit


@_operation
def weighted_sums(typing: Any, weights: Any, at: Any, values: Any, first: Any, pairs: Any) -> Any:
    """Sixteen exact sums over `pairs` of int16 `values`, whose int8 `weights` lie as (pairs, 16, 2)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte, int32 = ir.IntType(8), ir.IntType(32)
        table, row = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2))
        table = builder.bitcast(builder.gep(table, [args[1]]), ir.VectorType(byte, 32).as_pointer())
        row = builder.bitcast(builder.gep(row, [args[3]]), int32.as_pointer())
        sums = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(int32, 16), None))
        with cgutils.for_range(builder, args[4]) as loop:
            pair = builder.load(builder.gep(row, [loop.index]), align=1)
            block = builder.load(builder.gep(table, [loop.index]), align=1)
            builder.store(builder.add(builder.load(sums), _multiply_pairs(builder, block, pair)), sums)
        return builder.sitofp(builder.load(sums), ir.VectorType(ir.FloatType(), 16))

    return SimdVectorType(16)(weights, types.intp, values, types.intp, types.intp), emit


def _define_operator(symbol: Any, instruction: str) -> None:
    @_operation
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, _, args: getattr(builder, instruction)(*args)

    @overload(symbol, strict=False)
    def on_vectors(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, SimdVectorType) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
