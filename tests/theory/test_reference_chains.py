"""Known constants and chain laws of the Ornstein–Uhlenbeck and heavy-tailed models."""

import numpy as np
import pytest
import sympy as sp
from scipy import linalg

import symdiff as sd
from symdiff.proofs import bounds
from tests.theory.models import HEAVY, OU, ROTATING, c, kappa, r2, v, x, y


@pytest.mark.parametrize(
    ("model", "alpha", "beta", "b2", "k", "l_sigma", "limit"),
    [
        (OU.subs({kappa: 3, v: 2}), 6, 12, 9, 6, 0, 2 / 3),
        (ROTATING, 2, 4, 2, 2, 0, 1),
        (HEAVY.subs({c: 5}), 3, 2, 4, 3, 1, 3 / 4),
    ],
)
def test_constants(model, alpha, beta, b2, k, l_sigma, limit):
    square = sum(symbol**2 for symbol in model.state)
    assert sp.expand(model.generator(square)) == beta - alpha * square
    assert sp.expand(model.drift.dot(model.drift)) == b2 * square
    # The certified constants lie on the safe side of the best ones, and near them.
    assert 0.8 * k <= bounds.uniform_contraction(model).constants["k"] <= k
    assert l_sigma <= bounds.lipschitz_constants(model).constants["L_sigma"] <= 1.2 * l_sigma
    assert 0.8 * limit <= float(sd.dissipativity(model).alpha / sd.growth(model).constants["b2"]) <= limit + 1e-15


def test_the_linear_chain_has_the_known_mean_and_covariance():
    eta, chains = 0.2, 20_000
    transition = np.eye(2) - eta * np.array([[1, 1], [-1, 1]])
    simulator = sd.compile(ROTATING)
    early, late = (simulator.run([3, 0], step_size=eta, steps=steps, chains=chains, seed=0).final for steps in (3, 99))
    np.testing.assert_allclose(early.mean(axis=0), np.linalg.matrix_power(transition, 3) @ [3, 0], atol=4 / chains**0.5)
    covariance = linalg.solve_discrete_lyapunov(transition, 2 * eta * np.eye(2))
    np.testing.assert_allclose(np.cov(late.T), covariance, atol=4 * covariance[0, 0] * np.sqrt(2 / chains))


def test_the_designed_chain_arrives_long_before_gradient_descent():
    simulator = sd.compile(HEAVY, stop=r2 <= 1)
    run = simulator.run([90, 110], step_size=0.1, steps=1000, chains=2000, seed=0, params={c: 5})
    assert np.median(run.stop_time) / 0.1 == pytest.approx(23, abs=1.01)

    drift = sp.lambdify(x, sd.Diffusion.gibbs(HEAVY.objective.subs(c, 5), [x, y]).drift[0].subs(y, 0), "math")
    radii = [np.hypot(90, 110)]
    while radii[-1] > 1:
        radii.append(radii[-1] + 0.1 * drift(radii[-1]))
    assert (len(radii) - 1, round(radii[300])) == (10112, 140)
