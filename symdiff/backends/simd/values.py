"""LLVM values with Python's operators, so that an algorithm is written once for every width and precision.

No instruction carries a fast-math flag: the optimiser may move arithmetic but cannot change its result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

from symdiff.backends.simd.target import target

BIT, INT32, INT64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
FLOAT32, FLOAT64 = ir.FloatType(), ir.DoubleType()

Operand: TypeAlias = "Value | float"


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    size: int
    fraction_bits: int
    bias: int

    @property
    def sign_bit(self) -> int:
        return 1 << (self.size - 1)

    @property
    def fraction_mask(self) -> int:
        return (1 << self.fraction_bits) - 1

    @property
    def one(self) -> int:
        """The bits of 1.0."""
        return self.bias << self.fraction_bits

    @property
    def largest(self) -> float:
        """The greatest finite number. LLVM turns comparisons with infinity into slow tests of a number's class."""
        return (2 - 2.0**-self.fraction_bits) * 2.0**self.bias

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to an integer, and leaves that integer in the low bits."""
        return 1.5 * 2.0**self.fraction_bits


DOUBLE, SINGLE = Format(64, 52, 1023), Format(32, 23, 127)


def shaped(element: ir.Type, width: int) -> ir.Type:
    return element if width == 1 else ir.VectorType(element, width)


def constant_vector(element: ir.Type, numbers: Sequence[float]) -> ir.Constant:
    # Formatting each distinct number once is many times quicker than llvmlite's vector of constants.
    texts = {number: str(ir.Constant(element, number)) for number in set(numbers)}
    text = "<" + ", ".join(texts[number] for number in numbers) + ">"
    vector = ir.FormattedConstant(ir.VectorType(element, len(numbers)), text)
    vector.constant = text  # The constructor repeats it in every lane.
    return vector


def _lane_order(lanes: Sequence[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = alike(other, self) if reflected else alike(self, other)
        instruction = getattr(self.builder, on_floats if self.is_float else on_integers)
        return self.new(instruction(left.ir, right.ir))

    return method


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = alike(self, other)
        if not self.is_float:
            return self.new(self.builder.icmp_signed(symbol, left.ir, right.ir))
        compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return self.new(compare(symbol, left.ir, right.ir))

    return method


class Value:
    """A scalar or vector of floats, integers or bits. Scalars and Python numbers broadcast."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.ir = value
        is_vector = isinstance(value.type, ir.VectorType)
        self.width: int = value.type.count if is_vector else 1
        self.element: ir.Type = value.type.element if is_vector else value.type
        self.is_float = self.element in (FLOAT64, FLOAT32)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    signed_shift = _arithmetic("", "ashr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Value:
        return self.new(self.builder.fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("A value is known only at run time: use select().")

    @property
    def format(self) -> Format:
        return DOUBLE if self.element in (FLOAT64, INT64) else SINGLE

    @property
    def suffix(self) -> str:
        """The type as the names of LLVM's intrinsics spell it."""
        return ("" if self.width == 1 else f"v{self.width}") + self.element.intrinsic_name

    def by_precision(self, double: Any, single: Any) -> Any:
        return double if self.format is DOUBLE else single

    def new(self, value: ir.Value) -> Value:
        return Value(self.builder, value)

    def constant(self, number: float) -> Value:
        """Return `number` in this value's type and width."""
        number = float(number) if self.is_float else number
        if self.width == 1:
            return self.new(ir.Constant(self.element, number))
        return self.new(constant_vector(self.element, [number] * self.width))

    def broadcast(self, width: int) -> Value:
        if self.width == width:
            return self
        empty = ir.Constant(ir.VectorType(self.element, 1), ir.Undefined)
        single = self.builder.insert_element(empty, self.ir, INT32(0))
        return self.new(self.builder.shuffle_vector(single, empty, _lane_order([0] * width)))

    def counting(self, width: int) -> Value:
        """Return this scalar, and the numbers after it, in successive lanes."""
        return self if width == 1 else self + self.new(constant_vector(self.element, range(width)))

    def pick(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Return the given lanes of this vector followed by `other`."""
        if len(lanes) == 1:
            return self.new(self.builder.extract_element(self.ir, INT32(lanes[0])))
        second = self if other is None else other
        return self.new(self.builder.shuffle_vector(self.ir, second.ir, _lane_order(lanes)))

    def halves(self) -> tuple[Value, Value]:
        return self.pick(range(self.width // 2)), self.pick(range(self.width // 2, self.width))

    def cast(self, instruction: str, element: ir.Type) -> Value:
        return self.new(getattr(self.builder, instruction)(self.ir, shaped(element, self.width)))

    def bits(self) -> Value:
        return self.cast("bitcast", self.by_precision(INT64, INT32))

    def from_bits(self) -> Value:
        return self.cast("bitcast", self.by_precision(FLOAT64, FLOAT32))

    def with_precision(self, element: ir.Type) -> Value:
        if element == self.element:
            return self
        return self.cast("fpext" if element == FLOAT64 else "fptrunc", element)

    def to_float(self) -> Value:
        """Convert a small signed integer to the float of the same size."""
        if self.format is SINGLE or target().has_avx512:
            return self.cast("sitofp", self.by_precision(FLOAT64, FLOAT32))
        # Before AVX-512 no instruction converts a vector of 64-bit integers.
        rounder = self.new(FLOAT64(DOUBLE.rounder))
        return (self + rounder.bits()).from_bits() - rounder


def alike(*operands: Operand) -> list[Value]:
    """Bring operands, of which at least one is a `Value`, to one width."""
    widest = max((operand for operand in operands if isinstance(operand, Value)), key=lambda value: value.width)
    return [x.broadcast(widest.width) if isinstance(x, Value) else widest.constant(x) for x in operands]


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> Value:
    """Call a function that LLVM or the C library defines."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return Value(builder, builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments))


def intrinsic(name: str, *operands: Operand) -> Value:
    values = alike(*operands)
    first = values[0]
    return call(first.builder, f"llvm.{name}.{first.suffix}", first.ir.type, *(value.ir for value in values))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Choose lane by lane. At least one of the choices is a `Value`."""
    yes, no = alike(if_true, if_false)
    width = max(condition.width, yes.width)
    return yes.new(yes.builder.select(*(value.broadcast(width).ir for value in (condition, yes, no))))


def any_lane(mask: Value) -> Value:
    if mask.width == 1:
        return mask
    return mask.new(mask.builder.bitcast(mask.ir, ir.IntType(mask.width))).differs(0)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """Return a*b + c, rounded once where the CPU can."""
    if target().has_fma:
        return intrinsic("fma", a, b, c)
    x, y, z = alike(a, b, c)
    return x * y + z


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def at_most(x: Value, limit: Operand) -> Value:
    """Return the lesser, in one instruction that keeps a NaN in `x`."""
    return select(x > limit, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    """Return the greater, in one instruction that keeps a NaN in `x`."""
    return select(x < limit, limit, x)


def flip_sign(x: Value, bits: Value) -> Value:
    """Negate the lanes of `x` in which the top bit of `bits` is set."""
    return (x.bits() ^ (bits & x.format.sign_bit)).from_bits()


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """Return a*b and its rounding error."""
    product = a * b
    if target().has_fma:
        return product, fma(a, b, -product)
    # Dekker's product, split by masking so that nothing overflows.
    keep = -(1 << (a.format.fraction_bits // 2 + 1))
    a_high, b_high = (a.bits() & keep).from_bits(), (b.bits() & keep).from_bits()
    a_low, b_low = a - a_high, b - b_high
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def exact_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """Return the sum and its rounding error, given that `large` is zero or no less in size than `small`."""
    total = large + small
    return total, (large - total) + small
