import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symdiff as sd
from tests.theory.models import (
    GAMMA_LAW,
    HEAVY,
    HEAVY_ANY_D,
    NORMAL,
    NU,
    OU,
    R2,
    ROTATING,
    UNDERDAMPED,
    c,
    d,
    gamma,
    gibbs,
    kappa,
    r2,
    t,
    v,
    x,
    y,
    z,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("n", [1, 2, 5])
def test_hermite_polynomials_are_eigenfunctions(n):
    hermite = sp.hermite_prob(n, x / sp.sqrt(v))
    assert sp.expand(sd.semigroup(OU, hermite, t) - sp.exp(-n * kappa * t) * hermite) == 0


@pytest.mark.parametrize(
    ("model", "g"),
    [
        (HEAVY, x**2 * y),
        (UNDERDAMPED, x**2),
        (sd.Diffusion([y, -x - 2 * y], [[0], [1]], [x, y]), x * y),  # a repeated rate
        (sd.Diffusion([sp.pi - sp.sqrt(2) * x], 1, x), x**2),
        (sd.Diffusion([c * x], x, x), x**3),  # no stationary law
    ],
)
def test_closed_forms_solve_the_backward_equation(model, g):
    u = sd.semigroup(model, g, t)
    assert sp.simplify(u.subs(t, 0) - g) == 0
    assert sp.simplify(sp.expand(u.diff(t) - model.generator(u))) == 0


def test_rotation_has_the_stated_sense():
    model = gibbs(r2 / 2, [x, y], stream=[[0, 2 * c], [-2 * c, 0]])
    assert sp.expand(sd.semigroup(model, x, t) - sp.exp(-t) * (x * sp.cos(c * t) - y * sp.sin(c * t))) == 0


def test_second_moment_in_any_dimension():
    decay = sp.exp(-(NU - 2) / (2 * gamma) * t)
    u = sd.semigroup(HEAVY_ANY_D, R2, t).xreplace({R2: z})
    assert sp.simplify(u - decay * z - 2 * d / (NU - 2) * (1 - decay)) == 0


def test_rates_without_a_closed_form():
    slope = sp.Matrix([[0, 1, 0], [0, 0, 1], [-1, -3, -2]])
    u = sd.semigroup(sd.Diffusion(slope * sp.Matrix([x, y, z]), 1, [x, y, z]), x, 0.5)
    series = sum(((slope / 2) ** n / sp.factorial(n) for n in range(1, 30)), sp.eye(3))
    assert [float(u.coeff(symbol)) for symbol in (x, y, z)] == pytest.approx(list(map(float, series[0, :])), rel=1e-13)


def test_backward_equation_on_a_grid():
    places, damping = np.array([0, 1, 5]), np.exp(-(1 - np.exp(-2)) / 2)
    np.testing.assert_allclose(sd.semigroup(NORMAL, sp.cos(x), 1)(places), np.cos(places / np.e) * damping, atol=1e-6)
    assert sd.semigroup(GAMMA_LAW, sp.exp(-x), 50)(1) == pytest.approx(4 / 9, abs=1e-5)
    rotated = sd.semigroup(ROTATING, sp.cos(x), 1)
    error = abs(rotated([1, 2]) - np.cos((np.cos(1) - 2 * np.sin(1)) / np.e) * damping)
    assert error < rotated.error < 1e-3


@pytest.mark.parametrize("g", [sp.exp(x**2), sp.exp(-(10**12) * (x - 1) ** 2)])
def test_what_the_grid_cannot_hold_is_refused(g):
    with pytest.raises(sd.ModelError, match=r"infinite|too coarse"):
        sd.semigroup(NORMAL, g, 1)(0)


def test_forward_equation_against_the_gaussian_solution():
    times = np.array([1, 0, 0.1, 1e4])
    result = sd.evolve_density(NORMAL, sp.exp(-8 * (x - 3) ** 2), times)
    decay = np.exp(-times)[:, None]
    law = stats.norm(3 * decay, np.sqrt(1 - decay**2 * 15 / 16))
    assert (np.abs(result.values - law.pdf(result.grid[0])) @ result.weights).max() < 1e-5
    np.testing.assert_allclose(result([0, 2, 99]), law.pdf([0, 2, 99]), atol=1e-5)
    np.testing.assert_allclose(result.expectation(x), 3 * decay[:, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "q0"),
    [
        (gibbs(2 * (x**2 - 1) ** 2, x), -1),
        (GAMMA_LAW, x * sp.exp(-x)),
        (gibbs(sp.log(1 + x**2) + sp.Abs(x), x), sp.Piecewise((1, sp.Abs(x) < 1), (0, True))),
        (HEAVY.subs({c: 5}), sp.exp(-((x - 3) ** 2) - y**2)),
        (gibbs(r2 / 2 + x**4 / 9, [x, y], sigma=[[1, 0], [0.5, 1]], stream=[[0, x], [-x, 0]]), sp.exp(-r2 + x)),
    ],
)
def test_mass_and_positivity_are_kept_on_the_way_to_the_target(model, q0):
    result = sd.evolve_density(model, q0, [0.5, 500])
    assert result.values.min() >= 0
    np.testing.assert_allclose(result.mass, 1, rtol=1e-12)
    target = sp.lambdify(model.state, sp.exp(model.log_density))(*np.meshgrid(*result.grid, indexing="ij"))
    target /= np.sum(target * result.weights)
    early, late = (np.sum(np.abs(values - target) * result.weights) for values in result.values)
    assert late < 1e-4 < early


@pytest.mark.parametrize("model", [ROTATING, sd.Diffusion([-x - y, x - y], 1, [x, y])])
def test_a_stream_turns_the_mass(model):
    result = sd.evolve_density(model, sp.exp(-((x - 2) ** 2) - y**2), 1)
    assert result.expectation(y)[0] == pytest.approx(2 * np.sin(1) / np.e, abs=1e-3)


def test_refusals():
    cubic = gibbs(x**4 + y**4 + z**4, [x, y, z])
    for call, message in [
        (lambda: sd.semigroup(cubic, x, 1), "supports.*sd.compile"),
        (lambda: sd.semigroup(NORMAL, sp.cos(x), t), "symbolic t"),
        (lambda: sd.semigroup(NORMAL, x, -1), "at least 0"),
        (lambda: sd.semigroup(OU, sp.cos(x), 1), "value for kappa, v"),
        (lambda: sd.evolve_density(cubic, [0, 0, 0], 1), "d ≤ 2.*sd.compile"),
        (lambda: sd.evolve_density(NORMAL, x * sp.exp(-(x**2)), 1), "negative"),
        (lambda: sd.evolve_density(NORMAL, x**2, 1), "not integrable"),
        (lambda: sd.evolve_density(NORMAL, 0, [1, -1]), "below 0"),
        (lambda: sd.evolve_density(GAMMA_LAW, -1, 1), "undefined"),
    ]:
        with pytest.raises(sd.SymdiffError, match=message):
            call()
