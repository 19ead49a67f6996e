"""Generated expressions and every supported function, against mpmath."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import symdiff as sd
from symdiff.compiler import Evaluator

x, y, c = sp.symbols("x y c", real=True)
POINTS = np.array([[0.3712, -1.2093], [-0.8317, 0.5941]])
NOISE = np.array([[[0.4, -1.1]], [[-0.7, 0.2]]])
STEP, C = 0.01, 0.625

UNARY = [
    sp.sin,
    sp.tanh,
    sp.atan,
    sp.erf,
    sp.Abs,
    lambda u: -u,
    lambda u: u**2,
    lambda u: u**3,
    lambda u: sp.cos(sp.pi * u),
    lambda u: sp.exp(-(u**2)),
    lambda u: sp.log(1 + u**2),
    lambda u: sp.log(1 + sp.exp(u)),
    lambda u: (2 + u**2) ** sp.Rational(-3, 2),
    lambda u: (1 + u**2) ** sp.Rational(1, 3),
]
BINARY = [sp.Add, sp.Mul, sp.Max, lambda u, v: u - 2 * v, lambda u, v: u / (1 + v**2), lambda u, v: c * u + v / 3]


def applied(function, *arguments):
    return function(*arguments)


expressions = st.recursive(
    st.sampled_from([x, y, x + y / 2, c * x - 1]),
    lambda inner: (
        st.builds(applied, st.sampled_from(UNARY), inner) | st.builds(applied, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=6,
)


def check_step(f, spread):
    """f and σ come from SymPy as they are; the derivatives are mpmath's numerical ones."""
    sigma = sp.Matrix([[1 + spread**2, 0], [x, 2]])
    simulator = sd.compile(sd.Diffusion.gibbs(f + c * y, [x, y], sigma=sigma), observe={"f": f})
    f_at, sigma_at = (sp.lambdify([x, y], expr.subs(c, C), "mpmath") for expr in (f + c * y, sigma))

    def flux(row, column):
        return lambda *at: mpmath.exp(-f_at(*at)) * (sigma_at(*at) * sigma_at(*at).T)[row, column]

    expected = []
    with mpmath.workdps(40):
        for point, (w,) in zip(POINTS, NOISE, strict=True):
            at = list(map(mpmath.mpf, point))
            rows = [mpmath.diff(flux(row, 0), at, (1, 0)) + mpmath.diff(flux(row, 1), at, (0, 1)) for row in (0, 1)]
            drift = np.array([float(row * mpmath.exp(f_at(*at)) / 2) for row in rows])
            expected.append(point + STEP * drift + np.sqrt(STEP) * np.array(sigma_at(*at).tolist(), float) @ w)
    pick = np.arange(33) % 2
    run = simulator.run(POINTS[pick], step_size=STEP, steps=1, noise=NOISE[pick], params={c: C}, threads=1)
    assert run.final == pytest.approx(np.array(expected)[pick], rel=1e-10, abs=1e-11)
    assert run.chain_mean["f"][0] == pytest.approx(float(f_at(*run.final[0])) - C * run.final[0, 1], abs=1e-10)


@settings(max_examples=50)
@given(expressions, expressions)
def test_generated_models_emulated(emulated, f, spread):
    check_step(f, spread)


@settings(max_examples=5)
@given(st.lists(expressions, min_size=4, max_size=4), expressions)
def test_generated_models_in_machine_code(terms, spread):
    check_step(sp.Add(*terms), spread)


ANYWHERE = [-30.0, -2.5, -0.4, 1e-9, 0.7, 3.0, 25.0]
FUNCTIONS = {
    "exp sin cos tan cot sec csc atan acot sinh cosh tanh coth sech csch asinh acsch erf erfc": ANYWHERE,
    "Abs sign Heaviside floor ceiling": [*ANYWHERE, 0.0],
    "log sqrt gamma loggamma digamma trigamma": [1e-9, 0.7, 3.5, 150.0],
    "asin acos atanh": [-0.9, 1e-9, 0.5],
    "asec acsc acoth acosh": [1.25, 3.0, 1e9],
    "asech": [1e-9, 0.5],
}


@pytest.mark.parametrize("names", FUNCTIONS)
def test_functions(names):
    exprs = [getattr(sp, name)(x) for name in names.split()]
    check_values(exprs, FUNCTIONS[names])


def test_powers_and_cancelling_forms():
    exponents = [-20, -7, -2, -sp.S(5) / 2, -sp.S.Half, sp.S(3) / 2, sp.S(4) / 3, 5, 12, 21, x]
    exprs = [x**exponent for exponent in exponents] + [2**x, sp.exp(x) - 1, sp.log(1 + x), sp.sin(sp.pi * x)]
    exprs.append(sp.cosh(x) ** -2)
    check_values([*exprs, sp.Mod(x, 2), sp.Min(x, 1, x**2), sp.atan2(x, -2)], [1e-9, 0.75, 2.125, 31.5])


def check_values(exprs, points):
    found = Evaluator(sd.Diffusion(0, 1, x), exprs)(np.array(points)[:, None])
    for expr, values in zip(exprs, found, strict=True):
        exact = [float(expr.subs(x, sp.Rational(point)).evalf(30)) for point in points]
        assert values == pytest.approx(exact, rel=1e-14, abs=0), expr


def test_conditions_count_as_zero_or_one():
    conditions = [x > 0, (x > -1) & ~(x >= 2), sp.Xor(x > 0, x > 1), sp.Eq(x, 2) | sp.Ne(x**2, 4), sp.true]
    points = [-2, 0, 0.5, 2]
    found = Evaluator(sd.Diffusion(0, 1, x), conditions)(np.array(points)[:, None])
    assert np.array_equal(found, [[bool(condition.subs(x, point)) for point in points] for condition in conditions])
