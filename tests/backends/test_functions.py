"""Vector mathematics against mpmath, and against NumPy and SciPy at special values."""

import functools
import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

from symdiff.backends.simd import register_lanes
from tests.backends.kernels import elementwise, same_bits

mp = mpmath.mp.clone()
mp.dps = 40

pytestmark = [pytest.mark.parametrize("dtype", ["float64", "float32"]), pytest.mark.filterwarnings("ignore")]


def exact_erfcx(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 1e9 else 1 / (x * mp.sqrt(mp.pi))


def exact_log_erfc(x):
    return mp.log1p(-mp.erf(x)) if x < 1 else mp.log(exact_erfcx(x)) - x * x


def near_zero_is_exact(function):
    return lambda x: np.where(x == 0, x, function(x))


EVERYWHERE, POSITIVE = (-np.inf, np.inf), (0, np.inf)
# The exact function, a float64 one that is right at special values, and the interval to test.
FUNCTIONS = {
    "sqrt": (mp.sqrt, np.sqrt, POSITIVE),
    "exp": (mp.exp, np.exp, (-800, 800)),
    "expm1": (mp.expm1, np.expm1, (-800, 800)),
    "log": (mp.log, np.log, POSITIVE),
    "log1p": (mp.log1p, np.log1p, (-1, np.inf)),
    "sin": (mp.sin, np.sin, EVERYWHERE),
    "cos": (mp.cos, np.cos, EVERYWHERE),
    "tan": (mp.tan, np.tan, EVERYWHERE),
    "sinpi": (mp.sinpi, near_zero_is_exact(lambda x: np.sin(np.pi * x)), EVERYWHERE),
    "cospi": (mp.cospi, lambda x: np.cos(np.pi * x), EVERYWHERE),
    "atan": (mp.atan, np.arctan, EVERYWHERE),
    "sinh": (mp.sinh, np.sinh, (-800, 800)),
    "cosh": (mp.cosh, np.cosh, (-800, 800)),
    "tanh": (mp.tanh, np.tanh, (-800, 800)),
    "sigmoid": (lambda x: 1 / (1 + mp.exp(-x)), special.expit, (-800, 800)),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), lambda x: np.logaddexp(0, x), (-800, 800)),
    "log_cosh": (lambda x: mp.log1p(2 * mp.sinh(x / 2) ** 2), lambda x: np.log(np.cosh(x)), (-1e4, 1e4)),
    "erf": (mp.erf, special.erf, (-30, 30)),
    "erfc": (mp.erfc, special.erfc, (-30, 30)),
    "erfcx": (exact_erfcx, special.erfcx, (-30, np.inf)),
    "log_erfc": (exact_log_erfc, lambda x: np.where(x == 0, -x, np.log(special.erfc(x))), (-30, np.inf)),
    "asin": (mp.asin, np.arcsin, (-1, 1)),
    "acos": (mp.acos, np.arccos, (-1, 1)),
    "asinh": (mp.asinh, np.arcsinh, EVERYWHERE),
    "acosh": (mp.acosh, np.arccosh, (1, np.inf)),
    "atanh": (mp.atanh, np.arctanh, (-1, 1)),
    "lgamma": (mp.loggamma, lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)), (3, np.inf)),
    "gamma": (mp.gamma, special.gamma, (0, 200)),
    "floor": (mp.floor, np.floor, EVERYWHERE),
    "ceil": (mp.ceil, np.ceil, EVERYWHERE),
    "absolute": (abs, np.abs, EVERYWHERE),
    "sign": (mp.sign, near_zero_is_exact(np.sign), EVERYWHERE),
}
BINARY = {"power": np.power, "atan2": np.arctan2, "minimum": np.minimum, "maximum": np.maximum}
EXPRESSIONS = [f"{name}(x)" for name in [*FUNCTIONS, "digamma", "trigamma"]] + [f"{name}(x, y)" for name in BINARY]


@functools.cache
def evaluator(dtype, registers=2):
    return elementwise(dtype, registers * register_lanes(dtype) or 1, EXPRESSIONS)


def arguments(dtype, low=-np.inf, high=np.inf, count=100):
    """Numbers of every size, crowded where functions change their method, cancel, overflow or underflow."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    sizes = [
        2.0 ** random.uniform(info.minexp - info.nmant, info.maxexp - 0.01, count),
        2.0 ** random.uniform(-30, 45, count),
        random.uniform(0, 1.5, 2 * count),
        random.uniform(0, 30, count),
        1 + random.normal(size=count // 4) * 1e-4,
        np.pi / 2 * np.round(2.0 ** random.uniform(0, 42, count // 2)),
        np.log(float(info.max)) + random.uniform(-2, 2, count // 4),
        -np.log(float(info.tiny)) + random.uniform(0, info.nmant * 0.8, count // 4),
        [info.max, info.tiny, info.smallest_subnormal, 0.5, 1, 2, 2.0**info.nmant + 1, 2.0**info.nmant - 0.5],
    ]
    sizes = np.concatenate(sizes).astype(dtype)
    numbers = np.concatenate([sizes, -sizes])
    return numbers[(low < numbers) & (numbers < high)]


def ulps(computed, exact, floor=0):
    """The error in units in the last place of the exact value, or of `floor` if that is greater."""
    rounded = computed.dtype.type(float(exact))
    if np.isinf(rounded) or not np.isfinite(computed):
        return 0 if computed == rounded else np.inf
    size = computed.dtype.type(max(abs(rounded), floor))
    return float(abs(float(computed) - exact) / float(np.spacing(np.nextafter(size, 0 * size))))


def worst_error(name, dtype, count=100):
    exact, _, interval = FUNCTIONS[name]
    x = arguments(dtype, *interval, count)
    results = evaluator(dtype)(f"{name}(x)", x)
    return max((ulps(result, exact(mp.mpf(float(point)))), point) for result, point in zip(results, x, strict=True))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_four_ulp(name, dtype):
    error, argument = worst_error(name, dtype)
    assert error <= 4, argument


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values(name, dtype):
    x = [0.0, -0.0, np.inf, -np.inf, np.nan]
    if name in ("sqrt", "log", "log1p"):
        x += [-1, -2, -1e30]
    expected = FUNCTIONS[name][1](np.array(x)).astype(dtype)
    if name == "gamma":
        # C99's values, which SciPy 1.14 does not give.
        expected = np.array([np.inf, -np.inf, np.inf, np.nan, np.nan], dtype)
    assert same_bits(evaluator(dtype)(f"{name}(x)", x), expected)


@pytest.mark.parametrize("name", ["exp", "expm1", "sinh", "cosh", "tanh", "sigmoid", "softplus", "erf", "erfc"])
def test_huge_arguments_reach_the_limits(name, dtype):
    x = arguments(dtype)
    x = x[abs(x) > 800]
    assert same_bits(evaluator(dtype)(f"{name}(x)", x), FUNCTIONS[name][1](x.astype(float)).astype(dtype))


def test_power_is_within_four_ulp_up_to_overflow(dtype):
    x = arguments(dtype, *POSITIVE)
    x = x[x != 1]
    logarithm = np.random.default_rng(1).uniform(-1.06, 1.01, len(x)) * np.log(float(np.finfo(dtype).max))
    for y in (logarithm / np.log(x.astype(float)), np.full(len(x), 0.3), np.full(len(x), -2.5)):
        y = y.astype(dtype)
        results = evaluator(dtype)("power(x, y)", x, y)
        assert max(ulps(r, mp.mpf(float(a)) ** float(b)) for r, a, b in zip(results, x, y, strict=True)) <= 4


@pytest.mark.parametrize("name", BINARY)
def test_special_pairs(name, dtype):
    sizes = [0.0, 0.25, 0.5, 1, 2, 3, 2.0**23 + 1, 1e30, np.inf, np.nan]
    x, y = np.array(list(itertools.product(sizes + [-size for size in sizes], repeat=2)), dtype).T
    computed, expected = evaluator(dtype)(f"{name}(x, y)", x, y), BINARY[name](x, y)
    np.testing.assert_allclose(computed, expected, rtol=4 * np.finfo(dtype).eps)
    if name in ("power", "atan2"):
        assert np.all((np.signbit(computed) == np.signbit(expected)) | np.isnan(expected))


@pytest.mark.parametrize(("name", "order", "floor"), [("digamma", 0, 3), ("trigamma", 1, 0)])
def test_polygamma(name, order, floor, dtype):
    x = arguments(dtype, -30, count=20)
    x = x[(x > 0) | (x != np.round(x))]
    results = evaluator(dtype)(f"{name}(x)", x)
    assert max(ulps(r, mp.psi(order, float(a)), floor) for r, a in zip(results, x, strict=True)) <= 8
    edges = np.array([0.0, -2.0, np.inf, np.nan])
    assert same_bits(evaluator(dtype)(f"{name}(x)", edges), special.polygamma(order, edges))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_scalars_have_the_bits_of_lanes_whatever_their_neighbours(expression, dtype):
    random = np.random.default_rng(2)
    x = random.permutation(np.append(arguments(dtype), [0, np.inf, -np.inf, np.nan] * 10))
    y = random.normal(size=len(x))
    assert same_bits(evaluator(dtype)(expression, x, y), evaluator(dtype, registers=0)(expression, x, y))


@pytest.mark.parametrize(("name", "peak"), [("sin", np.pi / 2), ("cos", 0), ("sinpi", 0.5), ("cospi", 0)])
def test_peaks_reach_one_and_never_pass_it(name, peak, dtype):
    x = peak + np.linspace(-10, 10, 200_001) * np.sqrt(np.finfo(dtype).eps)
    assert evaluator(dtype)(f"{name}(x)", x).max() == evaluator(dtype)(f"{name}(x)", [peak])[0] == 1
