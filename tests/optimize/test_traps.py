"""Objectives on which floating point, or a hill, can mislead the search."""

import pytest
import sympy as sp

import symdiff as sd

x = sp.Symbol("x")
QUICK = {"seed": 0, "max_evaluations": 200_000}


def test_rounding_error_is_not_taken_for_a_minimum():
    # In floats the quotient jumps between 0 and about 1 near x = 10⁻⁸. Its limit is ½.
    result = sd.minimize(x**2 - (1 - sp.cos(x)) / x**2, x, 1, **QUICK)
    assert result.fun == pytest.approx(-0.5, abs=1e-5)


def test_a_fall_beyond_a_distant_hill_is_found():
    assert sd.minimize(x**2 - x**3 / 10**5, x, 1, **QUICK).status == 3


def test_a_cusp_is_not_a_pole():
    result = sd.minimize(abs(x - 1) ** sp.Rational(1, 100), x, 3, **QUICK)
    assert result.status != 3
    assert result.x == pytest.approx([1])


def test_a_very_deep_minimum_is_a_minimum():
    result = sd.minimize(x**2 - 2 * 10**80 * x, x, 1, **QUICK)
    assert result.status != 3
    assert result.x == pytest.approx([1e80])


def test_a_budget_with_no_room_for_a_round_is_no_success():
    result = sd.minimize(x**2 + sp.cos(9 * x), x, 3, seed=0, max_evaluations=300, chains=512, steps=100)
    assert (result.success, result.nit) == (False, 0)
