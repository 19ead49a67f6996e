"""Stationary means by quadrature, with every way in which that can fail reported."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import sympy as sp
from sympy.utilities.iterables import connected_components

from symdiff.errors import ModelError
from symdiff.tensor.nodes import Expr
from symdiff.theory.numerics.evaluation import overflow_safe
from symdiff.theory.numerics.quadrature import MAX_DIM, Integral, integrate, log_sum
from symdiff.theory.problem import BY_SIMULATION

QUIET_ERROR = 1e-6
WORST_ERROR = 2e-2


def accept(error: float, what: str, trouble: str, remedy: str = BY_SIMULATION, quiet: float = QUIET_ERROR) -> None:
    """Pass a small relative error in silence, warn of a moderate one, and refuse a large one."""
    if not error <= WORST_ERROR:
        raise ModelError(f"{what} did not converge: {trouble}. {remedy}")
    if error > quiet:
        warnings.warn(f"{what} may have a relative error of up to {error:.1g}: {trouble}.", RuntimeWarning, 2)


def normaliser(
    x: Sequence[Expr], log_density: Expr, what: str = "the stationary density", tolerance: float = 0
) -> Integral:
    integral = integrate(x, overflow_safe(log_density, x), tolerance=tolerance)
    if not math.isfinite(integral.value):
        raise ModelError(f"{what} is not integrable, so it gives no law: {integral.trouble}.")
    if integral.value == 0:
        raise ModelError(f"{what} is zero or undefined wherever it was examined.")
    accept(
        integral.error,
        f"the integral of {what}",
        integral.trouble,
        f"It may be infinite. {BY_SIMULATION}",
        max(QUIET_ERROR, 100 * tolerance),
    )
    return integral


def mean(x: Sequence[Expr], g: Expr, total: Integral) -> float:
    """p(g), where `total` is the integral of the density. It is ±∞ if it diverges, and NaN if both signs do."""
    result = 0.0
    for exponent, factor in _by_exponent(g, x).items():
        weight = total.integrand.log_weight + overflow_safe(exponent, x)
        part = integrate(x, weight, overflow_safe(factor, x))
        if not math.isfinite(part.value):
            result += part.value
            continue
        if log_sum(part.cells.undefined) > max(part.log_scale, total.log_scale) + math.log(max(part.error, 1e-9)) + 5:
            raise ModelError("g is undefined, or overflows, on a set of positive probability, so it has no mean.")
        accept(part.error, "the quadrature of g", part.trouble, f"Its mean may be infinite. {BY_SIMULATION}")
        log_ratio = part.log_scale - total.log_scale
        if log_ratio > math.log(np.finfo(float).max):
            raise ModelError(f"the mean of g is of order exp({log_ratio:.6g}), which overflows. Rescale g.")
        result += part.value / total.value * math.exp(log_ratio)
    return result


def _by_exponent(g: Expr, x: Sequence[Expr]) -> dict[Expr, Expr]:
    """g as a sum of factor × exp(exponent). An exponential joins the log density, where it cannot overflow."""
    groups: dict[Expr, Expr] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(g):
        exponent, rest = sp.S.Zero, sp.S.One
        for factor in sp.Mul.make_args(term):
            base, power = factor.as_base_exp()
            if power.has(*x) and base.is_positive:
                exponent += power * sp.log(base)
            elif isinstance(base, sp.cosh | sp.sinh) and power.is_positive:
                exponent += power * sp.log(sp.cosh(base.args[0]))
                rest *= sp.tanh(base.args[0]) ** power if isinstance(base, sp.sinh) else 1
            else:
                rest *= factor
        groups[exponent] += rest
    return groups


def independent_blocks(x: Sequence[Expr], log_density: Expr) -> dict[tuple[Expr, ...], Expr]:
    """The log density of each group of coordinates that is independent of the rest."""
    constant, varying = log_density.as_independent(*x, as_Add=False)
    terms = [constant * term for term in sp.Add.make_args(varying)]
    terms = [part for term in terms for part in sp.Add.make_args(sp.expand_mul(term, deep=False))]
    used = [[symbol for symbol in x if term.has(symbol)] for term in terms]
    groups = connected_components((list(x), [(symbols[0], other) for symbols in used for other in symbols]))
    return {tuple(group): sp.Add(*[term for term in terms if term.has(*group)]) for group in groups}


def mean_by_blocks(x: Sequence[Expr], log_density: Expr, g: Expr) -> float | None:
    """p(g) by quadrature, if no term of g needs more than three coordinates once independent ones are set aside."""
    blocks = independent_blocks(x, log_density)
    parts: dict[tuple[tuple[Expr, ...], ...], Expr] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(sp.expand_mul(g, deep=False)):
        parts[tuple(block for block in blocks if term.has(*block))] += term
    if max(map(len, blocks)) > MAX_DIM or any(sum(map(len, needed)) > MAX_DIM for needed in parts):
        return None

    # Blocks that differ only in the names of their coordinates are integrated once.
    standard = sp.symbols(f"x:{MAX_DIM}", cls=sp.Dummy, real=True)
    totals: dict[Expr, Integral] = {}
    means: dict[tuple[Expr, Expr], float] = {}
    result = float(parts.pop((), 0))
    for needed, part in [*[((block,), sp.S.Zero) for block in blocks], *parts.items()]:
        names = dict(zip([symbol for block in needed for symbol in block], standard, strict=False))
        density, part = sp.Add(*map(blocks.get, needed)).xreplace(names), part.xreplace(names)
        if density not in totals:
            totals[density] = normaliser(standard[: len(names)], density)
        if part != 0 and (density, part) not in means:
            means[density, part] = mean(standard[: len(names)], part, totals[density])
        result += means.get((density, part), 0)
    return result
