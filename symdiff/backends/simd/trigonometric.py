"""The circular functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from symdiff.backends.simd.polynomials import fitted, mp, pieces
from symdiff.backends.simd.routines import patched, routine, through_libm
from symdiff.backends.simd.target import target
from symdiff.backends.simd.values import DOUBLE, Value, at_least, at_most, flip_sign, fma, intrinsic, select


@fitted(0, 2.52, double=8, single=5)
def _sin_remainder(square: Any) -> Any:
    return (mp.sinc(mp.sqrt(square)) - 1) / square


@fitted(0, 0.63, double=7, single=4)
def _cos_remainder(square: Any) -> Any:
    return (mp.cos(mp.sqrt(square)) - 1) / square


@fitted(0, 0.25, double=9, single=5)
def _sinpi_ratio(square: Any) -> Any:
    return mp.pi * mp.sincpi(mp.sqrt(square))


@fitted(0, 0.1716, double=11, single=5)
def _atan_remainder(square: Any) -> Any:
    t = mp.sqrt(square)
    return (mp.atan(t) / t - 1) / square


def _less_multiple_of_pi(x: Value, multiple: Value) -> Value:
    for piece in pieces(+mp.pi, *[x.format.fraction_bits + 1] * 3):
        x = fma(multiple, -piece, x)
    return x


def _within_one(x: Value) -> Value:
    """Keep rounding from pushing a sine past 1, where sqrt(1 - sin**2) would be NaN."""
    return at_least(at_most(x, 1), -1)


def _signed_sin(r: Value, rounded: Value) -> Value:
    """Return sin(r + nπ) for |r| <= π/2, where the last bit of `rounded` is that of n."""
    square = r * r
    sine = _within_one(r * fma(_sin_remainder(square), square, 1))
    return flip_sign(sine, rounded.bits() << (r.format.size - 1))


def _or_libm(name: str, moderate: Callable[[Value], Value], x: Value) -> Value:
    """Leave to the C library the arguments that three pieces of π cannot reduce: without FMA, all of them."""
    if not target().has_fma:
        return through_libm(name, x)
    is_huge = (abs(x) > x.by_precision(2.0**40, 2.0**16)) & (abs(x) <= x.format.largest)
    return patched(moderate(x), is_huge, lambda: through_libm(name, x))


def _moderate_sin(x: Value) -> Value:
    size = abs(x)
    rounded = fma(size, 1 / math.pi, x.format.rounder)
    return flip_sign(_signed_sin(_less_multiple_of_pi(size, rounded - x.format.rounder), rounded), x.bits())


def _moderate_cos(x: Value) -> Value:
    rounded = fma(abs(x), 1 / math.pi, 0.5) + x.format.rounder
    return _signed_sin(_less_multiple_of_pi(abs(x), rounded - x.format.rounder - 0.5), rounded)


def _moderate_tan(x: Value) -> Value:
    size = abs(x)
    rounded = fma(size, 2 / math.pi, x.format.rounder)
    r = _less_multiple_of_pi(size, (rounded - x.format.rounder) * 0.5)
    square = r * r
    sine, cosine = fma(_sin_remainder(square) * square, r, r), fma(_cos_remainder(square), square, 1)
    is_even = (rounded.bits() & 1).equals(0)
    return flip_sign(select(is_even, sine, -cosine) / select(is_even, cosine, sine), x.bits())


@routine
def sin(x: Value) -> Value:
    return _or_libm("sin", _moderate_sin, x)


@routine
def cos(x: Value) -> Value:
    return _or_libm("cos", _moderate_cos, x)


@routine
def tan(x: Value) -> Value:
    return _or_libm("tan", _moderate_tan, x)


def _small_sinpi(r: Value) -> Value:
    sine = r * _sinpi_ratio(r * r)
    # In float64 the polynomial is within [-1, 1] by itself.
    return sine if r.format is DOUBLE else _within_one(sine)


def _less_even_number(x: Value) -> Value:
    """Reduce x to [-1, 1], exactly."""
    return fma(intrinsic("rint", x * 0.5), -2, x)


@routine
def sinpi(x: Value) -> Value:
    r = _less_even_number(abs(x))
    r = at_least(at_most(r, 1 - r), -1 - r)
    return flip_sign(_small_sinpi(r), x.bits())


@routine
def cospi(x: Value) -> Value:
    return _small_sinpi(0.5 - abs(_less_even_number(x)))


@routine
def atan(x: Value) -> Value:
    # Turn by 0, π/4 or π/2 to within π/8 of zero.
    size = abs(x)
    is_small, is_large = size < math.tan(math.pi / 8), size > math.tan(3 * math.pi / 8)
    t = select(is_small, size, select(is_large, -1, size - 1)) / select(is_small, 1, select(is_large, size, size + 1))
    turn = select(is_small, 0, select(is_large, math.pi / 2, x.constant(math.pi / 4)))
    square = t * t
    return flip_sign(turn + fma(_atan_remainder(square) * square, t, t), x.bits())
