import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import special_ortho_group

import symdiff as sd

x, y = sp.symbols("x y")
d = sp.Symbol("d", integer=True, positive=True)
i, j = sp.symbols("i j", integer=True)
X, B, CENTRE = sp.IndexedBase("X", shape=(d,)), sp.IndexedBase("B", shape=(d, d)), sp.IndexedBase("centre", shape=(d,))
size, ripple, kink = sp.symbols("size ripple kink")

# One family, so that one kernel serves most tests. Its minimum is 0, at the centre.
z = sp.Sum(B[i, j] * (X[j] - CENTRE[j]), (j, 0, d - 1))
FAMILY = size * sp.Sum(z**2 + ripple * (1 - sp.cos(2 * sp.pi * z)) + kink * abs(z), (i, 0, d - 1))

s = 1 + (x**2 + y**2) / 2
HEAVY_TAIL = sd.Diffusion.gibbs(5 * sp.log(s), [x, y], sigma=sp.sqrt(s))


def search(dim, *, x0=None, seed=0, values=None, **options):
    params = {"B": np.eye(dim), "centre": np.linspace(2, 3, dim), "size": 1, "ripple": 10, "kink": 0} | (values or {})
    return sd.minimize(FAMILY, X, np.zeros(dim) if x0 is None else x0, params=params, seed=seed, **options)


def test_rotated_rastrigin_with_no_tuning():
    rotation = special_ortho_group.rvs(10, random_state=0)
    result = search(10, values={"B": rotation})
    assert result.success
    assert result.x == pytest.approx(np.linspace(2, 3, 10), abs=1e-6)
    assert result.fun < 1e-10
    assert "not proved to be the global minimum" in result.message


@settings(max_examples=8)
@given(st.integers(-8, 8), st.integers(-12, 12))
def test_no_unit_of_x_or_f_is_special(x_exponent, f_exponent):
    unit = 10.0**x_exponent
    centre = unit * np.array([7.3, -4.1, 2.2])
    values = {"B": np.eye(3) / unit, "centre": centre, "size": 10.0**f_exponent}
    result = search(3, x0=np.full(3, unit), values=values, max_evaluations=300_000)
    assert result.x == pytest.approx(centre, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("x0", "values"),
    [
        (np.full(5, 1e7), {}),
        (None, {"B": np.diag(np.logspace(0, 3, 5)) @ special_ortho_group.rvs(5, random_state=1)}),
        (None, {"B": special_ortho_group.rvs(5, random_state=2), "kink": 50}),
    ],
    ids=["far start", "ill-conditioned", "kinks"],
)
def test_hard_versions(x0, values):
    result = search(5, x0=x0, values=values, max_evaluations=1e6)
    assert result.success
    assert result.x == pytest.approx(np.linspace(2, 3, 5), abs=1e-6)


def test_high_dimension():
    values = {"B": np.diag(np.linspace(1, 30, 210)), "ripple": 0}
    assert search(210, values=values, max_evaluations=4000).x == pytest.approx(np.linspace(2, 3, 210), abs=1e-6)


def test_a_start_outside_the_domain():
    result = sd.minimize(2 * x - sp.log(x) + y * sp.log(y), [x, y], [-1, 30], seed=0, max_evaluations=1e5)
    assert result.success
    assert result.x == pytest.approx([1 / 2, 1 / np.e])
    assert result.jac == pytest.approx([0, 0], abs=1e-6)
    nowhere = sd.minimize(2 * x - sp.log(x) + y * sp.log(y), [x, y], [-9, -9], scale=0.01, max_evaluations=1e4)
    assert not nowhere.success
    assert "undefined or infinite at every point" in nowhere.message


def test_a_matrix_state_and_an_objective_of_order_one():
    M, b = sp.MatrixSymbol("M", 2, 1), sp.MatrixSymbol("b", 2, 1)
    result = sd.minimize(M.T * M - 2 * b.T * M, M, sp.Matrix([0, 0]), params={b: [1, 2]}, max_evaluations=1e4)
    assert result.x == pytest.approx([1, 2])


weights = sp.symbols("linear cubic slow pole valley hump")
ENDLESS = sp.Matrix(weights).dot(
    [-x, x**3 - 3 * x, -sp.log(1 + x**2), sp.log((x**2 - 2) ** 2), (y - x**2) ** 2, 1 / (1 + x**2)]
)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("linear", "unbounded below"),
        ("cubic", "unbounded below"),
        ("slow", "unbounded below"),
        ("pole", "tends to -inf"),
        ("linear valley", "unbounded below"),
        ("hump", "no minimum"),
    ],
)
def test_an_objective_with_no_minimum_is_reported(terms, words):
    params = {weight: float(weight.name in terms.split()) for weight in weights}
    result = sd.minimize(ENDLESS, [x, y], [1, 1], params=params, seed=0, max_evaluations=1e6)
    assert not result.success
    assert words in result.message


def test_a_first_descent_that_runs_to_overflow():
    result = sd.minimize(x, x, 0, seed=0, max_evaluations=20_000)
    assert "unbounded below" in result.message
    assert np.isfinite(result.x).all()


def test_a_seed_fixes_the_result_whatever_the_threads():
    first = search(6, seed=None, max_evaluations=1e5, threads=1)
    again = search(6, seed=first.seed, max_evaluations=1e5, threads=2)
    other = search(6, seed=first.seed + 1, max_evaluations=1e5)
    assert np.array_equal(first.x, again.x)
    assert np.array_equal(first.history, again.history)
    assert not np.array_equal(first.history, other.history)


@pytest.mark.parametrize("limit", [1, 2, 50, 3000, 100_000])
def test_the_budget_is_never_exceeded(limit):
    result = search(4, max_evaluations=limit)
    assert limit / 3 <= result.nfev <= limit
    offsets = result.x - np.linspace(2, 3, 4)
    assert result.fun == pytest.approx(np.sum(offsets**2 + 10 - 10 * np.cos(2 * np.pi * offsets)), abs=1e-9)
    assert (np.diff(result.history[:, 1]) < 0).all()
    assert result.history[-1, 1] == result.fun


def test_a_time_limit_ends_the_search():
    assert search(4, max_time=0.05).nfev < search(4, max_evaluations=3e6).nfev


def test_a_callback_sees_each_round_and_can_stop():
    seen = []
    result = search(4, callback=lambda best: seen.append(best) or best.nit == 3)
    assert [best.nit for best in seen] == [1, 2, 3]
    assert (result.success, result.status, result.fun) == (False, 2, seen[-1].fun)
    assert search(4, callback=lambda best: next(iter(()))).nit == 1


def test_ctrl_c_keeps_the_best_point():
    def interrupt(best):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        search(4, callback=interrupt)
    assert caught.value.result.nit == 1


def test_the_plain_method_is_the_best_point_of_an_ordinary_run():
    options = {"step_size": 0.1, "steps": 20_000, "chains": 16, "seed": 3}
    result = sd.minimize(HEAVY_TAIL, None, [91, 111], method="plain", polish=False, **options)
    run = sd.compile(HEAVY_TAIL, track_best=True).run([91, 111], **options)
    assert result.nit > 1
    assert result.fun == run.best_f
    assert np.array_equal(result.x, run.best_x)


@pytest.mark.parametrize("method", ["plain", "population"])
def test_a_given_model_gets_a_step_size(method):
    result = sd.minimize(HEAVY_TAIL, [x, y], [91, 111], method=method, polish=False, seed=0, max_evaluations=20_000)
    assert result.fun < 0.01


def test_gamma_and_sigma_override_the_diffusion():
    def ends(gamma):
        options = {"method": "plain", "step_size": 1e-3, "steps": 50, "polish": False, "seed": 0}
        return sd.minimize(5 * sp.log(s), [x, y], [91, 111], gamma=gamma, sigma=sp.sqrt(s), **options).x

    # The drift is −(5γ − 1)x/2, and the noise is small beside it.
    assert ends(100) == pytest.approx(np.array([91, 111]) * (1 - 0.2495) ** 50, abs=0.1)
    assert np.linalg.norm(ends(1)) > 50


def test_a_run_in_which_every_chain_diverges_says_so():
    result = sd.minimize(HEAVY_TAIL, None, [91, 111], method="plain", step_size=100, seed=0)
    assert not result.success
    assert "diverged" in result.message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "annealing"}, "method must be"),
        ({"max_time": -1}, "max_time must be"),
        ({"max_evaluations": 0}, "max_evaluations must be"),
        ({"scale": [1, 2]}, "scale must be"),
        ({"chains": 0}, "chains must be"),
        ({"gamma": 0}, "gamma must be"),
        ({"step_size": -1}, "step_size must be"),
        ({"callback": 3}, "callback must be"),
        ({"params": {"k": 1}}, "k is not a parameter"),
        ({"x0": [1, 2, 3]}, "x0 must have shape"),
        ({"x0": [1, np.nan]}, "x0 must be finite"),
        ({"f": size * x + y}, "no value was given for size"),
        ({"f": lambda point: 0}, "not a Python function"),
        ({"f": HEAVY_TAIL, "gamma": 2}, "its own gamma"),
        ({"f": HEAVY_TAIL, "x": [y, x]}, "own state"),
        ({"f": sd.Diffusion([-x, -y], 1, [x, y])}, "no objective"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(sd.SymdiffError, match=words):
        sd.minimize(**({"f": x**2 + y**2, "x": [x, y], "x0": [1, 2]} | options))
