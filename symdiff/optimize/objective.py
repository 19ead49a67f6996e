"""The compiled objective, which keeps the best point that it has met."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from symdiff.compiler import Evaluator
from symdiff.model import Diffusion
from symdiff.optimize.budget import Budget
from symdiff.optimize.rounding import Rounding

ROUNDING = 1e-15
"""A relative change of f below this is taken for rounding error."""
_HARMLESS_ERROR, _MUCH_NOISIER = 1e-10, 100
_AUDITED = 32


@functools.lru_cache(maxsize=32)
def _evaluator(model: Diffusion) -> Evaluator:
    return Evaluator(model, ["objective", "gradient"])


class Objective:
    """f and its gradient at many points, paid for out of a budget.

    A value that is not finite becomes +∞, even −∞, which overflow can give where the true f is large. A gradient that
    is not finite becomes 0. Once an `audit` has failed, a value that would be the best has its rounding error added.
    """

    def __init__(self, model: Diffusion, params: Mapping[str, Any], start: np.ndarray, budget: Budget) -> None:
        self.unguarded = _evaluator(model).bind(params, len(start))
        self.budget = budget
        self.best_x, self.best_f = start, math.inf
        self.history: list[tuple[int, float]] = []
        self.rounding = Rounding(model, params, len(start))
        self._best_points: list[np.ndarray] = []
        self._is_wary, self._audited_f = False, math.inf

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.budget.charge(len(points))
        values, gradients = self.unguarded(points)
        values[~np.isfinite(values)] = np.inf
        gradients[~np.isfinite(gradients)] = 0
        self.record(points, values)
        return values, gradients

    def record(self, points: np.ndarray, values: np.ndarray) -> None:
        """Of equal minima the first stays, which tends to be the nearest to the start. `values` may be raised."""
        if self._is_wary and (is_lower := values < self.best_f).any():
            values[is_lower] += self.rounding(points[is_lower])
        best = values.argmin()
        value = float(values[best])
        if value + ROUNDING * abs(value) < self.best_f and np.isfinite(points[best]).all():
            self.best_x, self.best_f = points[best].copy(), value
            self.history.append((self.budget.used, value))
            self._best_points.append(self.best_x)

    def audit(self) -> None:
        """Go back to an earlier best point, if the present one is lower only through rounding error."""
        if self._is_wary or self.best_f == self._audited_f:
            return
        self._audited_f = self.best_f
        if self.rounding(self.best_x[None])[0] <= _HARMLESS_ERROR * abs(self.best_f):
            return
        rows = np.unique(np.linspace(0, len(self.history) - 1, _AUDITED).astype(int))
        errors = self.rounding(np.array([self._best_points[row] for row in rows]))
        ceilings = np.array([self.history[row][1] for row in rows]) + errors
        safest = ceilings.argmin()
        if errors[-1] > _MUCH_NOISIER * errors[safest]:
            row = rows[safest]
            self._is_wary = True
            self.best_x, self.best_f = self._best_points[row], float(ceilings[safest])
            self.history[row:] = [(self.history[row][0], self.best_f)]
            del self._best_points[row + 1 :]
            # The point may have been found so late that the ones before it are within its error.
            while len(self.history) > 1 and self.history[-2][1] <= self.best_f:
                del self.history[-2], self._best_points[-2]
