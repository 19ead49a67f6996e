import math
import pickle

import numpy as np
import pytest
import sympy as sp

import symdiff as sd
from tests.runtime.models import (
    FEW,
    MANY,
    assert_same_bits,
    bowl,
    euler_paths,
    k,
    normals,
    passage,
    run_bowl,
    small_pieces,
    t,
    x,
)


def shrinking(n):
    return 0.1 / math.sqrt(1 + n)


def stiffening(n):
    return 1 if n < 50 else 3


SCHEDULED = {"step_size": shrinking, "params": {k: stiffening}, "save_every": 3, "burn_in": 5}


@pytest.mark.parametrize("chains", [FEW, MANY])
def test_schedules_match_numpy(chains):
    noise, sizes = normals(chains, 200, 2), np.array([shrinking(n) for n in range(200)])
    run = run_bowl(chains=chains, noise=noise, **SCHEDULED)
    path = euler_paths([1, -2], lambda state, n: -stiffening(n) * state, sizes, noise)
    np.testing.assert_allclose(run.samples, path[:, 7::3], atol=1e-12)
    np.testing.assert_array_equal(run.times, np.cumsum(sizes)[7::3])
    assert run.mean["x"] == pytest.approx(path[:, 5:, 0].mean())
    assert_same_bits(run_bowl(chains=chains, noise=noise, **SCHEDULED | {"step_size": sizes}), run)


def test_a_schedule_is_called_once_for_each_step_and_never_past_the_end():
    calls = []
    run_bowl(**SCHEDULED | {"step_size": lambda n: calls.append(n) or 0.1})
    assert calls == list(range(200))


def test_cutting_and_resuming_a_schedule_change_no_bit():
    with small_pieces(7):
        run = bowl().resume(run_bowl(steps=33, **SCHEDULED), steps=167)
    assert_same_bits(run, run_bowl(**SCHEDULED))


def test_functions_are_asked_for_again_after_saving_or_pickling(tmp_path):
    run = run_bowl(steps=33, **SCHEDULED | {"step_size": lambda n: shrinking(n)})
    run.save(tmp_path / "run.npz")
    for copy in (sd.Run.load(tmp_path / "run.npz"), pickle.loads(pickle.dumps(run))):
        with pytest.raises(ValueError, match="Pass step_size= again"):
            bowl().resume(copy, steps=167)
        with pytest.raises(ValueError, match="k follows a schedule"):
            bowl().resume(copy, steps=167, step_size=shrinking)
        longer = bowl().resume(copy, steps=167, step_size=shrinking, params={k: stiffening})
        assert_same_bits(longer, run_bowl(**SCHEDULED))


def test_an_array_of_step_sizes_is_saved_and_can_be_extended(tmp_path):
    sizes = np.linspace(0.2, 0.01, 200)
    run_bowl(steps=50, **SCHEDULED | {"step_size": sizes[:50]}).save(tmp_path / "run.npz")
    run = sd.Run.load(tmp_path / "run.npz")
    with pytest.raises(ValueError, match="runs out"):
        bowl().resume(run, steps=150)
    for more in (sizes[50:], sizes):
        longer = bowl().resume(run, steps=150, step_size=more, params={k: stiffening})
        assert_same_bits(longer, run_bowl(**SCHEDULED | {"step_size": sizes}))


def test_stop_times_follow_a_varying_step():
    with small_pieces(11):
        run = passage().run([[0], [2], [0.5]], step_size=shrinking, steps=3000, seed=2, save_every=1)
    first_outside = (np.abs(run.samples[:, :, 0]) >= 1).argmax(axis=1)
    np.testing.assert_array_equal(run.times, np.cumsum([shrinking(n) for n in range(3000)]))
    np.testing.assert_array_equal(run.stop_time, run.times[first_outside] * [1, 0, 1])


def test_time_is_the_step_number_times_the_step_size():
    # The drift is 1 for just the step whose time is exactly 7000 × 0.1, which a running sum would miss.
    simulator = sd.compile(sd.Diffusion(sp.Piecewise((k, sp.Eq(t, 7000 * 0.1)), (0, True)), 1, x, time=t))
    for rate in (1, lambda n: 1):
        run = simulator.run(0, step_size=0.1, steps=8000, noise=np.zeros((1, 8000, 1)), params={k: rate})
        assert run.final[0, 0] == 0.1


@pytest.mark.parametrize(
    ("bad", "kind", "message"),
    [
        ({"step_size": lambda n: 0.1 - n / 1000}, ValueError, "gives 0.0 at step 100"),
        ({"step_size": lambda n: None}, TypeError, "one real number"),
        ({"step_size": lambda n: 1 / n}, ZeroDivisionError, "schedule of step_size at step 0"),
        ({"params": {k: lambda n: math.nan}}, ValueError, r"\bk\b"),
    ],
)
def test_a_bad_schedule_is_named(bad, kind, message):
    with pytest.raises(kind, match=message):
        run_bowl(**SCHEDULED | bad)


def test_a_schedule_that_fails_late_keeps_the_work_so_far():
    with small_pieces(10), pytest.raises(IndexError, match="last_run"):
        run_bowl(**SCHEDULED | {"step_size": [shrinking(n) for n in range(100)].__getitem__})
    partial = bowl().last_run
    assert 90 <= partial.steps <= 100
    assert_same_bits(bowl().resume(partial, steps=200 - partial.steps, step_size=shrinking), run_bowl(**SCHEDULED))
