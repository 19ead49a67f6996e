"""Models on the line whose noise vanishes somewhere, so that the process keeps to one side."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symdiff as sd
from tests.theory.models import x, y

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_the_law_lives_on_the_side_that_holds_the_process():
    # p ∝ x⁻⁴·exp(−2/x), for x > 0.
    law = stats.invgamma(3, scale=2)
    assert float(sd.expectation(sd.Diffusion([1 - x], x, x), sp.log(x))) == pytest.approx(law.expect(np.log))


def test_two_stationary_laws_are_refused():
    with pytest.raises(sd.ModelError, match="depends on the start"):
        sd.expectation(sd.Diffusion([x - x**3], x / 2, x), sp.tanh(x))


def test_geometric_brownian_motion_stays_positive():
    model = sd.Diffusion([x / 4], x / 2, x)
    law = stats.lognorm(0.5, scale=np.exp(1 / 8))
    expected = law.expect(lambda value: 1 / (1 + value**2))
    assert sd.semigroup(model, 1 / (1 + x**2), 1)(1) == pytest.approx(expected, rel=1e-4)
    densities = sd.evolve_density(model, 1, [1])
    assert densities.grid[0].min() > 0
    assert densities.expectation(1 / (1 + x**2)) == pytest.approx(expected, rel=1e-4)


def test_a_variance_that_is_driven_below_zero_has_no_moments():
    with pytest.raises(sd.ModelError):
        sd.expectation(sd.Diffusion([1 + y - x, -y], sp.diag(sp.sqrt(x), 1), [x, y]), x)
