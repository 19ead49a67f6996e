"""Signs that an objective has no minimum. They are numerical evidence, not proofs."""

from __future__ import annotations

import numpy as np

from symdiff.optimize.objective import Objective

_FAR, _DEEP = 1e40, 1e150
_CLOSE = np.logspace(-14, -6, 5)
_LONG_FALL = 1e8
_NEGLIGIBLE = 1e-12
_MUCH_FURTHER, _A_LITTLE_FURTHER = np.logspace(10, 30, 8), 1 + np.logspace(-3, 0, 8)
_RAYS, _RAY_LENGTHS = 16, np.array([1e6, 1e12, 1e24])
_MOST_NUDGED = 100


def has_escaped(objective: Objective, start: np.ndarray) -> bool:
    """Whether the best point has run off so far, or sunk so low, that overflow is near, and f does not turn up."""
    point, value = objective.best_x, objective.best_f
    first_value = objective.history[0][1] if objective.history else 0.0
    is_far = np.abs(point) > _FAR * max(np.abs(start).max(), 1)
    if is_far.any():
        further = np.where(is_far, _MUCH_FURTHER[:, None], 1) * point
    elif value < -max(_DEEP, _FAR * abs(first_value)):
        further = start + _A_LITTLE_FURTHER[:, None] * (point - start)
    else:
        return False
    return not (np.isfinite(further).all() and (objective.unguarded(further)[0] > value).all())


def falls_along_a_ray(objective: Objective, start: np.ndarray) -> bool:
    """Whether f falls ever further below the best value in some direction, as x² − x³/1000 does beyond its hill.

    The furthest point that was tried on that ray then becomes the best.
    """
    directions = np.random.default_rng(0).standard_normal((_RAYS, len(start)))
    size = max(np.abs(start).max(), np.abs(objective.best_x).max(), 1)
    points = start + size * _RAY_LENGTHS[:, None, None] * directions
    if objective.budget.left < points.size // len(start):
        return False
    objective.budget.charge(points.size // len(start))
    values = objective.unguarded(points.reshape(-1, len(start)))[0].reshape(-1, _RAYS)
    for ray in np.flatnonzero((values < objective.best_f).all(axis=0) & np.isfinite(values[0])):
        near, middle, far = values[:, ray] + objective.rounding(points[:, ray])
        if middle < near < objective.best_f and (far == -np.inf or middle - far > near - middle):
            is_finite = np.isfinite(values[:, ray])
            objective.record(points[is_finite, ray], values[is_finite, ray])
            return True
    return False


def falls_without_end(objective: Objective, start: np.ndarray) -> bool:
    """For a point that has escaped, whether f falls at least as a logarithm does, or else levels off."""
    points = start + np.array([[1e-16], [1e-8]]) * (objective.best_x - start)
    near, between = objective.unguarded(points)[0]
    return not between - objective.best_f < 0.8 * (near - between) or objective.best_f < -_DEEP


def is_stuck_far_out(objective: Objective, start: np.ndarray, depth: float = _LONG_FALL) -> bool:
    """Whether rounding, and not a minimum, has ended a long fall, as it does in a curved valley with no floor."""
    point, value = objective.best_x, objective.best_f
    is_far = np.abs(point).max() > _LONG_FALL * max(np.abs(start).max(), 1)
    is_deep = value < -depth * max(abs(objective.history[0][1]), 1)
    is_steep = np.abs(objective.unguarded(point[None])[1] * point).max() > abs(value) / 1000
    return bool(is_far and is_deep and is_steep)


def is_at_pole(objective: Objective, start: np.ndarray) -> bool:
    """Whether f tends to −∞ at the best point, as log|x| and −1/x² do at 0."""
    point = objective.best_x
    size = max(np.abs(point).max(), np.abs(start).max()) or 1.0
    snapped = np.where(np.abs(point) < _NEGLIGIBLE * size, 0, point)
    (at_snapped, _), (_, gradient) = objective.unguarded(np.stack([snapped, point]))
    if at_snapped == -np.inf:
        return True
    # Towards a minimum, however sharp, each closer approach gains less than the last.
    uphill = np.where(gradient < 0, -1, 1) * np.abs(point)
    nearby = objective.unguarded(point + _CLOSE[:, None] * uphill)[0]
    gains = np.diff(nearby)
    is_beyond_rounding = gains[0] > abs(objective.best_f) * 1e-6
    if not (is_beyond_rounding and gains[-1] > 0 and (gains[:-1] > 0.8 * gains[1:]).all()):
        return False
    # A last step that gains far more than the trend allows has landed on a floor, such as the tip of a cusp.
    trend = 4 * gains[0] * max(gains[0] / gains[1], 1) ** 3
    return bool(nearby[0] - objective.best_f < trend) or _is_beside_infinity(objective)


def _is_beside_infinity(objective: Objective) -> bool:
    """Whether f is −∞ at a neighbouring floating-point number."""
    point = objective.best_x
    nudges = np.eye(min(len(point), _MOST_NUDGED), len(point)) * np.spacing(point)
    return bool((objective.unguarded(np.concatenate([point + nudges, point - nudges]))[0] == -np.inf).any())
