"""Random models, whose constants are attacked by search."""

import math

import mpmath
import sympy as sp
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import symdiff as sd
from symdiff.proofs import bounds
from symdiff.proofs.checker import intervals
from symdiff.proofs.checker.calculus import derivative
from symdiff.proofs.checker.reader import Reader
from symdiff.proofs.checker.rules import coordinate
from tests.proofs import attack

# An example takes too long to shrink.
SLOW = settings(phases=[Phase.generate])

x, y = sp.symbols("x y", real=True)
numbers = st.fractions(-3, 3, max_denominator=4).map(sp.Rational)
positive = st.fractions("1/4", 3, max_denominator=4).map(sp.Rational)
SMOOTH = [
    sp.sin,
    sp.tanh,
    sp.atan,
    sp.erf,
    lambda u: sp.log(1 + u**2),
    lambda u: sp.log(1 + sp.exp(u)),
    lambda u: sp.sqrt(1 + u**2),
    lambda u: sp.exp(-(u**2)),
    lambda u: u**2 / (1 + u**2),
]
losses = st.sampled_from([*SMOOTH, sp.Abs, lambda u: sp.Max(0, u)])
forms = st.builds(lambda a, b, c: a * x + b * y + c, positive, numbers, numbers)


@settings(SLOW, max_examples=7)
@given(losses, forms, numbers, positive, numbers)
def test_ridge_with_a_loss_and_a_stream(loss, form, weight, ridge, stream):
    f = weight * loss(form) + ridge * (x**2 + y**2)
    model = sd.Diffusion.gibbs(f, [x, y], stream=[[0, stream], [-stream, 0]])
    verdict = sd.dissipativity(model, **attack.PATIENT)
    assert verdict.alpha >= 2 * ridge
    attack.best_beta(verdict)
    attack.check_growth(sd.growth(model, **attack.PATIENT))


@settings(SLOW, max_examples=15)
@given(st.lists(numbers, min_size=6, max_size=6), positive, positive)
def test_quartic(coefficients, first, second):
    terms = [x**2 * y**2, x**3 * y, x * y**2, x**2, x * y, y]
    f = first * x**4 + second * y**4 + sum(c * term for c, term in zip(coefficients, terms, strict=True))
    model = sd.Diffusion.gibbs(f, [x, y])
    verdict = sd.dissipativity(model, alternative=False, **attack.PATIENT)
    if verdict:
        assert float(verdict.beta) <= 1.1 * attack.best_beta(verdict)
    else:
        size = x**2 + y**2
        assert attack.far_along(verdict.witness, attack.generator(model, size) / size) > -1e-9


@settings(SLOW, max_examples=12)
@given(st.sampled_from(SMOOTH), st.lists(numbers, min_size=3, max_size=3), positive)
def test_symbolic_constants_hold_at_any_values(loss, values, ridge):
    a, b, m = symbols = sp.symbols("a b m", real=True)
    k = sp.Symbol("k", positive=True)
    model = sd.Diffusion([-k * x + a * loss(x).diff(x) + b * sp.sin(m * y), m - k * y], sp.sqrt(1 + b**2), [x, y])
    values = dict(zip(symbols, values, strict=True)) | {k: ridge}
    verdict = sd.dissipativity(model, **attack.PATIENT)
    assert verdict
    attack.best_beta(verdict, model.subs(values), values)
    attack.check_growth(sd.growth(model, **attack.PATIENT), model.subs(values), values)


@settings(SLOW, max_examples=3)
@given(st.sampled_from(SMOOTH), forms, positive, positive)
def test_derivative_bounds(loss, form, weight, ridge):
    f = weight * loss(form) + ridge * (x**2 + 2 * y**2)
    model, angle = sd.Diffusion.gibbs(f, [x, y]), sp.Symbol("angle", real=True)

    def along(g):
        return g.diff(x) * sp.cos(angle) + g.diff(y) * sp.sin(angle)

    def reached(expr):
        return attack.highest(expr, (x, y, angle))

    second = along(along(f))
    assert attack.at_most(reached(second), bounds.hessian_bound(model, **attack.PATIENT).constants["mu"])
    assert attack.at_most(reached(along(second)), bounds.derivative_bound(model, 3, **attack.PATIENT).constants["F"])
    slope = bounds.lipschitz_constants(model, **attack.PATIENT).constants["L_b"]
    assert attack.at_most(reached(attack.norm_squared(map(along, model.drift))), slope**2)
    if verdict := bounds.uniform_contraction(model, **attack.PATIENT):
        assert attack.at_most(reached(-2 * second), -verdict.constants["k"])


expressions = st.recursive(
    st.one_of(forms, numbers),
    lambda inner: st.one_of(
        st.builds(lambda function, u: function(u), st.sampled_from([*SMOOTH, sp.cos, sp.asinh]), inner),
        st.builds(sp.Add, inner, inner),
        st.builds(sp.Mul, inner, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=100)
@given(expressions, st.floats(-5, 5), st.floats(-5, 5), st.floats(0, 2))
def test_enclosures_hold_values_and_derivatives(expr, first, second, width):
    reader = Reader()
    for index, symbol in enumerate((x, y)):
        reader.name(symbol, coordinate(index))
    poly = reader.poly(expr)
    box = intervals.Box({coordinate(0): (first - width, first), coordinate(1): (second, second + width)})
    for exact, read in ((expr, poly), (expr.diff(x), derivative(poly, coordinate(0)))):
        lo, hi = box.enclose(read)
        with mpmath.workdps(60):
            value = mpmath.mpf(exact.evalf(60, subs={x: sp.Rational(first), y: sp.Rational(second)}, chop=1e-50))
            assert lo - mpmath.mpf(10) ** -40 <= value <= hi + mpmath.mpf(10) ** -40
        assert not math.isnan(hi - lo) or math.isinf(hi)
