"""The target's density in one or two coordinates, by quadrature on a grid that reaches far past the samples."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symdiff.errors import ModelError

NODES = {1: 200_001, 2: 1001, 3: 141}
_REACH = {1: 1e6, 2: 1e4, 3: 1e3}  # in units of the samples' spread
_TOLERANCE = 0.02


class Marginal(NamedTuple):
    """The nodes along each axis, and the density and the probability of the cell at each node."""

    nodes: list[np.ndarray]
    density: np.ndarray
    mass: np.ndarray

    def quantiles(self, axis: int, levels: list[float]) -> np.ndarray:
        along = np.moveaxis(self.mass, axis, 0).reshape(len(self.nodes[axis]), -1).sum(axis=1)
        return np.interp(levels, along.cumsum() - along / 2, self.nodes[axis])

    def height_above(self, share: float) -> float:
        """The density whose contour holds this share of the probability."""
        order = np.argsort(self.density, axis=None)[::-1]
        return self.density.flat[order[np.searchsorted(self.mass.flat[order].cumsum(), share)]]


def marginal(log_density: Callable[[np.ndarray], np.ndarray], samples: np.ndarray, shown: list[int]) -> Marginal:
    """The samples only place the grid, so that a mode which they missed still takes its share."""
    dim = samples.shape[1]
    low, centre, high = np.quantile(samples, [0.16, 0.5, 0.84], axis=0)
    spread = np.where(high > low, (high - low) / 2, 1)
    stretch = np.sinh(np.linspace(-1, 1, NODES[dim]) * np.arcsinh(_REACH[dim]))
    nodes = [centre[axis] + spread[axis] * stretch for axis in range(dim)]
    widths = np.meshgrid(*map(np.gradient, nodes), indexing="ij", sparse=True)

    logs = log_density(np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1))
    logs[~np.isfinite(logs)] = -np.inf  # outside the domain, or exactly on a pole
    if logs.max() == -np.inf:
        raise ModelError("the target is undefined all around these samples. Are they from this model?")
    mass = np.exp(logs - logs.max())
    for width in widths:
        mass *= width
    mass /= mass.sum()
    _check(mass)

    first = range(len(shown))
    mass = np.moveaxis(mass, shown, first).sum(axis=tuple(range(len(shown), dim)))
    kept = [nodes[axis] for axis in shown]
    return Marginal(kept, mass / np.prod(np.meshgrid(*map(np.gradient, kept), indexing="ij"), axis=0), mass)


def _check(mass: np.ndarray) -> None:
    border = len(mass) // 20
    if mass[(slice(border, -border),) * mass.ndim].sum() < 1 - _TOLERANCE:
        raise ModelError(
            "the target's mass lies far beyond the samples, so it may have no finite integral. "
            "See symdiff.check(model).integrability."
        )
    coarse = mass[(slice(None, None, 2),) * mass.ndim].sum() * 2**mass.ndim
    if abs(coarse - 1) > _TOLERANCE:
        message = "the target has features finer than the plot's grid, so its density is drawn only roughly."
        warnings.warn(message, RuntimeWarning, stacklevel=4)
