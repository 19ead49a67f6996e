"""The same library, compiled for older x86 processors in another process."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from symdiff.backends.simd.target import target

pytestmark = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64") or not target().has_fma, reason="needs x86 with AVX2"
)

FINGERPRINT = """
import hashlib
import numpy as np
from symdiff.backends.simd import best_width
from tests.backends import test_functions, test_noise

digest = hashlib.sha256()
for dtype in ("float64", "float32"):
    x = test_functions.arguments(dtype)
    for expression in test_functions.EXPRESSIONS:
        results = test_functions.evaluator(dtype)(expression, x, x[::-1])
        digest.update(np.where(np.isnan(results), np.nan, results).tobytes())
    digest.update(test_noise.draw(dtype, best_width(dtype), 1, 0, 0, 100)[..., :16].tobytes())
fingerprint = digest.hexdigest()
"""


def run_as(cpu, *arguments):
    environment = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    root = Path(__file__).parents[2]
    result = subprocess.run([sys.executable, *arguments], env=environment, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_avx2_gives_the_same_bits():
    here = {}
    exec(FINGERPRINT, here)
    output = run_as("haswell", "-c", FINGERPRINT + "print(best_width('float64'), fingerprint)")
    assert output.split() == ["16", here["fingerprint"]]


def test_sse2_is_as_accurate_without_fused_multiply_add():
    chosen = "(float64 and (ulp or special or as_defined or runs)) or hot_loop"
    files = [f"tests/backends/test_{name}.py" for name in ("functions", "noise", "lanes")]
    run_as("x86-64", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files)
