"""The benchmark runs, and its functions have their minimum where it says. Nothing here depends on a timing."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "examples" / "benchmarks"


def test_the_quick_table():
    command = [sys.executable, BENCHMARKS / "optimisers.py", "--quick", "--seconds", "0.2"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "| Rastrigin | 10 |" in result.stdout


def test_each_minimum_is_zero_and_within_the_bounds(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    landscapes = importlib.import_module("landscapes")
    for landscape in landscapes.LANDSCAPES:
        at_minimum = landscape.formula(lambda k: 0 * k).subs(landscapes.d, landscape.dim).doit()
        assert float(at_minimum) == pytest.approx(0, abs=1e-9), landscape.name
        params, _, bounds = landscape.instance(0)
        assert ((bounds[:, 0] < params["shift"]) & (params["shift"] < bounds[:, 1])).all()
