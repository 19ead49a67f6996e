"""Estimates of the two errors, for models whose bounds cannot be certified."""

from __future__ import annotations

import functools
import math

import numpy as np
import sympy as sp

from symdiff.errors import DivergenceError, ModelError, SymdiffError
from symdiff.runtime import Run
from symdiff.tensor.nodes import Expr
from symdiff.theory.integrals import NoLawError
from symdiff.theory.poisson_equation import solve_poisson
from symdiff.theory.problem import Problem
from symdiff.theory.stationary import stationary_mean

_CHAINS = 128
_MOST_STEPS = 20_000
_RELAXATIONS = 3


class Estimates:
    def __init__(self, problem: Problem, start: np.ndarray) -> None:
        """`problem` has the objective as its observable."""
        self._problem, self._start = problem, start

    @functools.cached_property
    def leading_terms(self) -> tuple[float, float] | None:
        """The sizes of the integration error's coefficients of 1/(ηM) and η, if the Poisson equation gives them."""
        problem = self._problem
        try:
            solved = solve_poisson(problem)
            if isinstance(solved.solution, sp.Expr):
                of_u = problem.about(solved.solution)
                at_start = self._at_start(of_u) - stationary_mean(of_u)
            else:
                at_start = solved.solution(self._start[None])[0] - solved.solution.mean()
            terms = abs(float(at_start)), abs(float(solved.euler_bias))
        except SymdiffError:
            return None
        return terms if all(map(math.isfinite, terms)) else None

    def forgets_start(self, duration: float) -> bool:
        """Whether a run is long beside the time that f takes to relax, as the leading terms assume."""
        if self.leading_terms is None or self._computed_mean is None:
            return False
        first_error = abs(float(self._at_start(self._problem)) - self._computed_mean)
        return self.leading_terms[0] <= first_error * duration / _RELAXATIONS

    def _at_start(self, problem: Problem) -> Expr:
        if problem.explicit is not None:
            return problem.g.xreplace(dict(zip(problem.explicit.x, map(sp.Float, self._start), strict=True)))
        coordinates = {problem.form.x[axis]: value for axis, value in enumerate(map(sp.Float, self._start))}
        return problem.indexed_g.doit().xreplace(coordinates)

    def _average(self, scheme: str, start: np.ndarray, step_size: float, steps: int, burn_in: int) -> Run:
        from symdiff.simulator import compile

        simulator = compile(self._problem.model, scheme=scheme, observe={"f": self._problem.user_g})
        params = self._problem.model_params
        return simulator.run(
            start, step_size=step_size, steps=steps, burn_in=burn_in, chains=_CHAINS, seed=0, params=params
        )

    @functools.cached_property
    def _minimum(self) -> tuple[np.ndarray, float]:
        from symdiff.optimize import minimize

        found = minimize(self._problem.model, None, self._start, params=self._problem.model_params, seed=0)
        return found.x, float(found.fun)

    @functools.cached_property
    def _computed_mean(self) -> float | None:
        try:
            return float(stationary_mean(self._problem))
        except NoLawError:
            raise
        except ModelError:
            return None

    def _stationary_mean(self, step_size: float) -> float:
        """p(f), or ∞ if it could not be found."""
        if self._computed_mean is not None:
            return self._computed_mean
        try:
            run = self._average("metropolis", self._minimum[0], step_size, _MOST_STEPS, _MOST_STEPS // 4)
        except (ModelError, DivergenceError):
            return math.inf
        return float(run.mean["f"]) if (run.acceptance_rate or 0) > 0.01 else math.inf

    def integration(self, step_size: float, steps: int) -> float:
        """The error of simulated chains, plus two standard errors. A long run is continued at its late average."""
        taken = min(steps, _MOST_STEPS)
        try:
            run = self._average("euler", self._start, step_size, taken, 0)
            late = run if taken == steps else self._average("euler", run.final, step_size, taken, 0)
        except DivergenceError:
            return math.inf
        shares = np.array([taken, steps - taken]) / steps
        mean, spread = shares @ [[each.mean["f"], each.stderr["f"]] for each in (run, late)]
        return float(abs(mean - self._stationary_mean(step_size)) + 2 * spread)

    def suboptimality(self, step_size: float) -> float:
        return max(self._stationary_mean(step_size) - self._minimum[1], 0)
