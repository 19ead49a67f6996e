"""Quasi-Newton descent with the exact gradient.

The line search asks only for the weak Wolfe conditions, with which BFGS also works at kinks (Lewis and Overton, 2013).
It shrinks away from points outside the domain, and has no absolute tolerance, so that no scale is special.
"""

from __future__ import annotations

import collections
from collections.abc import Callable

import numpy as np

from symdiff.optimize.objective import ROUNDING, Objective

_MOST_DENSE = 200
_MEMORY = 12
_SUFFICIENT_DECREASE, _SUFFICIENT_FLATTENING = 1e-4, 0.9
_MOST_BRACKETED_TRIALS = 30
_MOST_IDLE_STEPS = 3


class _DenseInverse:
    """The BFGS estimate of the inverse Hessian."""

    def __init__(self, first: Callable[[np.ndarray], np.ndarray], dim: int) -> None:
        self._matrix = first(np.eye(dim))
        self._is_scaled = False

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self._matrix @ vector

    def update(self, move: np.ndarray, change: np.ndarray) -> None:
        curvature = move @ change
        if not self._is_scaled:
            self._matrix *= curvature / (change @ self.times(change))
            self._is_scaled = True
        image = self.times(change) / curvature
        half = np.outer(move, (1 + change @ image) / (2 * curvature) * move - image)
        self._matrix += half + half.T


class _LimitedInverse:
    """The same estimate from the last few steps alone, by the two-loop recursion of L-BFGS."""

    def __init__(self, first: Callable[[np.ndarray], np.ndarray]) -> None:
        self._first, self._scale = first, 1.0
        self._pairs: collections.deque[tuple[np.ndarray, np.ndarray]] = collections.deque(maxlen=_MEMORY)

    def times(self, vector: np.ndarray) -> np.ndarray:
        weights = []
        for move, change in reversed(self._pairs):
            weights.append(move @ vector / (move @ change))
            vector = vector - weights[-1] * change
        vector = self._scale * self._first(vector)
        for (move, change), weight in zip(self._pairs, reversed(weights), strict=True):
            vector = vector + (weight - change @ vector / (move @ change)) * move
        return vector

    def update(self, move: np.ndarray, change: np.ndarray) -> None:
        self._pairs.append((move, change))
        self._scale = move @ change / (change @ self._first(change))


class Descent:
    """A descent from one point.

    `precondition` is a first guess at the inverse Hessian, up to a factor, and `reach` the length of the first trial.
    """

    def __init__(
        self, objective: Objective, point: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray], reach: float
    ) -> None:
        self._objective, self._reach = objective, reach
        dim = len(point)
        self._inverse = _DenseInverse(precondition, dim) if dim <= _MOST_DENSE else _LimitedInverse(precondition)
        self._knows_curvature = False
        self._idle_steps = 0
        self.point = point
        self.value, self._gradient = self._evaluate(point)

    @property
    def is_finished(self) -> bool:
        return self._idle_steps >= _MOST_IDLE_STEPS or not np.isfinite(self.value)

    def run(self, evaluations: float, tolerance: float = 0.0) -> Descent:
        """Go on for about so many evaluations, or until steps gain no more than `tolerance`."""
        last = self._objective.budget.used + evaluations
        while not self.is_finished and self._objective.budget.used < last:
            before = self.value
            self._step()
            is_idle = before - self.value <= tolerance + ROUNDING * abs(before)
            self._idle_steps = self._idle_steps + 1 if is_idle else 0
        return self

    def _evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = self._objective(point[None])
        return values[0], gradients[0]

    def _step(self) -> None:
        start, gradient = self.point, self._gradient
        direction = -self._inverse.times(gradient)
        if not self._knows_curvature:
            direction /= np.abs(direction).max()
            direction *= self._reach
        if np.isfinite(direction).all() and gradient @ direction < 0:
            self._search_line(direction)
        move, change = self.point - start, self._gradient - gradient
        if 0 < move @ change < np.inf:
            self._inverse.update(move, change)
            self._knows_curvature = True

    def _search_line(self, direction: np.ndarray) -> None:
        """Move to a point that is lower and flatter, or failing that, to the lowest one met."""
        start, value, slope = self.point, self.value, self._gradient @ direction
        too_short, length, too_long = 0.0, 1.0, np.inf
        bracketed_trials = 0
        while bracketed_trials < _MOST_BRACKETED_TRIALS:
            trial = start + length * direction
            if not np.isfinite(trial).all():
                return
            trial_value, trial_gradient = self._evaluate(trial)
            if trial_value < self.value:
                self.point, self.value, self._gradient = trial, trial_value, trial_gradient
            if trial_value > value + _SUFFICIENT_DECREASE * length * slope:
                too_long = length
            elif trial_gradient @ direction < _SUFFICIENT_FLATTENING * slope:
                too_short = length
            else:
                return
            if too_long == np.inf:
                length *= 4
            elif too_short:
                length = (too_short + too_long) / 2
                bracketed_trials += 1
            else:
                # The least point of the parabola through what is known, kept well inside the bracket.
                rise = trial_value - value - length * slope
                length *= min(max(0.1, -length * slope / (2 * rise)), 0.5)
                if -length * slope <= ROUNDING * abs(value) / 100 or (trial == start).all():
                    return
