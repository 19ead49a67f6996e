"""Signs that an objective has no minimum. They are numerical evidence, not proofs."""

from __future__ import annotations

import numpy as np

from symdiff.optimize.objective import Objective

_FAR, _DEEP = 1e40, 1e150
_CLOSE = np.logspace(-14, -6, 5)
_LONG_FALL = 1e8
_NEGLIGIBLE = 1e-12


def has_escaped(objective: Objective, start: np.ndarray) -> bool:
    """Whether the best point has run off so far, or sunk so low, that overflow is near."""
    first_value = objective.history[0][1] if objective.history else 0.0
    is_far = np.abs(objective.best_x).max() > _FAR * max(np.abs(start).max(), 1)
    return bool(is_far or objective.best_f < -max(_DEEP, _FAR * abs(first_value)))


def falls_without_end(objective: Objective, start: np.ndarray) -> bool:
    """For a point that has escaped, whether f falls at least as a logarithm does, or else levels off."""
    points = start + np.array([[1e-16], [1e-8]]) * (objective.best_x - start)
    near, between = objective.unguarded(points)[0]
    return not between - objective.best_f < 0.8 * (near - between) or objective.best_f < -_DEEP


def is_stuck_far_out(objective: Objective, start: np.ndarray) -> bool:
    """Whether rounding, and not a minimum, has ended a long fall, as it does in a curved valley with no floor."""
    point, value = objective.best_x, objective.best_f
    is_far = np.abs(point).max() > _LONG_FALL * max(np.abs(start).max(), 1)
    is_deep = value < -_LONG_FALL * max(abs(objective.history[0][1]), 1)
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
    gains = np.diff(objective.unguarded(point + _CLOSE[:, None] * uphill)[0])
    is_beyond_rounding = gains[0] > abs(objective.best_f) * 1e-6
    return bool(is_beyond_rounding and gains[-1] > 0 and (gains[:-1] > 0.8 * gains[1:]).all())
