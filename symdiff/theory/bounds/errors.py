"""The optimisation error of the Euler chain: integration error plus expected suboptimality."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from typing import Any

import numpy as np

from symdiff.errors import ArgumentError, ModelError
from symdiff.model.diffusion import Diffusion, require_model
from symdiff.runtime.arguments import positive_number, whole_number
from symdiff.theory.bounds import certified, formulas
from symdiff.theory.bounds.constants import Constants, UnprovedError
from symdiff.theory.bounds.estimates import Estimates
from symdiff.theory.points import as_points
from symdiff.theory.problem import Params, Problem

_INTEGRATION_BOUNDS = {"contraction": certified.by_contraction, "the Poisson equation": certified.by_poisson_equation}


@dataclasses.dataclass(frozen=True)
class Bound:
    """A figure that converts with `float()`.

    Attributes
    ----------
    value : float
        It is infinite if nothing could be said.
    certified : bool
        Whether it is a proved upper bound, rounded upwards. Otherwise it is an estimate.
    method : str
    unproved : tuple of str
        The hypotheses that stand between an estimate and a certified bound.
    """

    value: float
    certified: bool
    method: str
    unproved: tuple[str, ...] = ()

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        missing = f"; not certified for want of {', and '.join(self.unproved)}" if self.unproved else ""
        return f"{self.value:<10.6g} {'certified' if self.certified else 'estimate'}, by {self.method}{missing}"


@dataclasses.dataclass(frozen=True)
class ErrorBounds:
    """E minₙ f(Xₙ) − f* ≤ `total`.

    Attributes
    ----------
    integration : Bound
        On |(1/M) Σₙ E f(Xₙ) − p(f)|.
    suboptimality : Bound
        On p(f) − f*.
    total : Bound
    """

    integration: Bound
    suboptimality: Bound

    @property
    def total(self) -> Bound:
        first, second = self.integration, self.suboptimality
        unproved = tuple(dict.fromkeys(first.unproved + second.unproved))
        value = math.nextafter(first.value + second.value, math.inf)
        return Bound(value, first.certified and second.certified, "the sum", unproved)

    def __repr__(self) -> str:
        return "\n".join(f"{name:<14}{getattr(self, name)}" for name in ("integration", "suboptimality", "total"))


def error_bounds(
    model: Diffusion, x0: Any, *, step_size: Any, steps: Any, params: Params = None, timeout: float | None = 10
) -> ErrorBounds:
    """Bound the expected gap between the least f that the Euler chain finds and the minimum of f.

    Where the prover cannot supply a bound's constants, the figure is an estimate and names what is missing.

    Parameters
    ----------
    model : Diffusion
        One with an objective.
    x0 : array_like
        The starting point.
    step_size : float
    steps : int
    params : mapping, optional
        Values of all parameters.
    timeout : float or None, default 10
        Seconds for each proof.

    Returns
    -------
    ErrorBounds
        With `integration`, `suboptimality` and `total`.
    """
    step_size, steps = positive_number("step_size", step_size), whole_number("steps", steps, 1)
    return Analysis(model, x0, params, timeout).bounds(step_size, steps)


class Analysis:
    """One model and start, for which the errors of many runs may be asked."""

    def __init__(self, model: Diffusion, x0: Any, params: Params, timeout: float | None) -> None:
        if require_model(model).objective is None:
            raise ModelError(
                "error bounds concern an objective, and this model has only a drift. Build it with Diffusion.gibbs, or "
                "measure the bias of an observable with sd.compile(model, observe=...).estimate_bias."
            )
        points, _ = as_points(x0, model._parameters.bind(params, partial=True).dim, "x0")
        if len(points) > 1:
            raise ArgumentError(f"x0 must be one point, but holds {len(points)}.")
        self.start: np.ndarray = points[0]
        values = model._parameters.bind(params, len(self.start))
        if values.swept or values.scheduled:
            raise ArgumentError(f"{', '.join([*values.swept, *values.scheduled])} must be one number here.")
        problem = Problem("error_bounds", model, model.objective, values.fixed | model._parameters.by_name(params))
        self.constants, self.estimates = Constants(problem, timeout), Estimates(problem, self.start)

    def bounds(self, step_size: float, steps: int) -> ErrorBounds:
        integration, suboptimality = self.integration(step_size, steps), self.suboptimality()
        if not integration.certified and not (
            integration.value < math.inf and self.estimates.forgets_start(step_size * steps)
        ):
            value = self.estimates.integration(step_size, steps)
            integration = Bound(value, False, "simulation", integration.unproved)
        if not suboptimality.certified:
            value = self.estimates.suboptimality(step_size)
            suboptimality = Bound(value, False, "p(f) less the least f found", suboptimality.unproved)
        return ErrorBounds(integration, suboptimality)

    def suboptimality(self) -> Bound:
        """The certified bound, or an infinite figure that says why there is none."""
        try:
            value = formulas.rounded_up(certified.suboptimality(self.constants, self.start))
        except UnprovedError as error:
            return Bound(math.inf, False, "nothing", error.args)
        return Bound(value, True, "the entropy bound")

    def integration(self, step_size: float, steps: int) -> Bound:
        """The best figure that needs no simulation."""
        found, unproved = [], []
        for method, bound in _INTEGRATION_BOUNDS.items():
            try:
                found.append(
                    Bound(formulas.rounded_up(bound(self.constants, self.start, step_size, steps)), True, method)
                )
            except UnprovedError as error:
                unproved.append(error.args)
        if found:
            return min(found, key=float)
        # Contraction has the weaker hypotheses.
        if not self._is_stable(step_size) or self.estimates.leading_terms is None:
            return Bound(math.inf, False, "nothing", unproved[0])
        transient, bias = self.estimates.leading_terms
        return Bound(transient / (step_size * steps) + bias * step_size, False, "the leading terms", unproved[0])

    def _is_stable(self, step_size: float) -> bool:
        """Whether the chain's second moment is proved to stay bounded. An expansion in η cannot see it diverge."""
        with contextlib.suppress(UnprovedError):
            return bool(step_size * self.constants.growth()[1] < self.constants.dissipativity()[0])
        return False
