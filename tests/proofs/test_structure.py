"""Sums are decided whole. Their constants are checked against NumPy formulas."""

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import minimize
from scipy.special import expit

import symdiff as sd
from symdiff.proofs import bounds
from tests.proofs import attack
from tests.proofs.attack import PATIENT

d, n = sp.symbols("d n", integer=True, positive=True)
i, j = sp.symbols("i j", integer=True)
ridge = sp.Symbol("ridge", positive=True)
x, A, y = sp.IndexedBase("x", shape=(d,)), sp.IndexedBase("A", shape=(n, d)), sp.IndexedBase("y", shape=(n,))
size = sp.Sum(x[j] ** 2, (j, 0, d - 1))
z = sp.Sum(A[i, j] * x[j], (j, 0, d - 1))
residual = z - y[i]

# Each loss with its derivative in z.
LOSSES = {
    "squares": (residual**2 / 2, lambda z, y: z - y),
    "logistic": (sp.log(1 + sp.exp(-y[i] * z)), lambda z, y: -y * expit(-y * z)),
    "cauchy": (sp.log(1 + residual**2), lambda z, y: 2 * (z - y) / (1 + (z - y) ** 2)),
    "hinge": (sp.Max(0, 1 - y[i] * z), lambda z, y: -y * (y * z < 1)),
    "sigmoid": ((y[i] - 1 / (1 + sp.exp(-z))) ** 2, lambda z, y: 2 * (expit(z) - y) * expit(z) * expit(-z)),
    "huber": (
        sp.Piecewise((residual**2 / 2, abs(residual) <= 1), (abs(residual) - sp.S.Half, True)),
        lambda z, y: np.clip(z - y, -1, 1),
    ),
}


def data(rows, columns):
    random = np.random.default_rng(0)
    return {"A": random.normal(1, 1, (rows, columns)), "y": random.choice([-1.0, 1.0], rows)}


def regression(loss, penalty=ridge * size / 2, **options):
    return sd.Diffusion.gibbs(sp.Sum(loss, (i, 0, n - 1)) + penalty, x, **options)


def reached(function, dim):
    starts = np.random.default_rng(0).standard_normal((4, dim)) * [[0.1], [1], [10], [1000]]
    return max(-minimize(lambda p: -function(p), start, options={"maxiter": 40}).fun for start in starts)


def check_constants(model, params, drift, trace, dim):
    dissipativity, growth = (claim(model, params=params, **PATIENT) for claim in (sd.dissipativity, sd.growth))
    assert dissipativity.verify()
    assert growth.verify()
    alpha, b2 = float(dissipativity.alpha), float(growth.constants["b2"])
    assert reached(lambda p: 2 * p @ drift(p) + trace(p) + alpha * p @ p, dim) <= dissipativity.beta
    assert reached(lambda p: drift(p) @ drift(p) - b2 * p @ p, dim) <= growth.constants["b0"]


@pytest.mark.parametrize("name", LOSSES)
def test_ridge_regression(name):
    loss, slope = LOSSES[name]
    given = data(60, 5)

    def drift(point):
        return -given["A"].T @ slope(given["A"] @ point, given["y"]) - point / 2

    check_constants(regression(loss), given | {"ridge": 0.5}, drift, lambda _: 10, 5)


def test_regression_with_designed_noise():
    given = data(60, 5)
    model = regression(LOSSES["cauchy"][0] / n, 5 * sp.sqrt(1 + size), sigma=sp.sqrt(2 * sp.sqrt(1 + size)))

    def drift(point):
        root = np.sqrt(1 + point @ point)
        return (
            -root * given["A"].T @ LOSSES["cauchy"][1](given["A"] @ point, given["y"]) / 60 - 5 * point + point / root
        )

    check_constants(model, given, drift, lambda point: 10 * np.sqrt(1 + point @ point), 5)


def test_regression_in_a_thousand_dimensions_and_without_data():
    model = regression(LOSSES["logistic"][0])
    assert sd.dissipativity(model, params=data(300, 1000) | {"ridge": 1}, **PATIENT).alpha >= 1
    assert bounds.uniform_contraction(model, params=data(300, 1000) | {"ridge": 1}, **PATIENT).constants["k"] == 2
    assert sd.dissipativity(model, **PATIENT).alpha == ridge
    assert sd.dissipativity(regression(LOSSES["logistic"][0], 0), params=data(60, 5), **PATIENT).status == "refuted"


def test_a_small_regression_is_as_easy_as_a_large_one():
    model, given = regression(sp.log(1 + sp.exp(z)), size / 2), {"A": data(12, 2)["A"]}
    assert bounds.uniform_contraction(model, params=given, **PATIENT).constants["k"] == 2
    best = 1 + np.linalg.norm(given["A"], 2) ** 2 / 4
    assert best <= bounds.hessian_bound(model, params=given, **PATIENT).constants["mu"] <= 1.02 * best


def test_least_squares_constants_follow_the_spectrum():
    given = data(60, 5)
    spectrum = np.linalg.eigvalsh(given["A"].T @ given["A"])
    model = regression(LOSSES["squares"][0], 0)
    k = bounds.uniform_contraction(model, params=given, **PATIENT).constants["k"]
    mu = bounds.hessian_bound(model, params=given, **PATIENT).constants["mu"]
    assert 0.99 * 2 * spectrum[0] <= k <= 2 * spectrum[0]
    assert spectrum[-1] <= mu <= 1.01 * spectrum[-1]


def test_a_certificate_keeps_its_own_copy_of_the_data():
    given = data(60, 5) | {"ridge": 1}
    verdict = sd.dissipativity(regression(LOSSES["logistic"][0]), params=given, **PATIENT)
    given["A"] *= 10
    assert verdict.verify()


@pytest.mark.parametrize("body", [lambda u: u**2 - 10 * sp.cos(2 * sp.pi * u), lambda u: (u**2 - 1) ** 2 + u])
def test_a_separable_model_has_the_constants_of_its_coordinates(body):
    verdict = sd.dissipativity(sd.Diffusion.gibbs(sp.Sum(body(x[j]), (j, 0, d - 1)), x), params={d: 1000}, **PATIENT)
    u = sp.Symbol("u", real=True)
    best = attack.highest(-2 * u * body(u).diff(u) + 2 + verdict.alpha * u**2, [u])
    assert 1000 * best <= verdict.beta <= 1100 * best


def test_a_radial_model_in_a_thousand_dimensions():
    model = sd.Diffusion.gibbs((size - 1) ** 2, x)
    verdict = sd.dissipativity(model, params={d: 1000}, **PATIENT)
    assert verdict.beta == 2000 + (8 + verdict.alpha) ** 2 / 32
    assert "‖x‖ = t" in str(sd.growth(model, params={d: 1000}, **PATIENT).witness)


def test_a_lattice():
    f = sp.Sum((x[i + 1] - x[i]) ** 2, (i, 0, d - 2)) + sp.Sum(x[j] ** 4 - x[j] ** 2, (j, 0, d - 1))
    verdict = sd.dissipativity(sd.Diffusion.gibbs(f, x), params={d: 200}, **PATIENT)
    # On constant states 𝒜‖x‖² + α‖x‖² is d(2 + (4 + α)u² - 8u⁴).
    assert verdict.beta >= 200 * (2 + (4 + verdict.alpha) ** 2 / 32)


def test_a_sum_over_data_is_not_mistaken_for_a_constant():
    u, v = sp.symbols("u v")
    wobble = sp.Sum(sp.sin(y[i] * u), (i, 0, n - 1)) / n
    model = sd.Diffusion([-(2 + wobble) * u, -(2 + wobble) * v], 1, [u, v])
    given = {"y": np.linspace(1, 2, 700)}
    assert sd.dissipativity(model, params=given, **PATIENT).alpha <= 4
    assert not bounds.uniform_contraction(model, params=given, **PATIENT)


STATE = sp.symbols("u:3", real=True)
BUMP = sp.sin(STATE[0] + STATE[1]) / 3 + sp.tanh(STATE[2]) / 2
SQUARE = attack.norm_squared(STATE)
MOVED = attack.norm_squared(u - 1 for u in STATE)


@pytest.mark.parametrize(
    ("f", "power"),
    [
        (BUMP + 3 * sp.sqrt(1 + SQUARE), sp.S.Half),
        (BUMP + 3 * sp.sqrt(1 + MOVED), sp.S.Half),
        (9 * sp.log(1 + MOVED), 1),
        (9 * sp.log(1 + SQUARE + STATE[0] ** 2), 1),
        (MOVED**2 + BUMP, -1),
    ],
)
def test_noise_that_varies_with_the_radius(f, power):
    model = sd.Diffusion.gibbs(f, STATE, sigma=sp.sqrt(2 * (1 + SQUARE) ** power))
    attack.best_beta(sd.dissipativity(model, **PATIENT))
    attack.check_growth(sd.growth(model, **PATIENT))
