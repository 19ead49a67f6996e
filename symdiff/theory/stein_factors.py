"""Estimate sup‖∇ʲu‖ from samples of u′, for a u of one variable with u″ = source − rate·u′."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import sympy as sp

from symdiff.tensor.continuity import find_jump
from symdiff.tensor.derivatives import by_symbol
from symdiff.tensor.evaluation import Evaluation
from symdiff.tensor.nodes import Expr
from symdiff.theory.numerics.rewriting import overflow_safe

ORDERS = 4
_COSINES = np.linspace(0, 1, 41)
_SLOPE_ERROR = 1e-10
_STILL_GROWING = 1.2


class Samples(NamedTuple):
    places: np.ndarray
    slopes: np.ndarray
    median: float
    spread: float


def estimate_factors(x: Expr, rate: Expr, source: Expr, samples: Samples, *, is_radius: bool) -> tuple[float, ...]:
    """Differentiate the equation along straight lines, at any angle to the radius. Each derivative is P + Q·u′."""
    smooth = _smooth_orders(x, rate, source)
    cosine = sp.Dummy(real=True) if is_radius else sp.S.One
    rate, source = overflow_safe(rate, [x]), overflow_safe(source, [x])

    def along(expr: Expr) -> Expr:
        turning = by_symbol(expr, cosine) * (1 - cosine**2) / x if is_radius else 0
        return cosine * by_symbol(expr, x) + turning

    variables = [x, cosine] if is_radius else [x]
    values = Evaluation(variables, [samples.places[:, None], _COSINES][: len(variables)])
    free, linear, factors = sp.S.Zero, cosine, []
    for order in range(smooth):
        if order:
            free, linear = along(free) + cosine * linear * source, along(linear) - cosine * linear * rate
        with np.errstate(all="ignore"):
            from_slope = values(linear) * samples.slopes[:, None]
            sizes = np.abs(values(free) + from_slope).max(axis=1)
            factors.append(_supremum(samples, sizes, _SLOPE_ERROR * np.abs(from_slope).max(axis=1)))
    return (*factors, *[math.inf] * (ORDERS - smooth))


def _smooth_orders(x: Expr, *coefficients: Expr) -> int:
    """How many derivatives of u hold no Dirac delta."""
    for order in range(2, ORDERS):
        if any(find_jump(expr, x) is not None for expr in coefficients):
            return order
        coefficients = tuple(by_symbol(expr, x) for expr in coefficients)
    return ORDERS


def _supremum(samples: Samples, sizes: np.ndarray, errors: np.ndarray) -> float:
    """The greatest size that has kept its digits, or ∞ if sizes are still growing at an end."""
    is_known = errors <= 1e-4 * sizes
    if not is_known.any():
        return 0.0
    greatest = sizes[is_known].max()
    is_known |= errors <= 1e-4 * greatest
    for side in -1, 1:
        distances = side * (samples.places - samples.median)
        kept = is_known & (distances >= 0)
        reach = distances[kept].max(initial=0)
        is_tail = reach > 5 * samples.spread
        is_outer = distances > (reach / 2 if is_tail else reach - 1e-6 * samples.spread)
        outer, inner = (sizes[kept & chosen].max(initial=0) for chosen in (is_outer, ~is_outer))
        if outer > max(_STILL_GROWING * inner, 1e-3 * greatest) and inner > 0:
            return math.inf
    return float(greatest)
