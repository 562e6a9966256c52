"""A vector of doubles for kernels, so that code which reads as scalar works on many problems.

`Lanes` values take + - * / with each other and with numbers. They live in rows of arrays made by
`zeros`. A set of lanes is an integer with one bit for each. LLVM maps the vector to whatever
registers the processor has. Values from an array of single precision stay so until they meet double
ones, and a value that is stored takes its array's precision.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from pepbayes.core.arrays import Floats

# The same on every processor, so that any worker can take any task. With AVX2 the walk is a
# sixth slower at 32, and little faster at 8, which would be a single AVX-512 register.
LANES = 16
Lanes: TypeAlias = Any

_WORD = ir.IntType(64)


def zeros(rows: int, dtype: type = np.float64) -> Floats:
    """An array with one `Lanes` a row, aligned to the processor's cache lines."""
    memory: Floats = np.zeros(rows * LANES + 16, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + rows * LANES].reshape(rows, LANES)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, element: Any) -> None:
        super().__init__(name=f"Lanes{LANES}{dtype}")
        self.dtype, self.vector = dtype, ir.VectorType(element, LANES)


_DOUBLES, _SINGLES = (
    _LanesType(types.float64, ir.DoubleType()),
    _LanesType(types.float32, ir.FloatType()),
)
_OF = {kind.dtype: kind for kind in (_DOUBLES, _SINGLES)}
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _common(*kinds: Any) -> _LanesType:
    return _SINGLES if _SINGLES in kinds and _DOUBLES not in kinds else _DOUBLES


def _vector(context: Any, builder: Any, value: Any, kind: Any, wanted: _LanesType) -> Any:
    """A number fills every lane."""
    if kind == wanted:
        return value
    if isinstance(kind, _LanesType):
        return (builder.fpext if wanted == _DOUBLES else builder.fptrunc)(value, wanted.vector)
    number = context.cast(builder, value, kind, wanted.dtype)
    first = builder.insert_element(wanted.vector(None), number, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    wanted, given = _common(*signature.args), zip(values, signature.args, strict=True)
    return [_vector(context, builder, value, kind, wanted) for value, kind in given]


def _row_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # Vectors that spill to an unaligned stack can straddle two pages, which costs the walk a fifth.
    builder.function.attributes.alignstack = 64
    builder.function.attributes.add("nounwind")  # llvmlite omits an alignment that stands alone
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    address = builder.gep(data, [builder.mul(values[1], _WORD(LANES))])
    return builder.bitcast(address, _OF[signature.args[0].dtype].vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """array[row]; of a flat array, the row'th run of `LANES` numbers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, values), align=4)

    return _OF[array.dtype](array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """array[row] = value"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector(context, builder, values[2], value, _OF[array.dtype])
        builder.store(vector, _row_address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, value), generate


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _DOUBLES(number), lambda *arguments: _operands(*arguments)[0]


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """The set of lanes where left < right."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("<", *_operands(context, builder, signature, values))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _WORD)

    return types.int64(left, right), generate


@intrinsic
def only(_: Any, lanes: Any, value: Any) -> Any:
    """The value in a set of lanes, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(LANES))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(flags, values[1], value.vector(None))

    return value(types.int64, value), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """The size of a set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    """The lowest member of a set that is not empty."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    def result(left: Any, right: Any) -> Any:
        applies = isinstance(left, _LanesType) or isinstance(right, _LanesType)
        return _common(left, right) if applies else None

    for each in operators:
        type_callable(each)(lambda _: result)
        for kinds in (
            (_LanesType, _LanesType),
            (_LanesType, types.Number),
            (types.Number, _LanesType),
        ):
            lower_builtin(each, *kinds)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
