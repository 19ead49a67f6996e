"""Where a switch flips, a derivative is only a convention, and a given drift may have a value of its own."""

import sympy as sp

import symdiff as sd
from symdiff.proofs import bounds
from tests.proofs import attack
from tests.proofs.attack import PATIENT

x, y, z = sp.symbols("x y z", real=True)
gibbs = sd.Diffusion.gibbs


def test_a_tie_of_three_does_not_refute():
    # f is homogeneous of degree 2 and at least ‖x‖²/6, so 𝒜‖x‖² = 6 - 4f is dissipative.
    f = x**2 + y**2 + z**2 - 5 * sp.Min(x**2, y**2, z**2) / 2
    assert sd.dissipativity(gibbs(f, [x, y, z]), **PATIENT).status != "refuted"


def test_a_branch_on_a_line_does_not_refute():
    # This is x² + y² at every point.
    term = 5 * (y - 1) * x**2
    model = gibbs(x**2 + y**2 + sp.Piecewise((0, sp.Eq(y, 1)), (term, True)) - term, [x, y])
    assert sd.dissipativity(model, **PATIENT).status != "refuted"
    assert sd.growth(model, **PATIENT).status != "refuted"


def test_a_crease_refutes_if_its_sides_do():
    f = abs(x - y) * (1 + x**2 + y**2)
    verdict = sd.dissipativity(gibbs(f, [x, y]), alternative=False, **PATIENT)
    assert verdict.status == "refuted"
    assert attack.far_along(verdict.witness, f) == 0


def test_a_drift_that_jumps_at_one_point_does_not_contract():
    drift = -x - sp.sign(x - 1) ** 2
    assert drift.subs(x, 1) - drift.subs(x, sp.Rational(999, 1000)) > 0
    assert not bounds.uniform_contraction(sd.Diffusion([drift], 1, [x]), **PATIENT)
    assert not bounds.lipschitz_constants(sd.Diffusion([drift], 1, [x]), **PATIENT)
