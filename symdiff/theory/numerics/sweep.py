"""Solve w′ + k·w = F on a line, where k = (log ap)′, for the solution whose flux a·p·w vanishes at both ends.

Each half is integrated from its tail towards the median, the direction in which errors die away. Radau collocation
stays accurate however large k is there.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import roots_jacobi

from symdiff.tensor.evaluation import Evaluation
from symdiff.tensor.nodes import Expr

_ORDER = 16
_ABSCISSAE = np.append(roots_jacobi(_ORDER - 1, 1, 0)[0], 1)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_ABSCISSAE, _ORDER - 1))
_INTEGRATE = chebyshev.chebvander(_ABSCISSAE, _ORDER) @ chebyshev.chebint(_TO_COEFFICIENTS, lbnd=-1)
_TOLERANCE = 1e-11
_ROUNDS = 40
_CUTS_A_ROUND = 200


class Sweep:
    """w on the panels between `ends`, which are in order from a tail to the median. Arrays are (panels, nodes)."""

    def __init__(self, x: Expr, rate: Expr, source: Expr, ends: np.ndarray) -> None:
        self.ends = np.insert(ends, 1, ends[0] + (ends[1] - ends[0]) / 64)
        for _ in range(_ROUNDS):
            self._solve(x, rate, source)
            (rough,) = np.nonzero(~self.is_resolved & (np.abs(self.half) > 1e-13 * np.abs(self.middle)))
            # The outermost panel starts from a guess, which no cutting mends.
            rough = rough[rough > 0][-_CUTS_A_ROUND:]
            if not len(rough):
                return
            self.ends = np.insert(self.ends, rough + 1, self.middle[rough])
        self._solve(x, rate, source)

    def _solve(self, x: Expr, rate: Expr, source: Expr) -> None:
        self.middle, self.half = (self.ends[1:] + self.ends[:-1]) / 2, np.diff(self.ends) / 2
        self.nodes = self.middle[:, None] + self.half[:, None] * _ABSCISSAE
        self.weights = np.abs(self.half)[:, None] * _INTEGRATE[-1]
        values = Evaluation([x], [self.nodes])
        rates, sources = (self.half[:, None] * values(expr) for expr in (rate, source))
        right_sides = np.stack([sources @ _INTEGRATE.T, np.ones_like(sources)], axis=-1)
        solved = np.linalg.solve(np.eye(_ORDER) + _INTEGRATE * rates[:, None, :], right_sides)
        driven, carried = solved[..., 0], solved[..., 1]
        inflow = [0.0]
        for gain, share in zip(driven[:-1, -1].tolist(), carried[:-1, -1].tolist(), strict=True):
            inflow.append(gain + share * inflow[-1])
        self.values = driven + np.array(inflow)[:, None] * carried
        self.series = _TO_COEFFICIENTS @ self.values.T
        self.error = np.abs(self.series[-2:]).sum(axis=0)
        # Rounding in F sets a floor where w passes through 0.
        floor = np.abs(self.values[-1]).max() * 1e-3 + np.abs(sources[-1]).max()
        self.is_resolved = self.error <= _TOLERANCE * (np.abs(self.values).max(axis=1) + floor)

    def panel_of(self, points: np.ndarray) -> np.ndarray:
        direction = np.sign(self.half[0])
        return np.clip(np.searchsorted(direction * self.ends, direction * points) - 1, 0, len(self.half) - 1)

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The integral of w from the median, and w."""
        panel = self.panel_of(points)
        local = (points - self.middle[panel]) / self.half[panel]
        integrals = chebyshev.chebint(self.series, lbnd=1) * self.half
        steps = np.asarray(chebyshev.chebval(-1, integrals))
        at_inner_ends = np.append(np.cumsum(steps[:0:-1])[::-1], 0)
        integral = at_inner_ends[panel] + chebyshev.chebval(local, integrals[:, panel], tensor=False)
        return integral, chebyshev.chebval(local, self.series[:, panel], tensor=False)
