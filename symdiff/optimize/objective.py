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

ROUNDING = 1e-15
"""A relative change of f below this is taken for rounding error."""


@functools.lru_cache(maxsize=32)
def _evaluator(model: Diffusion) -> Evaluator:
    return Evaluator(model, ["objective", "gradient"])


class Objective:
    """f and its gradient at many points, paid for out of a budget.

    A value that is not finite becomes +∞, even −∞, which overflow can give where the true f is large. A gradient that
    is not finite becomes 0.
    """

    def __init__(self, model: Diffusion, params: Mapping[str, Any], start: np.ndarray, budget: Budget) -> None:
        self.unguarded = _evaluator(model).bind(params, len(start))
        self.budget = budget
        self.best_x, self.best_f = start, math.inf
        self.history: list[tuple[int, float]] = []

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.budget.charge(len(points))
        values, gradients = self.unguarded(points)
        values[~np.isfinite(values)] = np.inf
        gradients[~np.isfinite(gradients)] = 0
        self.record(points, values)
        return values, gradients

    def record(self, points: np.ndarray, values: np.ndarray) -> None:
        """Of equal minima the first stays, which tends to be the nearest to the start."""
        best = values.argmin()
        value = float(values[best])
        if value + ROUNDING * abs(value) < self.best_f and np.isfinite(points[best]).all():
            self.best_x, self.best_f = points[best].copy(), value
            self.history.append((self.budget.used, value))
