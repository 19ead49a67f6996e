"""The error and polygamma functions, right far into their tails. They work in float64 whatever they are given."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from symdiff.backends.simd.exponential import exp_of_sum
from symdiff.backends.simd.logarithmic import log, log1p
from symdiff.backends.simd.polynomials import fitted, horner, mp
from symdiff.backends.simd.routines import patched, routine
from symdiff.backends.simd.trigonometric import cospi, sinpi
from symdiff.backends.simd.values import FLOAT64, Value, at_most, exact_product, flip_sign, fma, select

_PIVOT = 3.75
_SHIFT = 10
"""From here on, seven terms of the asymptotic series give digamma and trigamma in full."""
_BERNOULLI = {14: 7 / 6, 12: -691 / 2730, 10: 5 / 66, 8: -1 / 30, 6: 1 / 42, 4: -1 / 30, 2: 1 / 6}


def _in_float64(body: Callable[[Value], Value]) -> Callable[[Value], Value]:
    shared = routine(body)
    return wraps(body)(lambda x: shared(x.with_precision(FLOAT64)).with_precision(x.element))


@fitted(-1, 1, double=25, single=25)
def _flattened_erfcx(t: Any) -> Any:
    """The change of variable of Shepherd and Laframboise, Math. Comp. 36 (1981), which covers all x >= 0."""
    x = _PIVOT * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


@fitted(0, 1, double=12, single=12)
def _erf_remainder(square: Any) -> Any:
    return mp.erf(mp.sqrt(square)) / mp.sqrt(square) - 1


@routine
def _positive_erfcx(x: Value) -> Value:
    bounded = at_most(x, 1e300)
    return fma(_flattened_erfcx((bounded - _PIVOT) / (bounded + _PIVOT)), 0.5, 0.5) / (x + 0.5)


def _positive_erfc(x: Value) -> Value:
    square, error = exact_product(x, x)
    return exp_of_sum(-square, -error) * _positive_erfcx(x)


def _small_erf(x: Value) -> Value:
    return fma(_erf_remainder(x * x), x, x)


@_in_float64
def erf(x: Value) -> Value:
    size = abs(x)
    return flip_sign(select(size < 1, _small_erf(size), 1 - _positive_erfc(size)), x.bits())


@_in_float64
def erfc(x: Value) -> Value:
    tail = _positive_erfc(abs(x))
    return select(abs(x) < 0.5, 1 - _small_erf(x), select(x < 0, 2 - tail, tail))


@_in_float64
def erfcx(x: Value) -> Value:
    """Return exp(x**2) erfc(x)."""
    tail, growth = _positive_erfcx(abs(x)), exp_of_sum(*exact_product(x, x))
    return select(abs(x) < 0.5, growth * (1 - _small_erf(x)), select(x < 0, 2 * growth - tail, tail))


@_in_float64
def log_erfc(x: Value) -> Value:
    return select(x < 0.6, log1p(-erf(x)), fma(-x, x, log(_positive_erfcx(abs(x)))))


@_in_float64
def digamma(x: Value) -> Value:
    """Near its zeros, the error is small beside 1 rather than beside the result."""
    positive = select(x < 0, 1 - x, x)
    inverse = 1 / (positive + _SHIFT)
    square = inverse * inverse
    series = horner(square, [number / order for order, number in _BERNOULLI.items()])
    total = fma(series, square, 0.5 * inverse)
    for k in reversed(range(1, _SHIFT)):
        total = total + 1 / (positive + k)
    result = log(positive + _SHIFT) - total - 1 / positive

    def reflected() -> Value:
        sine = sinpi(x)
        return select(sine.equals(0), math.nan, result - math.pi * cospi(x) / sine)

    return patched(result, x < 0, reflected)


@_in_float64
def trigamma(x: Value) -> Value:
    positive = select(x < 0, 1 - x, x)
    inverse = 1 / (positive + _SHIFT)
    square = inverse * inverse
    total = fma(fma(horner(square, list(_BERNOULLI.values())), inverse, 0.5), square, inverse)
    for k in reversed(range(_SHIFT)):
        total = total + 1 / ((positive + k) * (positive + k))

    def reflected() -> Value:
        ratio = math.pi / sinpi(x)
        return fma(ratio, ratio, -total)

    return patched(total, x < 0, reflected)
