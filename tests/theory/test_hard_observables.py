"""Observables that cancel, oscillate or have poles get the right figure, or none."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symdiff as sd
from tests.theory.models import GAMMA_LAW, NORMAL, gibbs, x, y

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_a_product_over_independent_coordinates():
    state = sp.symbols("u:6")
    model = gibbs(sum(abs(u) for u in state), state)
    assert float(sd.expectation(model, sp.Mul(*map(sp.cos, state)))) == pytest.approx(2.0**-6)


def test_large_terms_that_cancel():
    model = gibbs(abs(x - 10**6) + abs(y - 10**6), [x, y])
    assert float(sd.expectation(model, (x - y) ** 2)) == pytest.approx(4, rel=1e-5)


def test_a_large_constant_in_the_objective_costs_no_digits():
    assert float(sd.expectation(gibbs(abs(x) + 10**15, x), sp.cos(x))) == pytest.approx(0.5)


@pytest.fixture(scope="module")
def densities():
    return sd.evolve_density(NORMAL, 1, [1])


def test_the_probability_of_an_event(densities):
    law = stats.norm(np.exp(-1), np.sqrt(1 - np.exp(-2)))
    assert densities.expectation(sp.Heaviside(x - 1)) == pytest.approx(law.sf(1), rel=1e-3)


@pytest.mark.parametrize("g", [1 / x**2, sp.exp(x**2), sp.exp(-(10**12) * (x - sp.Rational(1, 3)) ** 2)])
def test_a_mean_that_the_grid_cannot_give_is_refused(densities, g):
    with pytest.raises(sd.ModelError):
        densities.expectation(g)


def test_a_sample_outside_the_support_is_refused():
    with pytest.raises(sd.ModelError, match="undefined or not finite at point 1"):
        sd.stein_discrepancy(GAMMA_LAW, [[1], [-1], [2]])


def test_a_short_run_is_not_estimated_by_the_leading_terms():
    wells = gibbs(x**2 / 2 + 2 * sp.cos(x), x)
    estimate = sd.error_bounds(wells, 4, step_size=0.001, steps=10, timeout=600).integration
    # In so short a time the chain has hardly left its start.
    expected = wells.objective.subs(x, 4) - sd.expectation(wells, wells.objective)
    assert float(estimate) == pytest.approx(float(expected), rel=0.1)
