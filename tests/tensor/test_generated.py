"""Generated expressions, against plain SymPy."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symdiff import Diffusion, ModelError
from symdiff.tensor.cases import follows
from symdiff.tensor.nodes import fresh_index
from symdiff.tensor.numbers import exact
from tests.model.test_zoo import check_drift
from tests.model.zoo import W, X, c, d, i, j, x, y

UNARY = [
    sp.sin,
    sp.tanh,
    sp.atan,
    lambda u: u**2,
    lambda u: 1 - 2 * u,
    lambda u: sp.log(1 + sp.exp(u)),
    lambda u: 1 / (2 + sp.exp(-u)),
    lambda u: sp.sqrt(1 + u**2),
    lambda u: sp.log(sp.cosh(u)),
    lambda u: sp.log(sp.exp(u) + 3 * sp.exp(-u)),
    lambda u: sp.Abs(u - sp.Rational(1, 7)),
]


def expressions(*atoms, size=4):
    def extend(inner):
        applied = st.builds(lambda function, u: function(u), st.sampled_from(UNARY), inner)
        return applied | st.builds(sp.Add, inner, inner) | st.builds(sp.Mul, inner, inner)

    return extend(st.recursive(st.sampled_from(atoms), extend, max_leaves=size))


real_x, real_y = sp.symbols("x y", real=True)


@settings(max_examples=8)
@given(expressions(real_x, real_y, c), expressions(real_x, real_y, size=1))
def test_scalar_models(f, sigma):
    check_drift([real_x, real_y], {"f": f, "sigma": [sigma, 1], "stream": [[0, real_x], [-real_x, 0]]}, dim=2)


@settings(max_examples=6)
@given(
    st.sampled_from([(0, d - 1), (0, i), (i + 1, d - 1), (1, i), (0, d - 1 - i)]),
    st.sampled_from([X[j], X[d - 1 - j], X[j] * X[0], X[j] * W[j], X[j] * sp.KroneckerDelta(i, j), (X[i] - X[j]) ** 2]),
    st.sampled_from([sp.Sum, sp.Product]),
    st.sampled_from([sp.sin, lambda u: u * X[i], lambda u: sp.log(1 + sp.exp(u)) * X[d - 1 - i]]),
)
def test_nested_reductions(limits, body, reduction, outer):
    check_drift(X, {"f": sp.Sum(outer(reduction(body, (j, *limits))), (i, 0, d - 1))}, dim=3)


@settings(max_examples=5)
@given(
    expressions(real_x, real_x * c, real_y - c, size=2),
    st.sets(st.integers(-9, 9).filter(bool), min_size=7, max_size=7),
)
def test_repeated_terms_are_rolled_into_an_equal_loop(term, numbers):
    check_drift([real_x, real_y], {"f": sp.Add(*[term.xreplace({c: sp.Rational(n, 4)}) for n in numbers])}, dim=2)


@settings(max_examples=12)
@given(st.sampled_from([x, x**2, x * y, sp.sin(x)]), st.integers(-2, 2), st.sampled_from([0, 1, y]))
def test_pieces_are_accepted_exactly_when_they_meet(left, cut, gap):
    f = sp.Piecewise((left, x < cut), (left.subs(x, cut) + (x - cut) * y + gap, True))
    if gap == 0:
        assert Diffusion.gibbs(f, [x, y]).drift[0].subs(x, 5) == -y
    else:
        with pytest.raises(ModelError, match="jumps"):
            Diffusion.gibbs(f, [x, y])


weights = st.tuples(*[st.integers(-2, 2)] * 3)


@settings(max_examples=60)
@given(weights, st.lists(weights, min_size=1, max_size=3))
def test_what_follows_from_facts_is_true_wherever_they_hold(claim, facts):
    basis = sp.Matrix([fresh_index(), fresh_index(), 1])
    if follows(basis.dot(claim), tuple(basis.dot(fact) for fact in facts)):
        points = np.array([(a, b, 1) for a in range(-8, 9) for b in range(-8, 9)])
        assert (points[(points @ np.transpose(facts) >= 0).all(axis=1)] @ claim >= 0).all()
    assert follows(basis.dot(facts[0]) + 1, (basis.dot(facts[0]),)) or facts[0][:2] == (0, 0)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_an_exact_number_rounds_to_the_float_it_came_from(number):
    for typed in number, sp.Float(number):
        rational = exact(typed)
        assert rational.p / rational.q == number
