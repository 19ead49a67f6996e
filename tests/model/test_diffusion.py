"""What users receive: tidy results in their own symbols, displays, substitution and value semantics."""

import pickle

import numpy as np
import pytest
import sympy as sp
from sympy import Sum, exp, log, sqrt

from symdiff import Diffusion, SymdiffError
from symdiff.model import exact_form
from tests.model.zoo import MODELS, A, V, X, Y, c, d, i, k, lam, over, q2, r2, s, t, x, y

heavy_tail = Diffusion.gibbs(c * log(s), [x, y], sigma=sqrt(s))


def test_the_heavy_tailed_example_reads_as_by_hand():
    assert list(map(str, heavy_tail.drift)) == ["x*(1 - c)/2", "y*(1 - c)/2"]
    assert heavy_tail.generator(x**2 + y**2) == (2 - c) * (x**2 + y**2) + 2
    assert heavy_tail.adjoint(s**-c) == 0
    assert (heavy_tail.state, heavy_tail.dim, heavy_tail.parameters) == ((x, y), 2, (c,))
    assert (heavy_tail.objective, heavy_tail.log_density) == (c * log(s), -c * log(s))
    assert heavy_tail.stream == sp.zeros(2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("heavy tail by matrices", (1 - c) * V[k, 0]),
        ("variance", 2 * over(X[i]) / d - 2 * X[k]),
        ("sphere", (1 - d) * V[k, 0] / over(V[i, 0] ** 2) / 2 - V[k, 0]),
        ("vandermonde", 2 * over(1 / (X[k] - X[i]), last=k - 1) + 2 * over(1 / (X[k] - X[i]), first=k + 1)),
    ],
)
def test_components_read_as_by_hand(name, expected):
    state, arguments = MODELS[name]
    constructor = Diffusion.gibbs if "f" in arguments else Diffusion
    assert constructor(x=state, **arguments).drift[k] == expected


def test_operators_in_a_symbolic_dimension():
    model = Diffusion.gibbs(r2 / 2, X)
    assert model.generator(r2) == 2 * d - 2 * r2
    assert model.generator(X[k] ** 2) == 2 - 2 * X[k] ** 2
    assert model.adjoint(exp(-r2 / 2)) == 0
    assert model.ito(r2)[1][k] == 2 * sqrt(2) * X[k]
    assert (model.drift[0], model.drift[d - 1], model.covariance[k, k]) == (-X[0], -X[d - 1], 2)
    for index in -1, d, 0.5:
        with pytest.raises(IndexError):
            model.drift[index]


def test_a_long_concrete_vector_is_a_matrix():
    drift = Diffusion.gibbs(log(1 + r2), X).subs({d: 50}).drift
    assert drift.shape == (50, 1)
    assert str(drift[49]) == "-2*X[49]/(Sum(X[i]**2, (i, 0, 49)) + 1)"


def test_operators_accept_undefined_functions():
    u = sp.Function("u")(t, x)
    model = Diffusion(c * x, lam * x, x, time=t)
    drift, noise = model.ito(u)
    assert drift == u.diff(t) + c * x * u.diff(x) + lam**2 * x**2 * u.diff(x, 2) / 2
    assert noise == sp.Matrix([[lam * x * u.diff(x)]])
    assert (model.adjoint(u) + (c * x * u).diff(x) - (lam**2 * x**2 * u).diff(x, 2) / 2).expand() == 0
    assert Diffusion(1, 0, x).generator(u.diff(x)) == u.diff(x, 2)


def test_a_formula_may_reuse_its_free_index_in_a_sum():
    assert Diffusion(over(X[i]) - X[i], 1, X).drift[k] == over(X[i]) - X[k]


def test_a_constant_drift_serves_every_coordinate():
    assert Diffusion(c, 1, [x, y]).drift == sp.Matrix([c, c])


def test_subs():
    assert heavy_tail.subs({"c": 5}).drift == sp.Matrix([-2 * x, -2 * y])
    assert heavy_tail.subs({c: 2 * lam}).parameters == (lam,)
    regression = Diffusion.gibbs(MODELS["logistic"][1]["f"], X).subs({A: np.ones((4, 3))})
    assert (regression.dim, [symbol.name for symbol in regression.parameters]) == (3, [Y.name])
    for values, cause in ({c: -1}, "positive"), ({c: -lam}, "positive"), ({c: x}, "state"), ({"cc": 1}, "mean c"):
        with pytest.raises(SymdiffError, match=cause):
            heavy_tail.subs(values)


@pytest.mark.parametrize("make", [lambda: Diffusion.gibbs(q2, V), lambda: Diffusion(-X[i], X[i], X, time=t)])
def test_models_are_values(make):
    copy = pickle.loads(pickle.dumps(make()))
    assert len({copy, make(), heavy_tail}) == 2
    assert copy.drift[k] == make().drift[k]
    with pytest.raises(AttributeError, match="immutable"):
        copy.dim = 3


def test_changing_a_result_leaves_the_model_alone():
    heavy_tail.drift[0] = 0
    assert heavy_tail.drift[0] != 0


def test_the_derivation_shows_each_step():
    derivation = heavy_tail.derivation()
    values = {step.title: step.value for step in derivation.steps}
    assert values["score"] == sp.Matrix([-c * x / s, -c * y / s])
    assert values["divergence"] == sp.Matrix([x, y])
    assert values["on the norm"] == (2 - c) * (x**2 + y**2) + 2
    for left in "∇log p", "a + C", "div(a + C)", "𝒜u", "𝒜‖x‖²":
        assert f"{left} = " in str(derivation)
    for shown in derivation, heavy_tail:
        assert shown._repr_latex_() == f"$${shown.latex()}$$"
        assert sp.latex(heavy_tail.drift) in shown.latex()
        assert shown.latex().count("{") == shown.latex().count("}")


def test_large_models_display_briefly():
    u = sp.symbols("u:14")
    listed = Diffusion.gibbs(sum(v**2 for v in u), u, sigma=list(u))
    indexed = Diffusion.gibbs(r2, X, sigma=X[i]).subs({d: 100_000})
    for model in listed, indexed:
        assert len(str(model.derivation()).splitlines()) < 50
        assert len(model.latex()) < 1000


def test_a_derivation_survives_kinks_and_stratonovich_input():
    assert "sign(x)" in str(Diffusion.gibbs(abs(x), x).derivation())
    steps = Diffusion(0, x, x, calculus="stratonovich").derivation().steps
    assert {step.title: step.value for step in steps}["Ito correction"] == sp.Matrix([x / 2])


def test_the_exact_form_has_real_symbols_and_exact_numbers():
    explicit = exact_form(heavy_tail, {c: 2.5}).explicit()
    assert all(symbol.is_real for symbol in explicit.x)
    assert explicit.drift == -3 * sp.Matrix(explicit.x) / 4
    form = exact_form(Diffusion.gibbs(r2 / 2, X))
    assert form.drift(k) == -form.x[k]
    norm = Sum(form.x[i] ** 2, (i, 0, form.dim - 1))
    assert form.to_user(form.generator(norm)) == 2 * d - 2 * r2
