import sys

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from symdiff.cli import formulas, limits
from symdiff.cli.limits import FormulaError
from symdiff.cli.names import Names, natural_order

x, y = sp.symbols("x y", real=True)
half = sp.S.Half


def named(name):
    return sp.Symbol(name, real=True)


def read(text, reader=formulas.scalar):
    names = Names()
    with formulas.reading("F"):
        value = reader(text, names)
        names.refuse_run_together()
    return value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^2/2 + 1", x**2 / 2 + 1),
        ("-x^2", -(x**2)),
        ("2^3^2 - x**-1", 512 - 1 / x),
        ("x/2/y*3 - y - (x - 1)", 3 * x / (2 * y) - y - x + 1),
        ("x.^2 .* y", x**2 * y),
        ("ln(x) + Log(y, 2)", sp.log(x) + sp.log(y) / sp.log(2)),
        ("√(1 + x²) − √2·y/3", sp.sqrt(1 + x**2) - sp.sqrt(2) * y / 3),
        ("2×π×x⁻¹ ÷ y¹⁰", 2 * sp.pi / x / y**10),
        ("½*(x + y)²", (x + y) ** 2 / 2),
        ("e^x + eˣ + e^-y + e", 2 * sp.exp(x) + sp.exp(-y) + sp.E),
        ("abs(x) + |y| * ||x| - 1|", abs(x) + abs(y) * abs(abs(x) - 1)),
        ("|x*|y||", abs(x * abs(y))),
        ("1e-3*x + .5 + 0.1*y + 1E+2 + 007 + 1_000", x / 1000 + half + y / 10 + 1107),
        ("1e−2", sp.Rational(1, 100)),
        ("\u00a0x\n\t+ 𝑦\u200b ", x + y),
        ("x₁ + x1 + x_2 + x[3]", 2 * named("x1") + named("x_2") + named("x[3]")),
        ("lambda*λ + in + None", named("lambda") ** 2 + named("in") + named("None")),
        ("µ + μ + mu", 3 * named("μ")),
        ("gamma*gamma(x) + Γ(y)", named("gamma") * sp.gamma(x) + sp.gamma(y)),
        ("beta*beta(x, y)", named("beta") * sp.beta(x, y)),
        ("E^2 + I^2 + N + S", named("E") ** 2 + named("I") ** 2 + named("N") + named("S")),
        ("np.arctan(x) + math.pi + max(x, y, 0)", sp.atan(x) + sp.pi + sp.Max(x, y, 0)),
        ("cbrt(-8) + Rational(1, 2) + pow(x, 2)", x**2 - 3 * half),
        ("Piecewise((x^2, -1 < x ≤ 1), (1, True))", sp.Piecewise((x**2, (x > -1) & (x <= 1)), (1, True))),
        ("+".join("x" * 1000), 1000 * x),
        ("(" * 50 + "x" + ")" * 50, x),
        ("x^1000 + 1e300", x**1000 + 10**300),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_formulas_as_people_type_them(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x", x),
        ("1, x", [1, x]),
        ("[1, x]", [1, x]),
        ("diag(1, x)", [1, x]),
        ("np.diag([1, x])", [1, x]),
        ("[[0, x], [-x, 0]]", [[0, x], [-x, 0]]),
        ("Matrix([[0, x], [-x, 0]])", [[0, x], [-x, 0]]),
        ("Matrix([0, 1])", [[0], [1]]),
        ("np.array([0, 1])", [0, 1]),
    ],
)
def test_arrays(text, expected):
    assert read(text, formulas.array) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", "Write 2*x"),
        ("2(x+1)(y-1)", "Write 2*(x+1)*(y-1)"),
        ("2|x| y", "Write 2*|x|*y"),
        ("x²y", "Write x²*y"),
        ("x(y + 1)", "write x*(...)"),
        ("x^2 + xy + y^2", "could mean x*y"),
        ("sinx", "could mean sin(x)"),
        ("sin x", "as in sin(x)."),
        ("sin²(x)", "sin(x)^2"),
        ("tahn(x)", "Did you mean"),
        ("beta(x)", "takes 2 arguments"),
        ("E^x", "Write exp(x)"),
        ("e⁻ˣ²", "ambiguous"),
        ("1,5*x", "as in 1.5"),
        ("[0 1]", "two numbers meet"),
        ("[0, 1; -1, 0]", "row by row"),
        ("[x + 1]^2", "Group with round"),
        ("x[i]", "only a number"),
        (r"\frac{x}{2}", "LaTeX"),
        ("‖x‖²", "Write a norm out"),
        ("f(x) = x", "right side"),
        ("", "empty"),
        ("x +", "ends too soon"),
        ("x + * y", "* at character 5"),
        ("(x", "never closed"),
        ("|x", "never closed"),
        ("x)", "closes nothing"),
        ("x > 0", "Use Piecewise"),
        ("x/(y - y)", "divides by zero"),
        ("0/0", "divides by zero"),
        ("x*sqrt(-2)", "not real"),
        ("Piecewise((x, x < sqrt(-1 - y^2)))", "not real"),
        ("x + inf", "not a finite"),
        ("__import__('os').getcwd()", "no quotes"),
        ("x.__class__", "'.' at character 2"),
        ("eval(x)", "not a known function"),
        ("9**9**9", "limit is 1000"),
        ("(x^1000)^1000", "limit is 1000"),
        ("2^(x + 1e9)", "limit is 1000"),
        ("exp(1e300*log(2))", "limit is 1000"),
        ("(1 + 1e-9)^1000", "1000 digits"),
        ("1" * 1001, "1000 digits"),
        ("1e999999999", "out of range"),
        ("x*1e-301", "out of range"),
        ("floor(exp(exp(exp(9))))", "out of range"),
        ("gamma(10^9)", "at most 1000"),
        ("binomial(x, 10^9)", "at most 1000"),
        ("polygamma(1000, 1000)", "from 0 to 10"),
        ("x" * 5001, "limit is 5,000"),
        ("(" * 51 + "x" + ")" * 51, "50 levels"),
        ("-" * 4999 + "x", "50 levels"),
        ("x^" * 2000 + "x", "50 levels"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refusal_names_its_cause(text, message):
    with pytest.raises(FormulaError) as error:
        read(text)
    assert message in str(error.value)


@pytest.mark.skipif(sys.platform == "win32", reason="needs timer signals")
def test_a_power_that_slips_past_the_limits_is_cut_short(monkeypatch):
    monkeypatch.setattr(limits, "READING_SECONDS", 0.1)
    with pytest.raises(FormulaError, match="takes more than"):
        read("(2^(1e300*x))^(1/x)")


def test_natural_order():
    assert sorted(["x10", "y", "x2", "X3", "x1", "α"], key=natural_order) == ["α", "x1", "x2", "X3", "x10", "y"]


def _grow(parts):
    functions = st.sampled_from([sp.sin, sp.tanh, sp.erf, sp.Abs, lambda u: sp.log(1 + u**2), lambda u: -(u**2)])
    return st.one_of(
        st.builds(lambda function, u: function(u), functions, parts),
        st.builds(lambda u, v: u - v, parts, parts),
        st.builds(lambda u, v: u * v, parts, parts),
        st.builds(lambda u, v: u / sp.sqrt(1 + v**2), parts, parts),
    )


@settings(max_examples=100)
@given(st.recursive(st.sampled_from([x, y, sp.pi, sp.S(3), sp.Rational(-2, 7)]), _grow, max_leaves=8), st.booleans())
def test_what_sympy_prints_is_read_back(expr, is_pasted):
    text = str(expr)
    if is_pasted:
        for plain, typeset in {"**": "^", "*": "·", "-": "−", "sqrt": "√", "pi": "π", "log": "ln"}.items():
            text = text.replace(plain, typeset)
    point = {x: 0.37, y: -1.21}
    assert float(read(text).subs(point)) == pytest.approx(float(expr.subs(point)), abs=1e-12)


_PIECES = (
    "x y e E 0 1 9 1e300 .5 + - * / ^ ² ⁻ √ ( ) ( ) [ ] | , < >= . ½ exp( log( gamma( max( mod( Piecewise( And( True"
)


@settings(max_examples=600)
@given(
    st.text(max_size=12) | st.lists(st.sampled_from(_PIECES.split()), max_size=9).map("".join),
    st.sampled_from([formulas.scalar, formulas.array, formulas.condition]),
)
def test_any_text_is_read_or_refused_within_the_limits(text, reader):
    try:
        value = read(text, reader)
    except FormulaError as error:
        assert "takes more than" not in str(error)
    else:
        assert isinstance(value, list | sp.Basic)
