"""A numba type that holds one number for each of several pages, so that they are coded in step.

Operators act on each lane, and a plain number stands for itself in all of them. LLVM turns them
into whatever vector instructions the processor has, and rounds as it would for single numbers.
Integers have 64 bits and wrap. `>>` keeps the sign, and shifts take their count modulo 64.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from trajcode.jit import call_intrinsic

#: Pages are planned for the widest decoder, whatever processor writes them.
MOST_LANES = 32
# The features that kernels are compiled for. Their cache is keyed on these too.
_CPU_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
#: With narrower registers, 32 lanes spend their time moving to memory and back. Any number of
#: lanes decodes any file.
LANES = MOST_LANES if "+avx512f" in _CPU_FEATURES else 16
#: For annotations only.
Lanes = Any

_I32, _I64, _F32, _F64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()


def _vector(element: Any) -> Any:
    return ir.VectorType(element, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any, element: Any) -> None:
        self.scalar, self.vector = scalar, _vector(element)
        super().__init__(f"Lanes({scalar})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


_REALS, _INTEGERS = _LanesType(types.float64, _F64), _LanesType(types.int64, _I64)
_FLAGS = _LanesType(types.boolean, ir.IntType(1))


def _common(*operands: Any) -> _LanesType:
    scalars = [getattr(operand, "scalar", operand) for operand in operands]
    if any(isinstance(scalar, types.Float) for scalar in scalars):
        return _REALS
    return _FLAGS if all(isinstance(scalar, types.Boolean) for scalar in scalars) else _INTEGERS


def _splat(builder: Any, value: Any) -> Any:
    blank = ir.Constant(_vector(value.type), None)
    first = builder.insert_element(blank, value, _I32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(_vector(_I32), None))


def _as(lanes: _LanesType, context: Any, builder: Any, given: Any, value: Any) -> Any:
    if isinstance(given, _LanesType):
        return value if given == lanes else builder.sitofp(value, lanes.vector)
    return _splat(builder, context.cast(builder, value, given, lanes.scalar))


def _define(function: Any, on_integers: str, on_reals: str = "") -> None:
    """Give an operator the meaning of an instruction, or of a comparison such as "<"."""
    compares = not on_integers.rstrip("_").isalpha()

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, _LanesType) or isinstance(right, _LanesType):
            return _FLAGS if compares else _common(left, right)
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _common(*signature.args)
        left, right = (
            _as(lanes, context, builder, *pair)
            for pair in zip(signature.args, arguments, strict=True)
        )
        if compares:
            compare = builder.fcmp_ordered if lanes == _REALS else builder.icmp_signed
            return compare(on_integers, left, right)
        if on_integers in ("shl", "ashr"):
            right = builder.and_(right, _splat(builder, _I64(63)))
        return getattr(builder, on_reals if lanes == _REALS else on_integers)(left, right)

    type_callable(function)(lambda _: typer)
    for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
        lower_builtin(function, *pair)(generate)


for _definition in (
    (operator.add, "add", "fadd"), (operator.sub, "sub", "fsub"), (operator.mul, "mul", "fmul"),
    (operator.truediv, "fdiv", "fdiv"), (operator.lshift, "shl"), (operator.rshift, "ashr"),
    (operator.and_, "and_"), (operator.or_, "or_"), (operator.lt, "<"), (operator.le, "<="),
    (operator.gt, ">"), (operator.ge, ">="), (operator.eq, "=="), (operator.ne, "!="),
):  # fmt: skip
    _define(*_definition)


def _unary(given: _LanesType, result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typer(_: Any, lanes: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return emit(builder, arguments[0])

        return (result(lanes), generate) if lanes == given else None

    return intrinsic(typer)


def _bit_length(builder: Any, value: Any) -> Any:
    zeros = call_intrinsic(builder, f"llvm.ctlz.v{LANES}i64", value.type, value, cgutils.false_bit)
    return builder.sub(_splat(builder, _I64(64)), zeros)


def _widen(builder: Any, bits: Any) -> Any:
    singles = builder.bitcast(builder.trunc(bits, _vector(_I32)), _vector(_F32))
    return builder.fpext(singles, _REALS.vector)


def _narrow(builder: Any, values: Any) -> Any:
    bits = builder.bitcast(builder.fptrunc(values, _vector(_F32)), _vector(_I32))
    return builder.zext(bits, _INTEGERS.vector)


def _any(builder: Any, flags: Any) -> Any:
    return builder.icmp_unsigned(
        "!=", builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(LANES)(0)
    )


bits_of_double = _unary(_REALS, _INTEGERS, lambda b, x: b.bitcast(x, _INTEGERS.vector))
double_of_bits = _unary(_INTEGERS, _REALS, lambda b, x: b.bitcast(x, _REALS.vector))
bits_of_single = _unary(_REALS, _INTEGERS, _narrow)
single_of_bits = _unary(_INTEGERS, _REALS, _widen)
#: These round towards zero, to 32 or 64 bits. The caller keeps the values in range. Without AVX-512
#: the wider one goes lane by lane.
truncate32 = _unary(
    _REALS, _INTEGERS, lambda b, x: b.sext(b.fptosi(x, _vector(_I32)), _INTEGERS.vector)
)
truncate64 = _unary(_REALS, _INTEGERS, lambda b, x: b.fptosi(x, _INTEGERS.vector))
square_root = _unary(
    _REALS, _REALS, lambda b, x: call_intrinsic(b, f"llvm.sqrt.v{LANES}f64", x.type, x)
)
absolute = _unary(
    _REALS, _REALS, lambda b, x: call_intrinsic(b, f"llvm.fabs.v{LANES}f64", x.type, x)
)
bit_length = _unary(_INTEGERS, _INTEGERS, _bit_length)
bit_count = _unary(
    _INTEGERS, _INTEGERS, lambda b, x: call_intrinsic(b, f"llvm.ctpop.v{LANES}i64", x.type, x)
)
any_lane = _unary(_FLAGS, types.boolean, _any)


@intrinsic  # type: ignore[untyped-decorator]
def every_lane(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as(signature.return_type, context, builder, number, arguments[0])

    return _common(number)(number), generate


@intrinsic  # type: ignore[untyped-decorator]
def where(_: Any, flags: Any, this: Any, that: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip((this, that), arguments[1:], strict=True)
        choices = [_as(signature.return_type, context, builder, *pair) for pair in pairs]
        return builder.select(arguments[0], *choices)

    return _common(this, that)(flags, this, that), generate


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> tuple[Any, Any]:
    vector = _vector(context.get_data_type(array.dtype))
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), vector


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, start: Any) -> Any:
    """Consecutive items, from a start that the caller keeps in bounds. Narrow ones are unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, vector = _address(context, builder, array, arguments)
        items = builder.load(address, align=1, typ=vector)
        return items if array.dtype.bitwidth == 64 else builder.zext(items, _INTEGERS.vector)

    return _common(array.dtype)(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address, vector = _address(context, builder, array, arguments)
        items = arguments[2] if array.dtype.bitwidth == 64 else builder.trunc(arguments[2], vector)
        builder.store(items, address, align=1)

    return (
        (types.void(array, types.int64, lanes), generate) if lanes == _common(array.dtype) else None
    )


def _addresses(context: Any, builder: Any, array: Any, arguments: Any, element: Any) -> Any:
    """Where items lie at some byte offsets. One that is out of bounds is moved to the last item."""
    held = context.make_array(array)(context, builder, arguments[0])
    size = builder.mul(held.nitems, _I64(array.dtype.bitwidth // 8))
    last = _splat(builder, builder.sub(size, _I64(element.width // 8)))
    offsets = builder.select(builder.icmp_unsigned("<", arguments[1], last), arguments[1], last)
    start = _splat(builder, builder.ptrtoint(held.data, _I64))
    return builder.inttoptr(builder.add(start, offsets), _vector(element.as_pointer()))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_lanes(_: Any, array: Any, offsets: Any) -> Any:
    """Start bringing the bytes at these offsets into the cache."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        addresses = _addresses(context, builder, array, arguments, ir.IntType(8))
        hints = [_I32(hint) for hint in (0, 3, 1)]  # To read; keep it near; it is data.
        for lane in range(LANES):
            address = builder.extract_element(addresses, _I32(lane))
            call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(array, offsets), generate


def _gather(element: Any) -> Any:
    def typer(_: Any, array: Any, offsets: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            items = call_intrinsic(
                builder,
                f"llvm.masked.gather.v{LANES}{element}.v{LANES}p0",
                _vector(element),
                _addresses(context, builder, array, arguments, element),
                _I32(1),
                _splat(builder, cgutils.true_bit),
                ir.Constant(_vector(element), None),
            )
            return builder.zext(items, _INTEGERS.vector)

        return _INTEGERS(array, offsets), generate

    return intrinsic(typer)


def _scatter(element: Any) -> Any:
    def typer(_: Any, array: Any, offsets: Any, lanes: Any, wanted: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            call_intrinsic(
                builder,
                f"llvm.masked.scatter.v{LANES}{element}.v{LANES}p0",
                ir.VoidType(),
                builder.trunc(arguments[2], _vector(element)),
                _addresses(context, builder, array, arguments, element),
                _I32(1),
                arguments[3],
            )

        return types.void(array, offsets, lanes, wanted), generate

    return intrinsic(typer)


#: These read and write integers at byte offsets, within a contiguous array of at least one item.
gather32, gather64 = _gather(_I32), _gather(_I64)
scatter32, scatter64 = _scatter(_I32), _scatter(_I64)
