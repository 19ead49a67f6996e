"""The semigroup Pₜg(x) = E[g(Zₜ) | Z₀ = x], which solves the backward equation ∂ₜu = 𝒜u."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy as sp
from scipy import ndimage, sparse

from symdiff.errors import ArgumentError, ArgumentTypeError, ModelError
from symdiff.model.diffusion import Diffusion
from symdiff.tensor.nodes import Expr
from symdiff.tensor.numbers import as_sympy, exact
from symdiff.theory import integrals
from symdiff.theory.flow import evolve_polynomial
from symdiff.theory.grid import planning
from symdiff.theory.grid.axes import Axis, Grid
from symdiff.theory.grid.exponential import Exponential
from symdiff.theory.numerics.evaluation import Evaluation, overflow_safe
from symdiff.theory.numerics.quadrature import integrate
from symdiff.theory.points import as_points, shaped
from symdiff.theory.poisson_equation import polynomial_diffusion
from symdiff.theory.problem import Params, Problem


def semigroup(model: Diffusion, g: Any, t: Any, *, params: Params = None) -> Any:
    """Pₜg, the mean of g(Zₜ) as a function of the starting point.

    Parameters
    ----------
    model : Diffusion
    g : expression
        A function of the state.
    t : number or expression
        The time. It may be symbolic if there is a closed form.
    params : mapping, optional
        Values of parameters. A closed form keeps those that are left out as symbols.

    Returns
    -------
    expression or GridFunction
        An expression for a polynomial g under a polynomial diffusion. For other problems with d ≤ 2, a function of
        points, which solves the backward equation on a grid that suits them.

    Raises
    ------
    ModelError
        If neither method applies.
    """
    problem = Problem("semigroup", model, g, params)
    time = _read_time(t, problem)
    if (closed := polynomial_diffusion(problem)) is not None:
        diffusion, to_user = closed
        if time.is_number:
            return to_user(evolve_polynomial(diffusion, time))
        stand_in = sp.Dummy(real=True)
        return to_user(evolve_polynomial(diffusion, stand_in)).xreplace({stand_in: time})
    if not problem.has_dimension_at_most(planning.MAX_DIM):
        raise ModelError(
            "semigroup supports polynomial observables of polynomial diffusions (b affine, a quadratic), and other "
            f"problems with d ≤ {planning.MAX_DIM}. This one is neither. {planning.BY_SIMULATION}"
        )
    if not time.is_number:
        raise ModelError(
            "a symbolic t needs a polynomial observable and a polynomial diffusion (b affine, a quadratic). Give t a "
            f"value, and the backward equation is solved on a grid. {planning.BY_SIMULATION}"
        )
    return GridFunction(problem, float(time))


def _read_time(t: Any, problem: Problem) -> Expr:
    time = as_sympy(t, "t")
    if not isinstance(time, sp.Expr) or time.is_Matrix:
        raise ArgumentTypeError("t must be one number or scalar expression.")
    if time.is_negative or time.is_real is False or time.has(sp.nan):
        raise ArgumentError(f"t must be finite and at least 0, but is {t}. For the limit t → ∞, use expectation.")
    if time.has(*problem.model._symbols.reserved):
        raise ArgumentError(f"t must not depend on the state, but is {t}.")
    time = time.xreplace({number: exact(number) for number in time.atoms(sp.Float)})
    values = problem.model_params
    return time.xreplace({symbol: exact(values[symbol.name]) for symbol in time.free_symbols if symbol.name in values})


class GridFunction:
    """Pₜg, to be called on points. Each call solves on a grid around them, so ask for all the points at once.

    Attributes
    ----------
    error : float or None
        The estimated absolute error of the last call, at its worst point.
    """

    def __init__(self, problem: Problem, time: float) -> None:
        self._planner = planning.Planner(problem)
        self._g = overflow_safe(problem.g, self._planner.x)
        self._time = time
        self.error: float | None = None

    def __repr__(self) -> str:
        return f"<numerical function of points: the semigroup at t = {self._time:g}>"

    def __call__(self, points: Any) -> Any:
        """Pₜg at points of shape (..., d). In one dimension the last axis may be left out."""
        planner = self._planner
        array, shape = as_points(points, planner.dim)
        if self._time == 0:
            self.error = 0.0
            return shaped(np.array(Evaluation(planner.x, array.T)(self._g)), shape)
        start = planner.around(array, self._time)
        middle = Grid([Axis(marginal.places, [marginal]) for marginal in start.marginals], 16)
        typical = np.nanmean(np.abs(planner.averages(self._g, middle))) or 1.0
        axes = planner.axes(start, self._time, lambda grid: typical + np.abs(self._finite_averages(grid)))

        # Errors count against the mean of |g|, except where that is negligible.
        coarsest = Grid(axes, planning.SIZES[planner.dim][0])
        size = np.abs(self._solve(coarsest, sp.Abs(self._g, evaluate=False), array, typical)) + 1e-3 * typical
        levels: list[np.ndarray] = []
        for count in planning.SIZES[planner.dim]:
            grid = Grid(axes, count)
            levels.append(self._solve(grid, self._g, array, typical))
            if len(levels) < 3:
                continue
            coarser, finer = levels[-2:] + np.diff(levels[-3:], axis=0) / planner.process.refinement_gain
            errors = np.abs(finer - coarser) / 2
            if (errors / size).max() < planning.TARGET_ERROR[planner.dim]:
                break
        error = max((errors / size).max(), planner.unseen_share_of_target(grid), self._unseen_share_of_g(grid))
        integrals.accept(error, "the semigroup", "the grid is too coarse", planning.BY_SIMULATION, planning.QUIET_ERROR)
        self.error = float(errors.max())
        return shaped(finer, shape)

    def _finite_averages(self, grid: Grid) -> np.ndarray:
        return np.clip(np.nan_to_num(self._planner.averages(self._g, grid)), -1e290, 1e290)

    def _solve(self, grid: Grid, observable: Expr, points: np.ndarray, typical: float) -> np.ndarray:
        generator, inside = self._planner.process.rates(grid)
        g = np.where(inside, self._planner.averages(observable, grid), 0)
        if not np.isfinite(g).all():
            raise ModelError("g is undefined or overflows where the process may go. Its mean may be infinite.")
        # Scaled, so that huge values far out do not swamp the rest.
        scale = typical + ndimage.maximum_filter(np.abs(g), grid.count // 16).ravel()
        scaled = sparse.diags_array(1 / scale) @ generator @ sparse.diags_array(scale)
        solved = (scale * Exponential(scaled, 1e-10)(g.ravel() / scale, self._time)).reshape(grid.shape)
        return grid.interpolate(solved, points)

    def _unseen_share_of_g(self, grid: Grid) -> float:
        """Compare the grid with quadrature, which finds a narrow feature of g, on one integral."""
        x = self._planner.x
        windows = [
            (faces[grid.count // 2], faces[grid.count * 3 // 4] - faces[grid.count // 4]) for faces in grid.faces
        ]
        window = -sum(((symbol - centre) / width) ** 2 for symbol, (centre, width) in zip(x, windows, strict=True))
        box = sp.And(
            *[(symbol >= faces[0]) & (symbol <= faces[-1]) for symbol, faces in zip(x, grid.faces, strict=True)]
        )
        integral = integrate(x, window + sp.Piecewise((0, box)), self._g, tolerance=1e-3)
        if not np.isfinite(integral.value):
            return np.inf
        on_grid = np.nansum(self._planner.averages(self._g * sp.exp(window), grid) * grid.volumes)
        return 0.0 if integral.log_scale == -np.inf else abs(on_grid * np.exp(-integral.log_scale) - integral.value) / 4
