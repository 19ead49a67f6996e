"""Smoothly stretched axes, which are fine where given distributions have their mass."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from symdiff.theory.numerics.cells import NODES, WEIGHTS
from symdiff.theory.numerics.quadrature import Integral

_LEVELS = np.array([0.01, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.99])
_WINDOWS = np.minimum(np.minimum(_LEVELS, 1 - _LEVELS) / 2, 0.07)
_SCALE_OVER_WINDOW = 4


@dataclasses.dataclass(frozen=True)
class Marginal:
    """A distribution function on one axis, and the share of the axis's cells that it should get."""

    places: np.ndarray
    cumulative: np.ndarray
    share: float = 1.0

    def quantile(self, levels: np.ndarray | list[float]) -> np.ndarray:
        return np.interp(levels, self.cumulative, self.places)

    @classmethod
    def of_integral(cls, integral: Integral, axis: int) -> Marginal:
        cells = integral.cells[integral.cells.mass > integral.log_scale - 40]
        low, high = cells.low[:, axis], cells.high[:, axis]
        lattice = integral.integrand.lattice(cells.low, cells.high)
        log_weight = np.nan_to_num(lattice(integral.integrand.log_weight), nan=-np.inf, posinf=-np.inf)
        others = tuple(other for other in range(1, log_weight.ndim) if other != axis + 1)
        profile = log_weight.max(axis=others) if others else log_weight
        profile = np.exp(profile - profile.max(axis=1, keepdims=True)) * WEIGHTS
        masses = profile / profile.sum(axis=1, keepdims=True) * np.exp(cells.mass - integral.log_scale)[:, None]
        places = (low[:, None] + np.outer(high - low, NODES)).ravel()
        order = np.argsort(places)
        masses = masses.ravel()[order]
        return cls(places[order], (np.cumsum(masses) - masses / 2) / masses.sum())


class Axis:
    """An interval, with a coordinate from 0 to 1 that is a sum of inverse hyperbolic sines."""

    def __init__(
        self, ends: np.ndarray, marginals: Sequence[Marginal], is_wall: Sequence[bool] = (False, False)
    ) -> None:
        """`is_wall` tells whether each end is one that the process cannot pass, and not a cut through its tail."""
        self.low, self.high = ends
        self.is_wall = is_wall
        self._centres = np.concatenate([marginal.quantile(_LEVELS) for marginal in marginals])
        windows = [
            marginal.quantile(_LEVELS + _WINDOWS) - marginal.quantile(_LEVELS - _WINDOWS) for marginal in marginals
        ]
        self._scales = _SCALE_OVER_WINDOW * np.concatenate(windows) + 1e-12 * np.abs(self._centres) + 1e-100
        self._weights = np.repeat([marginal.share for marginal in marginals], len(_LEVELS))
        self._start, end = self._stretched(ends)
        self._length = end - self._start

    def _stretched(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x[:, None] - self._centres) / self._scales) @ self._weights

    def coordinate(self, x: np.ndarray) -> np.ndarray:
        return (self._stretched(x) - self._start) / self._length

    def slope(self, x: np.ndarray) -> np.ndarray:
        """The derivative of the coordinate."""
        return 1 / np.hypot(x[:, None] - self._centres, self._scales) @ self._weights / self._length

    def place(self, coordinates: np.ndarray) -> np.ndarray:
        x = np.interp(coordinates, *self._table)
        for _ in range(3):
            x = np.clip(x - (self.coordinate(x) - coordinates) / self.slope(x), self.low, self.high)
        return x

    @functools.cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        places = np.array([self.low, self.high])
        while True:
            coordinates = self.coordinate(places)
            middles = ((places[1:] + places[:-1]) / 2)[np.diff(coordinates) > 1e-3]
            if not len(np.setdiff1d(middles, places)):
                return coordinates, places
            places = np.union1d(places, middles)


class Grid:
    """`count` cells on each axis, of equal length in its coordinate."""

    def __init__(self, axes: Sequence[Axis], count: int) -> None:
        self.axes, self.count, self.shape = axes, count, (count,) * len(axes)
        places = [axis.place(np.linspace(0, 1, 2 * count + 1)) for axis in axes]
        self.faces = [values[::2] for values in places]
        self.centres = [values[1::2] for values in places]
        self.widths = [1 / (count * axis.slope(centres)) for axis, centres in zip(axes, self.centres, strict=True)]
        self.volumes = functools.reduce(np.multiply.outer, self.widths)

    def indices(self, points: np.ndarray) -> np.ndarray:
        """Where (n, d) points lie, counted in cells from the first centre. The shape is (d, n)."""
        return np.array([axis.coordinate(x) * self.count - 0.5 for axis, x in zip(self.axes, points.T, strict=True)])

    def interpolate(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Cubic interpolation from the nearest centres alone, so that huge values elsewhere do no harm."""
        indices = self.indices(points)
        first = np.clip(np.floor(indices).astype(int) - 1, 0, self.count - 4)
        weights = np.vander((indices - first).ravel(), 4).reshape(*indices.shape, 4) @ np.linalg.inv(
            np.vander(range(4))
        )
        total = np.zeros(len(points))
        for corner in np.ndindex(*[4] * len(self.axes)):
            weight = np.prod([weights[axis, :, step] for axis, step in enumerate(corner)], axis=0)
            total += weight * values[tuple(first + np.array(corner)[:, None])]
        return total

    def marginal(self, masses: np.ndarray, axis: int, share: float) -> Marginal:
        along = masses.sum(axis=tuple(other for other in range(masses.ndim) if other != axis))
        return Marginal(self.faces[axis], np.append(0, np.cumsum(along)) / along.sum(), share)
