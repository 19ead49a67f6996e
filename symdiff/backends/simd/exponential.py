"""The exponential and its relatives. All start from x = n log 2 + r, with n whole and |r| <= (log 2)/2."""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir

from symdiff.backends.simd.polynomials import fitted, mp, pieces
from symdiff.backends.simd.routines import routine
from symdiff.backends.simd.target import target
from symdiff.backends.simd.values import INT32, Value, at_least, at_most, call, flip_sign, fma, select


@fitted(-0.3467, 0.3468, double=10, single=5)
def _exp_remainder(r: Any) -> Any:
    return (mp.expm1(r) - r) / r**2


@fitted(0, 0.1203, double=5, single=2)
def _coth_remainder(square: Any) -> Any:
    r = mp.sqrt(square)
    return (r * mp.coth(r / 2) - 2) / square


def _remainder(x: Value, n: Value) -> Value:
    # The first piece is short enough for its product with n to be exact.
    high, low = pieces(+mp.ln2, *x.by_precision((40, 53), (15, 24)))
    return fma(n, -low, fma(n, -high, x))


def _reduce(x: Value) -> tuple[Value, Value]:
    """Return n and r for an x whose size is at most a little past that at which exp underflows."""
    n = fma(x, 1 / math.log(2), x.format.rounder) - x.format.rounder
    return n, _remainder(x, n)


def _power_of_two(n: Value) -> Value:
    """Return 2**n, which must be a normal number."""
    return ((n + (n.format.rounder + n.format.bias)).bits() << n.format.fraction_bits).from_bits()


def _scale(x: Value, n: Value) -> Value:
    """Return x * 2**n rounded once, for x near 1 and whole n up to twice the range of exponents."""
    size = x.width * x.format.size
    if not target().has_avx512 or size < 512:
        form = n.format
        both = (n + (form.rounder + 2 * form.bias)).bits()
        half = both >> 1
        return x * (half << form.fraction_bits).from_bits() * ((both - half) << form.fraction_bits).from_bits()
    if size > 512:
        low, high = map(_scale, x.halves(), n.halves())
        return low.pick(range(x.width), high)
    name = f"llvm.x86.avx512.mask.scalef.{x.by_precision('pd', 'ps')}.512"
    every_lane, current_rounding = ir.IntType(x.width)(-1), INT32(4)
    return call(x.builder, name, x.ir.type, x.ir, n.ir, x.ir, every_lane, current_rounding)


def _underflow(x: Value) -> float:
    return x.by_precision(-746.0, -105.0)


def _overflow(x: Value) -> float:
    """Return an argument at which even exp(x)/2 is infinite."""
    return x.by_precision(711.0, 90.0)


def _saturation(x: Value) -> float:
    """Return an argument past which exp(-x) is lost beside 1."""
    return x.by_precision(40.0, 20.0)


def _exp_near_zero(r: Value) -> Value:
    return fma(fma(_exp_remainder(r), r, 1), r, 1)


def _half_angle_cotangent(r: Value) -> Value:
    """Return c = r coth(r/2). Then exp(r) = (c + r)/(c - r), which halves the work where one divides anyway."""
    square = r * r
    return fma(_coth_remainder(square), square, 2)


@routine
def exp(x: Value) -> Value:
    n, r = _reduce(at_least(at_most(x, _overflow(x)), _underflow(x)))
    return _scale(_exp_near_zero(r), n)


def exp_of_sum(high: Value, low: Value) -> Value:
    """Return exp(high + low), where `low` is a rounding error of `high` and may be NaN if that is huge."""
    n, r = _reduce(at_least(at_most(high, _overflow(high)), _underflow(high)))
    return _scale(_exp_near_zero(r + select(abs(high) < -_underflow(high), low, 0)), n)


def exp_of_minus(size: Value) -> Value:
    """Return exp(-size) for size >= 0."""
    n, r = _reduce(at_least(-size, _underflow(size)))
    return _scale(_exp_near_zero(r), n)


def exp_over_sum(x: Value, addend: float, factor: int = 1) -> Value:
    """Return factor * exp(x)/(exp(x) + addend), for x up to the saturation and powers of two `addend` and `factor`."""
    # Scaling both sides of the fraction by 2**64 keeps them normal, so that n can go straight into an exponent.
    x, rounder = at_least(x, _underflow(x)), x.format.rounder + 64
    rounded = fma(x, 1 / math.log(2), rounder)
    r = _remainder(x, rounded - rounder)
    c = _half_angle_cotangent(r)
    top = ((c + r).bits() + (rounded.bits() << x.format.fraction_bits)).from_bits()
    return top * factor / fma(c - r, addend * 2.0**64, top)


def _expm1_and_half_exp(x: Value) -> tuple[Value, Value]:
    """Return expm1(x), right only up to the saturation, and exp(x)/2, right only above minus the saturation."""
    n, r = _reduce(at_least(at_most(x, _overflow(x)), -_saturation(x)))
    small = fma(_exp_remainder(r), r * r, r)
    power = _power_of_two(n)
    return fma(small, power, power - 1), _scale(small + 1, n - 1)


@routine
def expm1(x: Value) -> Value:
    moderate, half = _expm1_and_half_exp(x)
    return select(x.equals(0), x, select(x > _saturation(x), half + half, moderate))


@routine
def sinh(x: Value) -> Value:
    size = abs(x)
    grown, half = _expm1_and_half_exp(size)
    moderate = 0.5 * (grown + grown / (grown + 1))
    return flip_sign(select(size > _saturation(x), half, moderate), x.bits())


@routine
def cosh(x: Value) -> Value:
    n, r = _reduce(at_most(abs(x), _overflow(x)))
    half = _scale(_exp_near_zero(r), n - 1)
    return half + 0.25 / half


@routine
def tanh(x: Value) -> Value:
    size = abs(x)
    n, r = _reduce(at_most(size + size, _saturation(x)))
    c, power = _half_angle_cotangent(r), _power_of_two(n)
    below, above = power - 1, power + 1
    return flip_sign(fma(c, below, r * above) / fma(c, above, r * below), x.bits())


@routine
def sigmoid(x: Value) -> Value:
    return exp_over_sum(at_most(x, _saturation(x)), 1)
