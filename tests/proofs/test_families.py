"""Families from statistics and physics that are not in the corpus. Every constant is attacked."""

from dataclasses import replace

import pytest
import sympy as sp

import symdiff as sd
from tests.proofs import attack
from tests.proofs.attack import PATIENT

x, y, mu, rho = sp.symbols("x y mu rho", real=True)
c = sp.Symbol("c", positive=True)
gibbs = sd.Diffusion.gibbs

FIXED = {
    "Morse well in a trap": gibbs((1 - sp.exp(-x)) ** 2 + x**2, x),
    "Poisson loss with a ridge": gibbs(sp.exp(x) - 3 * x + x**2 / 2, x),
    "Cauchy loss of a product": gibbs(sp.log(1 + (x * y - 1) ** 2) + x**2 + y**2, [x, y]),
}
PARAMETRIC = {
    "Student with a location": gibbs(c * sp.log(1 + (x - mu) ** 2), x, sigma=sp.sqrt(1 + (x - mu) ** 2)),
    "Gaussian bump in a trap": gibbs(x**2 / 2 + rho * sp.exp(-c * (x - mu) ** 2), x),
    "correlated normal": gibbs((x**2 - 2 * rho * x * y + y**2) / (2 * (1 - rho**2)), [x, y]),
    "FitzHugh-Nagumo": sd.Diffusion([x - x**3 / 3 - y + mu, rho * x - c * y], 1, [x, y]),
}


@pytest.mark.parametrize("name", FIXED)
def test_constants_hold(name):
    verdict = sd.dissipativity(FIXED[name], **PATIENT)
    assert verdict.status == "proved"
    attack.best_beta(verdict)


@pytest.mark.parametrize("name", PARAMETRIC)
def test_constants_hold_under_their_condition(name):
    model = PARAMETRIC[name]
    verdict = sd.dissipativity(model, **PATIENT)
    assert verdict.verify()
    for triple in [(7, 2, sp.Rational(9, 10)), (-40, 30, -sp.S.Half)]:
        values = dict(zip((mu, c, rho), triple, strict=True))
        assert verdict.condition.subs(values)
        attack.best_beta(verdict, model.subs({p: values[p] for p in model.parameters}), values)


def test_a_condition_excludes_values_that_leave_no_model():
    verdict = sd.dissipativity(gibbs(x**2 + sp.sqrt(mu + rho) * x, x), **PATIENT)
    assert verdict.status == "conditional"
    assert verdict.condition.subs({mu: -1, rho: 2})
    assert not verdict.condition.subs({mu: 1, rho: -2})


def test_a_location_must_be_a_constant():
    verdict = sd.dissipativity(PARAMETRIC["Gaussian bump in a trap"], **PATIENT)
    answers = dict(verdict._certificate.answers)
    (question,) = [question for question in answers if question[0] == "location"]
    # x → x − x is no change of coordinates.
    answers[question] = {state: 0 * offset - state for state, offset in answers[question].items()}
    assert not replace(verdict, _certificate=replace(verdict._certificate, answers=answers)).verify()


@pytest.mark.parametrize(
    "f",
    [
        sp.log(sp.cosh(x)) + x**2,
        sp.Max(0, 1 - x) ** 2 + x**2,
        sp.Piecewise((x**2 / 2, abs(x) < 1), (abs(x) - sp.S.Half, True)),
        abs(x) ** 3,
    ],
)
def test_invariance_across_kinks(f):
    assert sd.check(gibbs(f, x), **PATIENT).invariance.status == "proved"
