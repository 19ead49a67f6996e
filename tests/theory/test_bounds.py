from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import symdiff as sd
from symdiff.theory.bounds import formulas
from symdiff.theory.bounds.errors import Analysis
from tests.theory.models import HEAVY, HEAVY_ANY_D, NORMAL, OU, R2, X, c, d, gamma, gibbs, r2, x, y


def balls(*values):
    return [formulas.ball(sp.nsimplify(value)) for value in values]


def test_reference_values_of_the_formulas():
    assert float(formulas.contraction(*balls(0.1, 2, 1, 0, 1, 2))[1]) == pytest.approx(0.336196, abs=1e-6)
    h, lasting = formulas.contraction(*balls(0.1, 3, 2, 1, 8 / 3, 8 / 3))
    assert (float((1 - h).sqrt()), float(lasting)) == pytest.approx((0.860233, 0.994603), abs=1e-6)
    assert float(formulas.chain_second_moment(*balls(0.1, 0, 3, 2, 0, 4))) == pytest.approx(10 / 13)
    assert formulas.chain_second_moment(*balls(0.75, 0, 3, 2, 0, 4)) is None
    assert float(formulas.suboptimality(2, arb(1), 1, *balls(5, 2 / 3))) == pytest.approx(1.510826, abs=1e-6)
    assert float(formulas.distant_time_scale(*balls(sp.sqrt(2), 0.88, 1, 4.8))) == pytest.approx(12.899, abs=1e-3)


@given(st.fractions(Fraction(1, 1000), 1000, max_denominator=10**6))
def test_rounding_is_outward(value):
    assert 1 <= Fraction(formulas.rounded_up(formulas.ball(sp.Rational(value)))) / value < 1 + 1e-14
    assert Fraction(formulas.rounded_up(formulas.ball(sp.sqrt(sp.Rational(value))))) ** 2 >= value


def test_the_entropy_bound_is_attained_by_an_isotropic_gaussian():
    bounds = sd.error_bounds(gibbs(R2 / 2, X, gamma=gamma), np.ones(6), step_size=0.1, steps=100, params={"gamma": 4})
    assert bounds.total.certified
    assert 0.75 <= float(bounds.suboptimality) < 0.75 + 1e-12
    assert float(bounds.total) >= float(bounds.integration) + float(bounds.suboptimality)


def test_generalised_gibbs_reference_values():
    model = gibbs(r2, [x, y], theta=0.5)
    bound = Analysis(model, [1, 1], None, 10).suboptimality()
    assert bound.certified
    assert float(bound) == pytest.approx(18.3774, abs=1e-4)
    exact = sd.expectation(model, r2)
    published = sp.log(sp.E * exact) ** 2  # the authors' closed form, with V = p(‖x‖²)
    assert (exact, float(published)) == (6, pytest.approx(7.7939, abs=1e-4))


def test_a_strict_lower_bound_in_place_of_the_minimum():
    model = gibbs(x**2 + 25, x, theta=0.5, sigma=(25 + x**2) ** 0.25)
    bound = Analysis(model, 1, None, 10).suboptimality()
    assert bound.certified
    assert float(bound) > sd.expectation(model, x**2)


def test_the_heavy_tailed_example():
    bounds = sd.error_bounds(HEAVY, [91, 111], step_size=0.1, steps=1e4, params={c: 5})
    assert bounds.total.certified
    assert float(bounds.suboptimality) == pytest.approx(1.510826, abs=1e-6)
    assert "certified" in repr(bounds)


def test_the_linear_growth_example():
    radius, slope, weight = sp.sqrt(1 + x**2), sp.Rational(1, 2), 2
    model = gibbs(slope * sp.sin(x) + weight * radius, x, sigma=sp.sqrt(2 * radius))
    assert sp.simplify(model.drift[0] + radius * slope * sp.cos(x) + weight * x - x / radius) == 0
    alpha, beta = weight - slope, weight + 4 / (weight - slope)
    assert sd.expectation(model, x**2) < beta / alpha
    places = np.linspace(-300, 300, 20001)
    assert sp.lambdify(x, model.generator(x**2) + alpha * x**2)(places).max() < beta


def exact_error_of_the_chain(model, start, step_size, steps):
    """err_M in one dimension, by applying the chain's Gaussian kernel on a fine grid."""
    places = np.linspace(-12, 12, 601)
    f, drift, sigma = (sp.lambdify(x, expr) for expr in (model.objective, model.drift[0], model.sigma[0]))

    def kernel(origins):
        rows = stats.norm.pdf(places, origins + step_size * drift(origins), np.sqrt(step_size) * sigma(origins))
        return rows / rows.sum(axis=-1, keepdims=True)

    law, transition, total = kernel(np.array([start])), kernel(places[:, None]), 0
    for _ in range(steps):
        total, law = total + law @ f(places), law @ transition
    return total / steps - float(sd.expectation(model, model.objective))


@pytest.mark.parametrize("seed", range(6))
def test_no_certified_bound_is_violated_on_random_models(seed):
    rng = np.random.default_rng(seed)
    stiffness, ripple, shift, temperature = (
        sp.Rational(int(n), 10) for n in rng.integers([8, -4, -9, 10], [20, 4, 9, 30])
    )
    if seed % 2:
        model = gibbs(stiffness * (x - shift) ** 2 / 2 + ripple * sp.sin(x) * int(seed != 3), x, gamma=temperature)
    else:
        spread = 1 + (x - shift) ** 2 / 2
        model = gibbs(4 * stiffness * sp.log(spread), x, gamma=temperature, sigma=sp.sqrt(spread / temperature))
    least = optimize.minimize_scalar(sp.lambdify(x, model.objective)).fun
    start, step_size, steps = rng.uniform(-4, 4), rng.uniform(0.02, 0.1), int(rng.choice([1, 30, 1000]))
    bounds = sd.error_bounds(model, start, step_size=step_size, steps=steps)
    assert bounds.total.certified
    assert abs(exact_error_of_the_chain(model, start, step_size, steps)) <= float(bounds.integration)
    assert sd.expectation(model, model.objective) - least <= float(bounds.suboptimality) + 1e-12


@settings(max_examples=6)
@given(st.floats(1e-3, 1.99), st.integers(1, 10**6), st.floats(-50, 50))
def test_the_bound_covers_the_exact_ornstein_uhlenbeck_chain(step_size, steps, start):
    shrink, stationary = (1 - step_size) ** 2, 1 / (1 - step_size / 2)
    passing = shrink * (1 - shrink**steps) / (steps * (1 - shrink))
    error = (stationary + (start**2 - stationary) * passing - 1) / 2
    bound = sd.error_bounds(NORMAL, start, step_size=step_size, steps=steps).integration
    assert bound.certified
    assert abs(error) <= float(bound)


def test_estimates_name_the_missing_hypothesis():
    bimodal = gibbs(x**2 / 2 + 2 * sp.cos(x), x)
    bounds = sd.error_bounds(bimodal, 4, step_size=0.05, steps=2000)
    assert (bounds.integration.certified, bounds.suboptimality.certified, bounds.total.certified) == (
        False,
        True,
        False,
    )
    assert "uniform dissipativity" in bounds.total.unproved[0]
    assert float(bounds.integration) == pytest.approx(abs(exact_error_of_the_chain(bimodal, 4, 0.05, 2000)), rel=0.25)

    unstable = sd.error_bounds(NORMAL, 1, step_size=2.1, steps=1e5).integration
    assert (float(unstable), unstable.certified) == (np.inf, False)
    assert "step_size <" in str(unstable)

    quartic = sd.error_bounds(gibbs(x**4 / 4, x), 1, step_size=0.01, steps=1e5)
    assert (float(quartic.suboptimality), quartic.suboptimality.certified) == (pytest.approx(0.25), False)
    assert "linear growth" in quartic.integration.unproved[0]
    assert float(quartic.integration) < 0.02


@pytest.mark.parametrize(("model", "start", "params"), [(NORMAL, 3, None), (HEAVY_ANY_D, [9, 11], {c: 5, d: 2})])
def test_the_inverse_reaches_its_target_with_the_fewest_steps(model, start, params):
    found = sd.settings_for(model, start, 0.25, params=params)
    options = {"step_size": found.step_size, "params": None if params is None else {c: 5}}
    reached, missed = (
        sd.error_bounds(found.model, start, steps=found.steps - less, **options).total for less in (0, 1)
    )
    assert reached.certified
    assert float(reached) <= 0.25 < float(missed)
    assert found.gamma > 1


def test_refusals():
    for call, message in [
        (lambda: sd.error_bounds(OU, 0, step_size=0.1, steps=1), "only a drift"),
        (lambda: sd.error_bounds(HEAVY, [0, 0], step_size=0.1, steps=1), "no value was given for c"),
        (lambda: sd.error_bounds(NORMAL, 0, step_size=0, steps=1), "positive"),
        (lambda: sd.error_bounds(NORMAL, [0, 1], step_size=0.1, steps=1), "one point"),
        (lambda: sd.settings_for(gibbs(x**4, x), 0, 0.1), "Hessian"),
    ]:
        with pytest.raises(sd.SymdiffError, match=message):
            call()
