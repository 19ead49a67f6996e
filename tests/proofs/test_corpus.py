import pytest
import sympy as sp

import symdiff as sd
from tests.proofs import attack
from tests.proofs.corpus import BY_NAME, CASES, build, survives_shift

# Floats cannot find these peaks.
SPIKES = {"narrow_spike": [(1000,)], "holds_beyond_1e7": [(8.66e6,)]}
# The bound holds, but subdivision does not bring it within a tenth of the best.
BLUNT = {"ackley_smoothed_ridge_2d"}
ATTAINED = {"ou_1d", "student_multiplicative_10d", "matyas", "zakharov_4d", "stream_constant_weak", "lorenz63_shifted"}
ATTAINED |= {"gbm_stable", "noise_cancels_quartic", "double_well_harmonic_2d", "motzkin_leading_form", "elastic_net_3d"}


@pytest.mark.parametrize("name", BY_NAME)
def test_labelled_model(name):
    known = build(BY_NAME[name])
    model = known.model
    dissipativity, growth = attack.judge(known)
    assert dissipativity.verify()
    assert growth.verify()
    size = attack.norm_squared(model.state)
    if dissipativity:
        reached = attack.best_beta(dissipativity, extra=SPIKES.get(name, ()))
        if (model.dim <= 2 or BY_NAME[name]["family"] == "radial") and name not in BLUNT:
            assert float(dissipativity.beta) <= 1.1 * reached + 1e-3
        if name in ATTAINED:
            assert sp.expand(dissipativity.alpha - known.alpha_sup) == 0
    elif not dissipativity.witness.when and name != "loglog_flip":
        assert attack.far_along(dissipativity.witness, attack.generator(model, size) / size) > -0.05
    if growth:
        attack.check_growth(growth, extra=SPIKES.get(name, ()))
    elif not growth.witness.when and name not in ("log_gamma_1d", "neal_funnel_2d", "loglog_flip"):
        assert (
            attack.far_along(growth.witness, (attack.norm_squared(model.drift) + model.covariance.trace()) / size) > 1e9
        )


SLOW = {"ackley_smoothed_ridge_2d", "gaussian_mixture_unequal_2d", "motzkin_leading_form"}
MOVED = [case for case in CASES if len(case["state"]) <= 4 and case["name"] not in SLOW]


@pytest.mark.parametrize("case", MOVED[::2], ids=lambda case: case["name"])
def test_other_coordinates_do_not_change_a_verdict(case):
    known = build(case, "rotate rescale shift" if survives_shift(case) else "rotate rescale")
    assert "unknown" not in [verdict.status for verdict in attack.judge(known)]


def test_rosenbrock_escapes_along_its_parabola():
    witness = sd.dissipativity(build(BY_NAME["rosenbrock"]).model, **attack.PATIENT).witness
    first, second = witness.point.values()
    assert sp.limit(second / first**2, witness.t, sp.oo) == sp.Rational(3, 2)
    assert "t → ∞" in str(witness)


@pytest.mark.parametrize("name", ["underdamped_langevin", "lorenz63", "stream_constant_strong"])
def test_another_lyapunov_function_is_reported_beside_a_refutation(name):
    verdict = sd.dissipativity(build(BY_NAME[name]).model, **attack.PATIENT)
    assert verdict.status == "refuted"
    assert verdict.alternative.verify()
    assert sp.hessian(verdict.alternative.lyapunov, verdict.model.state).is_positive_definite
    attack.best_beta(verdict.alternative)


def test_a_verdict_says_when_it_rests_on_z3():
    assert "z3" in sd.dissipativity(build(BY_NAME["motzkin_leading_form"]).model, **attack.PATIENT).reason
    assert "z3" not in sd.dissipativity(build(BY_NAME["matyas"]).model, **attack.PATIENT).reason
