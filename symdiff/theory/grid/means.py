"""Means under a density on a grid. The grid was chosen without regard to g, so each way it may not suit is checked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symdiff.errors import ModelError
from symdiff.tensor.nodes import Expr
from symdiff.theory import integrals
from symdiff.theory.grid import planning
from symdiff.theory.grid.axes import Grid

_TAIL_SHARE = 1 / 20


class Solution(NamedTuple):
    """Masses at several times, on a grid and on the one with half as many cells, and their estimated L¹ error."""

    grid: Grid
    masses: np.ndarray
    coarse_masses: np.ndarray
    error: float

    def at(self, positions: np.ndarray) -> Solution:
        return self._replace(masses=self.masses[positions], coarse_masses=self.coarse_masses[positions])


def means(planner: planning.Planner, solution: Solution, g: Expr, is_checked: np.ndarray) -> np.ndarray:
    """The mean of g at each time. Errors count against the mean of |g|, at the times that are checked."""
    grid, coarse_grid = solution.grid, Grid(solution.grid.axes, solution.grid.count // 2)
    averaged = _terms(solution.masses, planner.averages(g, grid))
    if planning.may_jump(g):
        terms, coarse = averaged, _terms(solution.coarse_masses, planner.averages(g, coarse_grid))
    else:
        # For a smooth g, the values at the centres are the more accurate.
        terms = _terms(solution.masses, planner.process.evaluation(grid.centres)(g))
        coarse = _terms(solution.coarse_masses, planner.process.evaluation(coarse_grid.centres)(g))
    result = _totals(terms)
    # A rare event that has barely begun is judged against its size at the other times.
    size = _totals(np.abs(terms))
    size += 1e-3 * size.max() + 1e-300

    def worst(errors: np.ndarray) -> float:
        return float((errors / size)[is_checked].max(initial=0))

    of_cells = worst(np.abs(result - _totals(averaged)) + np.abs(result - _totals(coarse)) / 2)
    errors = {
        "it depends on the tails beyond the grid": worst(_beyond_the_edges(np.abs(terms), grid)),
        "the grid is too coarse for it, or it has a pole": max(of_cells, planner.unseen_share_of(g, grid)),
    }
    trouble = max(errors, key=errors.__getitem__)
    integrals.accept(errors[trouble], "the mean of g", trouble, planning.BY_SIMULATION, planning.QUIET_ERROR)
    return result


def _terms(masses: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        terms = np.where(masses > 0, masses * values, 0)
    if not np.isfinite(terms).all():
        raise ModelError("g is undefined or infinite where the density has mass.")
    return terms


def _totals(terms: np.ndarray) -> np.ndarray:
    return terms.reshape(len(terms), -1).sum(axis=1)


def _beyond_the_edges(sizes: np.ndarray, grid: Grid) -> np.ndarray:
    """What the tails that were cut off would add, if they went on falling as they do over the outermost cells."""
    span, missing = max(int(_TAIL_SHARE * grid.count), 1), np.zeros(len(sizes))
    for number, axis in enumerate(grid.axes):
        profile = np.moveaxis(sizes, number + 1, 1).reshape(len(sizes), grid.count, -1).sum(axis=2)
        for is_wall, inwards in zip(axis.is_wall, (profile, profile[:, ::-1]), strict=True):
            if not is_wall:
                edge, inner = inwards[:, 0] + 1e-300, inwards[:, span] + 1e-300
                missing += edge / np.maximum((np.log(inner) - np.log(edge)) / span, 1 / grid.count)
    return missing
