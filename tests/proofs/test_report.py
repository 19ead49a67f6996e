import numpy as np
import pytest
import sympy as sp

import symdiff as sd
from symdiff.proofs import bounds
from tests.proofs.attack import PATIENT

x, y = sp.symbols("x y")
s = 1 + (x**2 + y**2) / 2
gibbs = sd.Diffusion.gibbs
HEAVY_TAIL = gibbs(5 * sp.log(s), [x, y], sigma=sp.sqrt(s))
MIXTURE = gibbs(-sp.log(sp.exp(-((x - 1.2) ** 2) / 2) + sp.exp(-((x + 1.2) ** 2) / 2)), x)
UNDERDAMPED = gibbs((x**2 + y**2) / 2, [x, y], sigma=[[0], [sp.sqrt(2)]], stream=[[0, -2], [2, 0]])


def test_the_heavy_tail_has_its_best_constants():
    report = sd.check(HEAVY_TAIL, **PATIENT)
    assert all(verdict and verdict.verify() for verdict in report.verdicts.values())
    assert report.max_step_size == sp.Rational(3, 4)
    assert report.contraction.constants == {"k": 3}
    assert report.growth.constants == {"constant": 3, "b0": 0, "b2": 4, "a0": 1, "a2": sp.S.Half}
    assert bounds.lipschitz_constants(HEAVY_TAIL, **PATIENT).constants == {"L_b": 2, "L_sigma": 1}
    assert bounds.hessian_bound(HEAVY_TAIL, **PATIENT).constants == {"mu": 5}
    assert "Erdogdu" in report.stein_factors.reason


def test_the_step_limit_of_a_rotating_gaussian_is_exact():
    model = gibbs((x**2 + y**2) / 2, [x, y], stream=[[0, 4], [-4, 0]])
    assert sd.check(model, **PATIENT).max_step_size == sp.Rational(2, 1 + 2**2)


def test_a_superlinear_drift_has_no_step_limit():
    report = sd.check(gibbs(x**4 / 4, x), **PATIENT)
    assert report.dissipativity
    assert report.growth.status == "refuted"
    assert report.max_step_size is None
    assert "tamed" in str(report)


def test_a_mixture_contracts_at_a_distance():
    report = sd.check(MIXTURE, **PATIENT)
    assert report.stein_factors
    assert not bounds.uniform_contraction(MIXTURE, **PATIENT)
    for name, best in {"s": 2**0.5, "L": 0.88, "K": 1, "R": 4.8}.items():
        assert float(report.contraction.constants[name]) == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize(
    "model",
    [
        MIXTURE,
        gibbs((x**2 - 1) ** 2 + y**2, [x, y]),
        gibbs((x**2 + y**2 - 1) ** 2, [x, y]),
        gibbs(x**2 + 3 * sp.cos(x), x),
    ],
)
def test_distant_constants_hold_between_random_points(model):
    constants = {name: float(value) for name, value in bounds.distant_contraction(model, **PATIENT).constants.items()}
    drift = sp.lambdify(model.state, list(model.drift))
    first, second = np.random.default_rng(0).normal(size=(2, model.dim, 20_000)) * np.geomspace(0.1, 6, 20_000)
    gap = np.linalg.norm(first - second, axis=0)
    rate = 2 * np.sum((np.array(drift(*first)) - drift(*second)) * (first - second), axis=0) / gap**2
    assert np.all(rate <= np.where(gap <= constants["R"], constants["L"], -constants["K"]) + 1e-9)


def test_derivative_bounds_of_a_perturbed_gaussian():
    model = gibbs(x**2 / 2 - sp.sin(x) / 2, x)
    assert bounds.uniform_contraction(model, **PATIENT).constants == {"k": 1}
    for order in (2, 3, 4):
        assert bounds.drift_derivative_bound(model, order, **PATIENT).constants == {"N": sp.S.Half}
        assert bounds.derivative_bound(model, order, function=sp.cos(x), **PATIENT).constants == {"F": 1}
    assert bounds.derivative_bound(model, 1, **PATIENT).status == "unknown"
    assert bounds.growth_constants(model, **PATIENT).constants["a0"] == 2


@pytest.mark.parametrize(
    "f", [x**2 - abs(x), x**2 + y**2 - sp.sqrt(x**2 + y**2), x**2 + y**2 - sp.sqrt(x**2 - 2 * x * y + y**2)]
)
def test_a_kink_is_not_differentiated_away(f):
    model = gibbs(f, sorted(f.free_symbols, key=str))
    assert sd.dissipativity(model, **PATIENT)
    for claim in (bounds.uniform_contraction, bounds.lipschitz_constants, bounds.hessian_bound):
        assert claim(model, **PATIENT).status == "unknown"


@pytest.mark.parametrize(
    ("f", "state", "status"),
    [
        (sp.log(1 + x**2), [x], "proved"),
        (sp.log(1 + x**2) / 2, [x], "refuted"),
        (sp.log(s), [x, y], "refuted"),
        (sp.log(s) * 1.01, [x, y], "proved"),
        (sp.log(1 + x**2) + sp.log(1 + y**2), [x, y], "proved"),
        (abs(x), [x], "proved"),
        (sp.exp(x) - x, [x], "proved"),
        (sp.exp(x), [x], "refuted"),
        (x**2, [x, y], "refuted"),
        (x**2 - x**4 / 10**24, [x], "refuted"),
    ],
)
def test_integrability(f, state, status):
    report = sd.check(gibbs(f, state), **PATIENT)
    assert report.integrability.status == status
    assert report.integrability.verify()
    assert report.invariance


def test_invariance_with_varying_noise_and_stream():
    model = gibbs(x**2 + y**4, [x, y], sigma=[[1, 0], [x, sp.sqrt(1 + y**2)]], stream=[[0, x * y], [-x * y, 0]])
    assert sd.check(model, **PATIENT).invariance.verify()
    assert "no target" in sd.check(sd.Diffusion([-x], 1, [x]), **PATIENT).invariance.reason


def test_degenerate_noise():
    report = sd.check(UNDERDAMPED, **PATIENT)
    assert (report.contraction.status, report.stein_factors.status) == ("refuted", "unknown")
    assert "V = x**2 + x*y + y**2" in str(report)


def test_text_and_latex():
    report = sd.check(HEAVY_TAIL, **PATIENT)
    assert "alpha = 3, beta = 2" in repr(report.dissipativity)
    assert max(map(len, str(report).splitlines())) <= 100
    assert r"\alpha = 3" in report.dissipativity.latex()
    assert r"\eta < \frac{3}{4}" in report.latex()
    odd = sp.Symbol("a_b{$%")
    for shown in (report, sd.check(UNDERDAMPED, **PATIENT), sd.dissipativity(sd.Diffusion([1 / odd], 1, [odd]))):
        text = shown._repr_latex_()[2:-2]
        assert text.isascii()
        bare = text.replace(r"\{", "").replace(r"\}", "").replace(r"\$", "").replace(r"\%", "")
        assert bare.count("{") == bare.count("}")
        assert not set("$%") & set(bare)
