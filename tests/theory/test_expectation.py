import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

import symdiff as sd
from tests.theory.models import (
    COLUMN,
    GAMMA_LAW,
    HEAVY,
    HEAVY_ANY_D,
    NORMAL,
    NU,
    OU,
    R2,
    X,
    c,
    d,
    gamma,
    gibbs,
    heavy_tail,
    i,
    kappa,
    r2,
    same,
    t,
    v,
    x,
    y,
    z,
)

from_density = sd.Diffusion.from_density


def test_heavy_tail_moments_in_any_dimension():
    second = 2 * d / (NU - 2)
    assert same(sd.expectation(HEAVY_ANY_D, R2), second)
    assert same(sd.expectation(HEAVY_ANY_D, R2**2), 2 * (d + 2) * second / (NU - 4))
    assert same(sd.expectation(HEAVY_ANY_D, sp.Sum(X[i] ** 4, (i, 0, d - 1))), 12 * d / (NU - 2) / (NU - 4))
    mean = sd.expectation(HEAVY_ANY_D, HEAVY_ANY_D.objective)
    assert same(mean, c * (sp.digamma(gamma * c) - sp.digamma(gamma * c - d / 2)))


@pytest.mark.parametrize("state", ["symbols", "indexed", "column"])
def test_heavy_tail_values_for_every_kind_of_state(state):
    square, state = {"symbols": (r2, [x, y]), "indexed": (R2, X), "column": ((COLUMN.T * COLUMN)[0, 0], COLUMN)}[state]
    model = heavy_tail(square, state)
    params = {"c": 5} if square == r2 else {"c": 5, "d": 2}
    means = [sd.expectation(model, g, params=params) for g in (square, square**2, model.objective, square**4)]
    assert means == [sp.Rational(2, 3), sp.Rational(4, 3), sp.Rational(5, 4), sp.oo]


def test_a_formal_solution_is_never_returned():
    mean = sd.expectation(HEAVY, r2)
    assert [mean.subs(c, value) for value in (5, 2, 1.5, 1)] == [sp.Rational(2, 3), sp.oo, sp.oo, sp.nan]
    assert sd.expectation(HEAVY, -r2, params={c: 2}) == -sp.oo
    multiplicative = sd.Diffusion([1 - x], x, x)  # an inverse gamma law of shape 3
    assert [sd.expectation(multiplicative, x**n) for n in (2, 4)] == [2, sp.oo]
    coupled = sd.Diffusion([-x + y, -2 * y], [sp.sqrt(1 + 9 * y**2), sp.sqrt(1 + 9 * x**2)], [x, y])
    with pytest.raises(sd.ModelError, match="no stationary law"):
        sd.expectation(coupled, r2)


@pytest.mark.parametrize(("g", "weight"), [(x, 1.4), (x**2 - y**2, 2), (x * sp.log(2 + r2), 1.5)])
def test_an_undefined_mean_is_not_zero_by_symmetry(g, weight):
    with pytest.raises(sd.ModelError, match="no mean"):
        sd.expectation(HEAVY, g, params={c: weight})


@pytest.mark.parametrize(
    ("model", "g"),
    [
        (NORMAL, sp.exp(x**2)),
        (NORMAL, 1 / x**2),
        (gibbs(sp.log(1 + (x - 1) ** 2), x), sp.Abs(x)),
        (from_density(sp.exp(-(x**2)) + 1e-12 / (1 + x**2), x), sp.Abs(x)),
        (gibbs(2 * sp.log(1 + r2) + sp.atan(x), [x, y]), x**2),
    ],
)
def test_quadrature_finds_an_infinite_mean(model, g):
    assert sd.expectation(model, g) == sp.oo


@pytest.mark.parametrize(
    "model",
    [
        gibbs(x, x),
        gibbs(x**2, [x, y]),
        gibbs(2 * x + 2 * sp.log(x), x, sigma=sp.sqrt(x)),
        sd.Diffusion([x], 1, x),
        HEAVY.subs({c: 1}),
    ],
)
def test_a_density_that_is_not_integrable_is_refused(model):
    with pytest.raises(sd.ModelError, match="not integrable"):
        sd.expectation(model, x)


def test_polynomial_diffusions_given_by_their_drift():
    assert [sd.expectation(OU, x**n) for n in (1, 2, 3, 4)] == [0, v, 0, 3 * v**2]
    assert same(sd.expectation(sd.Diffusion([kappa * (v - x)], c * sp.sqrt(x), x), x**2), v**2 + v * c**2 / (2 * kappa))
    assert sd.expectation(sd.Diffusion([y, -kappa * x - c * y], [[0], [sp.sqrt(2)]], [x, y]), x**2) == 1 / (c * kappa)
    rate = sp.Symbol("rate", real=True)
    variance = sd.expectation(sd.Diffusion([-rate * x], 1, x), x**2)
    assert [variance.subs(rate, value) for value in (2, -2)] == [sp.Rational(1, 4), sp.nan]


@settings(max_examples=8)
@given(st.lists(st.integers(-3, 3), min_size=9, max_size=9))
def test_linear_models_agree_with_the_lyapunov_equation(entries):
    slope = np.reshape(entries, (3, 3)) - 10 * np.eye(3, dtype=int)
    data = sp.MatrixSymbol("B", 3, 3)
    state = sp.MatrixSymbol("Z", 3, 1)
    mean = sd.expectation(sd.Diffusion(data * state, 1, state), state[0, 0] * state[1, 0], params={data: slope})
    assert float(mean) == pytest.approx(linalg.solve_continuous_lyapunov(slope, -np.eye(3))[0, 1], abs=1e-14)


def test_generalised_gibbs_means_do_not_depend_on_the_quadratic_form():
    f = 3 + (x - 1) ** 2 + (x - 1) * y + 2 * y**2
    assert sd.expectation(gibbs(f, [x, y], theta=0.5, f_min=3), f) == 3 + 6
    assert sd.expectation(gibbs(f, [x, y], gamma=gamma), f - 3) == 1 / gamma
    for j in 2, 3:
        product = sp.prod([j * d / 2 + k for k in range(j)]) / gamma**j
        assert same(sd.expectation(gibbs(R2, X, gamma=gamma, theta=sp.Rational(1, j)), R2), product)


@settings(max_examples=4)
@given(st.floats(-1e5, 1e5), st.integers(-4, 1), st.integers(0, 4))
def test_a_narrow_or_far_mode_is_found(place, log_width, log_odds):
    place, width, odds = sp.Rational(round(place * 100), 100), sp.Integer(10) ** log_width, sp.Integer(10) ** -log_odds
    model = from_density(sp.exp(-(x**2) / 2) + odds / width * sp.exp(-(((x - place) / width) ** 2) / 2), x)
    assert float(sd.expectation(model, x)) == pytest.approx(float(place * odds / (1 + odds)), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "g", "truth"),
    [
        (NORMAL, c * sp.cosh(2 * x), 2 * sp.exp(2)),
        (
            NORMAL,
            c * sp.Piecewise((1, (x > 8) & (x < 8.001)), (0, True)),
            sp.erfc(8 / sp.sqrt(2)) - sp.erfc(sp.Rational(8001, 1000) / sp.sqrt(2)),
        ),
        (GAMMA_LAW, c * sp.log(x), 2 * (sp.digamma(2) - sp.log(2))),
        (gibbs(10**20 * x**2 / 2, x), sp.cos(c * 10**10 * x), sp.exp(-2)),
        (gibbs((1 - x) ** 2 + 100 * (y - x**2) ** 2, [x, y]), c * y, 3),
        (gibbs(y**2 / 2 + x**2 * sp.exp(-y) / 2 + y / 2, [x, y]), c * x**2, 2 * sp.exp(0.5)),
        (gibbs((x**2 + (y - x) ** 2 + (z - y) ** 2) / 2, [x, y, z]), sp.cos(z / c), sp.exp(-3 / 8)),
        (from_density(sp.exp(-r2) + 1e4 * sp.exp(-1e4 * ((x - 50) ** 2 + (y + 70) ** 2)), [x, y]), c * x, 50),
        (sd.Diffusion([-sp.tanh(x)], sp.sqrt(2), x), c * x**2, sp.pi**2 / 2),
        (sd.Diffusion([y, -x - y], [[0], [sp.sqrt(2)]], [x, y]), c * sp.cos(x + y), 2 / sp.E),
    ],
)
def test_quadrature_against_closed_forms(model, g, truth):
    assert float(sd.expectation(model, g, params={c: 2})) == pytest.approx(float(truth), rel=1e-8, abs=0)


def test_quadrature_in_many_dimensions():
    def ratio(g, density, ends):
        return float(mpmath.quad(lambda s: g(s) * density(s), ends) / mpmath.quad(density, ends))

    radial = sd.expectation(gibbs(R2**2 / 4 - R2, X), R2, params={d: 400})
    assert float(radial) == pytest.approx(
        ratio(lambda s: s, lambda s: (s / 21) ** 199 * mpmath.exp(s - s * s / 4 + 89), [10, 18, 21, 24, 35])
    )
    separable = sd.expectation(gibbs(sp.Sum(X[i] ** 2 - sp.cos(3 * X[i]), (i, 0, d - 1)), X), R2, params={d: 10})
    assert float(separable) == pytest.approx(
        10 * ratio(lambda s: s * s, lambda s: mpmath.exp(mpmath.cos(3 * s) - s * s), range(8))
    )


def test_refusals_name_the_cause_and_the_remedy():
    state = sp.symbols("x:4")
    for model, g, message in [
        (gibbs(sum(a**4 for a in state) + sp.prod(state), state), state[0], "supports.*sd.compile"),
        (gibbs(x**4 + c * x, x), x, "value for c"),
        (sd.Diffusion([-t * x], 1, x, time=t), x, "time"),
        (NORMAL, sp.log(x), "undefined"),
        (gibbs((x - 10**20) ** 2 + sp.sin(x), x), x, "did not converge"),
        (from_density(1 / ((2 + sp.Abs(x)) * sp.log(2 + sp.Abs(x))), x), sp.atan(x), "too slowly"),
    ]:
        with pytest.raises(sd.SymdiffError, match=message):
            sd.expectation(model, g)
    with pytest.raises(ValueError, match="Did you mean kappa"):
        sd.expectation(OU, x, params={"kapa": 1})


def test_slow_convergence_is_a_warning():
    with pytest.warns(RuntimeWarning, match="relative error"):
        mean = sd.expectation(gibbs(sp.log(1 + x**2), x), sp.cos(3 * x))
    assert float(mean) == pytest.approx(np.exp(-3), abs=1e-6)


def test_importing_theory_loads_no_numba():
    subprocess.run([sys.executable, "-c", "import sys, symdiff.theory; assert 'numba' not in sys.modules"], check=True)
