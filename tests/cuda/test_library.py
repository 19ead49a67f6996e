"""The device's noise against the stream's definition, and its functions against mpmath and the CPU's."""

import numpy as np
import pytest

from tests.backends.test_functions import BINARY, FUNCTIONS, arguments, evaluator, mp, ulps
from tests.backends.test_noise import PLACES, reference
from tests.cuda import kernels

pytestmark = [pytest.mark.parametrize("dtype", ["float64", "float32"]), pytest.mark.filterwarnings("ignore")]

EXACT = {name: (exact, interval) for name, (exact, _, interval) in FUNCTIONS.items()}
EXACT |= {"digamma": (mp.digamma, (-8, 1e30)), "trigamma": (lambda x: mp.polygamma(1, x), (-8, 1e30))}
OVERFLOWING = {"exp": 700, "expm1": 700, "sinh": 700, "cosh": 700, "gamma": 170, "erfcx": 26}
"""On the simulator these are Python's own, which raise past such a size."""


@pytest.mark.parametrize(("seed", "first_chain", "first"), PLACES)
def test_the_stream_is_that_of_the_cpu(on_device, dtype, seed, first_chain, first):
    drawn = on_device(kernels.draw, dtype, seed, first_chain, first, 12, 4)
    chain, position = np.meshgrid(first_chain + np.arange(4, dtype="u8"), first + np.arange(12, dtype="u8"))
    expected = reference(dtype, seed, chain, position)
    np.testing.assert_allclose(drawn[:, :2], expected[:, :2], rtol=0, atol=16 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(drawn[:, 2], expected[:, 2])


def test_every_function_is_accurate(on_device, dtype):
    errors = {}
    for name in set(kernels.function_names()) - set(BINARY):
        exact, interval = EXACT[name]
        x = arguments(dtype, *interval, count=8)
        if name in OVERFLOWING:
            x = x[(abs(x) < OVERFLOWING[name]) | ((name == "erfcx") & (x > 0))]
        if name.endswith("gamma"):
            x = x[((x > 0) | (x != np.round(x))) & (abs(x) > 1e-15) & (x < 1e30)]
        results = on_device(kernels.apply, name, x)
        floor = 1 if name == "digamma" else np.finfo(dtype).tiny
        errors[name] = max(ulps(value, exact(mp.mpf(float(at))), floor) for value, at in zip(results, x, strict=True))
    assert {name: error for name, error in errors.items() if not error <= 16} == {}


def test_binary_functions_and_that_extremes_keep_a_nan(on_device, dtype):
    x, y = np.array([[0.5, 2, np.nan, 3, 1e-3], [3, -1.5, 1, np.nan, 0]], dtype)
    for name, expected in BINARY.items():
        np.testing.assert_allclose(on_device(kernels.apply, name, x, y), expected(x, y), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.gpu
def test_special_values_are_those_of_the_cpu(gpu, dtype):
    largest = np.finfo(dtype).max
    x = np.array([0, -0.0, 1, -1, -2, 1e3, -1e3, largest, -largest, np.inf, -np.inf, np.nan], dtype)
    for name in set(kernels.function_names()) - set(BINARY):
        expected = evaluator(dtype)(f"{name}(x)", x)
        np.testing.assert_allclose(kernels.apply(name, x), expected, rtol=1e-5, atol=1e-30, err_msg=name)
