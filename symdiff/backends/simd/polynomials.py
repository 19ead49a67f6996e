"""Polynomial approximations, fitted when a kernel first needs them so that the source holds no opaque tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import mpmath

from symdiff.backends.simd.values import Value, fma

# A private context, since the precision of mpmath's own belongs to the user.
mp = mpmath.mp.clone()
mp.dps = 50


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate the polynomial whose coefficients start with the highest power's."""
    total = x.constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def fitted(low: float, high: float, *, double: int, single: int) -> Callable[[Any], Callable[[Value], Value]]:
    """Replace an mpmath function by its Chebyshev interpolant on [low, high], with so many terms in each precision."""

    def approximate(function: Callable[[Any], Any]) -> Callable[[Value], Value]:
        @cache
        def coefficients(terms: int) -> list[float]:
            angles = [mp.mpf(2 * k + 1) / (2 * terms) for k in range(terms)]
            nodes = [(high + low + (high - low) * mp.cospi(angle)) / 2 for angle in angles]
            return [float(number) for number in _interpolate(nodes, [function(node) for node in nodes])]

        return lambda x: horner(x, coefficients(x.by_precision(double, single)))

    return approximate


def _interpolate(nodes: list[Any], heights: list[Any]) -> list[Any]:
    """Expand Newton's divided differences. This takes a tenth of the time of mpmath's chebyfit."""
    for order in range(1, len(nodes)):
        for k in range(len(nodes) - 1, order - 1, -1):
            heights[k] = (heights[k] - heights[k - 1]) / (nodes[k] - nodes[k - order])
    coefficients: list[Any] = []
    for node, height in zip(reversed(nodes), reversed(heights), strict=True):
        coefficients = [a - node * b for a, b in zip([*coefficients, height], [0, *coefficients], strict=True)]
    return coefficients


def pieces(number: Any, *bits: int) -> list[float]:
    """Write an mpmath number as a sum of floats with so many significant bits each."""
    parts = []
    for precision in bits:
        with mp.workprec(precision):
            part = +number
        parts.append(float(part))
        number -= part
    return parts
