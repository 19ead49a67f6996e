"""∫₀ˣ of an expression in one variable, as a node that can be evaluated and differentiated."""

from __future__ import annotations

import functools

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from symdiff.errors import ModelError
from symdiff.tensor.evaluation import Evaluation, Tabulated
from symdiff.tensor.nodes import Expr

_ORDER = 24
_ABSCISSAE = chebyshev.chebpts2(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_ABSCISSAE, _ORDER - 1))
_ENDS = 2.0 ** np.arange(-60, 101)
_ROUNDS = 60
_CUTS_A_ROUND = 400
_UNSEEN = 1e-9
_DEEP = 200


class _Table:
    """Chebyshev series on panels, refined from the origin outwards."""

    def __init__(self, integrand: Expr, symbol: Expr) -> None:
        self.ends = np.concatenate([-_ENDS[::-1], [0], _ENDS])
        for _ in range(_ROUNDS):
            middle, half = (self.ends[1:] + self.ends[:-1]) / 2, np.diff(self.ends) / 2
            values = Evaluation([symbol], [middle + np.outer(_ABSCISSAE, half)])(integrand)
            series = _TO_COEFFICIENTS @ np.where(np.isfinite(values), np.clip(values, -1e200, 1e200), 0) * half
            error = np.abs(series[-2:]).sum(axis=0)
            rough = middle[error > 1e-13 * (1 + np.abs(series).max(axis=0))]
            if not len(rough):
                break
            self.ends = np.union1d(self.ends, rough[np.argsort(np.abs(rough))[:_CUTS_A_ROUND]])
        self.ends = np.append(middle - half, self.ends[-1])
        self.series = chebyshev.chebint(series, lbnd=-1)
        steps, origin = self.series.sum(axis=0), np.searchsorted(middle, 0)
        self.starts = np.concatenate([-np.cumsum(steps[:origin][::-1])[::-1], [0], np.cumsum(steps[origin:-1])])
        # The table serves as a log density, so it need only be accurate where that is not far below its peak.
        has_weight = self.starts + np.log(half) > np.max(self.starts + np.log(half)) - _DEEP
        if (has_weight & (error > _UNSEEN * (1 + np.abs(self.starts)))).any():
            raise ModelError(
                f"the stationary density needs the integral of {integrand}, which could not be resolved. Build the "
                "model with Diffusion.from_density, or simulate it with sd.compile(model, observe=...)."
            )

    def __call__(self, points: np.ndarray) -> np.ndarray:
        points = np.clip(points, self.ends[0], self.ends[-1])
        panel = np.clip(np.searchsorted(self.ends, points) - 1, 0, len(self.starts) - 1)
        local = 2 * (points - self.ends[panel]) / (self.ends[panel + 1] - self.ends[panel]) - 1
        return self.starts[panel] + chebyshev.chebval(local, self.series[:, panel], tensor=False)

    def extremes(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest values at the ends of intervals, and at the ends of the panels inside them."""
        inside = [self.starts[first:last] for first, last in np.searchsorted(self.ends, np.stack([low, high], axis=1))]
        least = [values.min(initial=np.inf) for values in inside]
        greatest = [values.max(initial=-np.inf) for values in inside]
        outer = np.array([self(low), self(high)])
        return np.minimum(outer.min(axis=0), least), np.maximum(outer.max(axis=0), greatest)


@functools.lru_cache(64)
def numerical_antiderivative(integrand: Expr, symbol: Expr) -> Expr:
    table = _Table(integrand, symbol)

    class Antiderivative(Tabulated):
        values = staticmethod(table)
        extremes = staticmethod(table.extremes)

        def fdiff(self, argindex: int = 1) -> Expr:
            return integrand.xreplace({symbol: self.args[0]})

    # SymPy compares nodes by the names of their classes.
    return type(f"Antiderivative{sp.Dummy().dummy_index}", (Antiderivative,), {})(symbol)
