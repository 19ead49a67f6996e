"""Try to break a verdict with plain SymPy, NumPy and mpmath, sharing no code with the prover."""

import mpmath
import numpy as np
import sympy as sp
from scipy.optimize import minimize

import symdiff as sd

# Work, not time, should end a search in the tests, however loaded the machine is.
PATIENT = {"timeout": 600}


def norm_squared(entries):
    return sum(entry**2 for entry in entries)


def generator(model, function):
    x = list(model.state)
    gradient = sp.Matrix([function]).jacobian(x)
    return (gradient * model.drift)[0] + (model.covariance * gradient.jacobian(x)).trace() / 2


def highest(expr, x, extra=()):
    """The largest value found: by sampling at many scales and climbing in floats, then evaluated at 60 digits."""
    fast, precise = sp.lambdify(x, expr, ["scipy", "numpy"], cse=True), sp.lambdify(x, expr, "mpmath", cse=True)
    random = np.random.default_rng(0)
    points = random.standard_normal((6000, len(x))) * 10.0 ** random.uniform(-2, 4, (6000, 1))
    with np.errstate(all="ignore"):
        values = np.nan_to_num(fast(*points.T) + np.zeros(len(points)), nan=-np.inf, posinf=-np.inf)
        starts = points[np.argsort(-values)[:3]]
        options = {"maxfev": 300}
        climbed = [minimize(lambda p: -fast(*p), start, method="Nelder-Mead", options=options).x for start in starts]
    with mpmath.workdps(60):
        candidates = [*starts, *climbed, *extra, *(1e9 * points[:5])]
        return max(precise(*map(mpmath.mpf, point)) for point in candidates)


def at_most(value, bound):
    with mpmath.workdps(60):
        return value <= mpmath.mpf(sp.N(bound, 60)) + mpmath.mpf(10) ** -20


def best_beta(verdict, model=None, values=None, extra=()):
    """What the search reaches of sup(𝒜V + αV), after checking that it does not exceed β."""
    model = model or verdict.model
    function = norm_squared(model.state) if verdict.lyapunov is None else verdict.lyapunov
    alpha, beta = (constant.subs(values or {}) for constant in (verdict.alpha, verdict.beta))
    reached = highest(generator(model, function) + alpha * function, model.state, extra)
    assert alpha > 0
    assert at_most(reached, beta)
    return reached


def check_growth(verdict, model=None, values=None, extra=()):
    model = model or verdict.model
    x, constants = model.state, {name: value.xreplace(values or {}) for name, value in verdict.constants.items()}
    drift, size = norm_squared(model.drift), norm_squared(x)
    excess = sp.sqrt(drift) + sp.sqrt(model.covariance.trace()) - constants["constant"] * sp.sqrt(size)
    assert at_most(highest(excess, x, extra), constants["constant"])
    assert at_most(highest(drift - constants["b2"] * size, x, extra), constants["b0"])
    assert at_most(highest(model.covariance[0, 0] - constants["a2"] * size, x, extra), constants["a0"])


def far_along(witness, expr, t=10**40):
    with mpmath.workdps(500):
        point = [mpmath.mpf(sp.N(value.subs(witness.t, t), 500)) for value in witness.point.values()]
        return sp.lambdify(list(witness.point), expr, "mpmath")(*point)


def judge(known):
    """Check both verdicts on a model against its labels, and say how many were decided."""
    dissipativity = sd.dissipativity(known.model, alternative=False, **PATIENT)
    growth = sd.growth(known.model, **PATIENT)
    assert dissipativity.status in ("unknown", "proved" if known.dissipative else "refuted")
    assert growth.status in ("unknown", "proved" if known.linear_growth else "refuted")
    if dissipativity and known.alpha_sup.is_finite:
        assert known.alpha_sup / 2 <= dissipativity.alpha <= known.alpha_sup
    return dissipativity, growth
