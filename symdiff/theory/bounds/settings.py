"""The inverse of the error bounds: the γ, η and M that reach a given error."""

from __future__ import annotations

import bisect
import dataclasses
import math
from typing import Any

import sympy as sp

from symdiff.errors import ModelError
from symdiff.model.diffusion import Diffusion, require_model
from symdiff.runtime.arguments import MAX_COUNT, positive_number
from symdiff.tensor.nodes import Expr
from symdiff.theory.bounds.errors import Analysis, Bound, ErrorBounds
from symdiff.theory.problem import Params

_MAX_COOLINGS = 12
_MAX_UNPROVED = 4
_STEP_SIZES = [float(f"{10 ** (-tenth / 10):.2g}") for tenth in range(-60, 200)]


@dataclasses.dataclass(frozen=True)
class Settings:
    """A run whose expected optimisation error is at most ε, if `bounds.total` is certified.

    Attributes
    ----------
    gamma, step_size : float
    steps : int
    model : Diffusion
        The model at that γ, to be run with the same `params`.
    bounds : ErrorBounds
    """

    gamma: float
    step_size: float
    steps: int
    model: Diffusion
    bounds: ErrorBounds

    def __repr__(self) -> str:
        return f"gamma={self.gamma:g}, step_size={self.step_size:g}, steps={self.steps}\n{self.bounds}"


def settings_for(
    model: Diffusion, x0: Any, epsilon: Any, *, params: Params = None, timeout: float | None = 10
) -> Settings:
    """The γ, step size and number of steps for which `error_bounds` gives a total of at most ε.

    γ is raised until the suboptimality is at most ε/2. The step size is then the one that needs the fewest steps.

    Parameters
    ----------
    model : Diffusion
        If its γ is a symbol with no value in `params`, that symbol is chosen. Otherwise raising γ by a factor divides
        σσᵀ and C by it, as it does for the default σ.
    x0 : array_like
        The starting point.
    epsilon : float
    params : mapping, optional
        Values of the other parameters.
    timeout : float or None, default 10
        Seconds for each proof.

    Returns
    -------
    Settings
        With `gamma`, `step_size`, `steps`, `model` and `bounds`.

    Raises
    ------
    ModelError
        If the suboptimality cannot be certified, or the integration error has neither a bound nor leading terms.
    """
    epsilon = positive_number("epsilon", epsilon)
    factor, unproved = sp.S.One, 0
    for _ in range(_MAX_COOLINGS):
        cooled = _cooled(require_model(model), factor, params)
        analysis = Analysis(cooled, x0, params, timeout)
        gap = analysis.suboptimality()
        unproved += not gap.certified
        if gap.value <= epsilon / 2 or unproved == _MAX_UNPROVED:
            break
        rise = 1.05 * (2 * gap.value / epsilon) ** float(analysis.constants.theta) if gap.certified else 4
        factor = sp.Rational(f"{float(factor) * rise:.3g}")
    if gap.value > epsilon / 2:
        cause = f"for want of {gap.unproved[0]}" if gap.unproved else f"since raising γ leaves it at {gap.value:.3g}"
        raise ModelError(f"the suboptimality cannot be bounded by ε/2, {cause}. See sd.design, or use sd.minimize.")
    step_size, steps, integration = _shortest_run(analysis, (epsilon - gap.value) * (1 - 1e-12))
    return Settings(float(analysis.constants.gamma), step_size, steps, cooled, ErrorBounds(integration, gap))


def _cooled(model: Diffusion, factor: Expr, params: Params) -> Diffusion:
    inputs = model._inputs
    if inputs.gamma.is_Symbol and inputs.gamma.name not in model._parameters.by_name(params):
        return model.subs({inputs.gamma: factor})
    if factor == 1:
        return model
    return Diffusion._from_inputs(
        dataclasses.replace(
            inputs,
            objective=model.objective,
            density=None,
            gamma=inputs.gamma * factor,
            sigma=_scaled(inputs.sigma, 1 / sp.sqrt(factor)),
            stream=None if inputs.stream is None else _scaled(inputs.stream, 1 / factor),
        )
    )


def _scaled(coefficient: Expr, factor: Expr) -> Expr:
    if isinstance(coefficient, sp.Tuple):
        return sp.Tuple(*[factor * entry for entry in coefficient])
    if isinstance(coefficient, sp.Lambda):
        return sp.Lambda(coefficient.signature, factor * coefficient.expr)
    return factor * coefficient


def _shortest_run(analysis: Analysis, allowed: float) -> tuple[float, int, Bound]:
    longest = {step_size: analysis.integration(step_size, MAX_COUNT) for step_size in _STEP_SIZES}
    feasible = [step_size for step_size, bound in longest.items() if bound.value <= allowed]
    feasible = [step_size for step_size in feasible if longest[step_size].certified] or feasible
    if not feasible:
        smallest = longest[_STEP_SIZES[-1]]
        cause = f"for want of {smallest.unproved[0]}" if smallest.value == math.inf else "within 2⁵³ steps"
        raise ModelError(f"the integration error cannot be bounded by ε/2 {cause}. See sd.design, or use sd.minimize.")

    def fewest_steps(step_size: float) -> int:
        def suffices(steps: int) -> bool:
            return analysis.integration(step_size, steps).value <= allowed

        return bisect.bisect_left(range(MAX_COUNT), True, lo=1, key=suffices)

    # The bound is a term that falls with ηM plus one that rises with η, so the best η is near the largest.
    steps, step_size = min((fewest_steps(step_size), step_size) for step_size in feasible[:20])
    return step_size, steps, analysis.integration(step_size, steps)
