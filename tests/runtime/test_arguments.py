import numpy as np
import pytest
import sympy as sp

import symdiff as sd
from tests.runtime.models import assert_same_bits, bowl, k, passage, run_bowl, x


@pytest.mark.parametrize(
    "typed",
    [
        {"steps": 2e2},
        {"steps": np.int32(200)},
        {"steps": sp.Integer(200)},
        {"steps": 200 * (0.3 / 0.1) / 3},
        {"x0": (1, -2)},
        {"x0": np.array([1, -2])},
        {"x0": np.array([[1], [-2]])},
        {"x0": np.array([1, 0, -2], np.float32)[::2]},
        {"x0": sp.Matrix([1, -2])},
        {"x0": sp.Matrix([[1, -2]])},
        {"x0": [sp.sqrt(4) / 2, sp.Float(-2)]},
        {"params": {"k": 1}},
        {"step_size": sp.Rational(1, 10)},
        {"step_size": np.float64(0.1)},
        {"seed": np.uint64(1), "chains": 1.0, "burn_in": 0.0, "threads": np.int64(2)},
    ],
    ids=str,
)
def test_arguments_as_typed(typed):
    assert_same_bits(run_bowl(**typed), run_bowl())


@pytest.mark.parametrize(
    ("bad", "kind", "message"),
    [
        ({"params": {}}, ValueError, r"\bk\b"),
        ({"params": {"k": 1, "kk": 1}}, ValueError, "kk"),
        ({"params": {k: -1}}, ValueError, "positive"),
        ({"params": {k: [1, 2, 3]}, "chains": 4}, ValueError, r"\bk\b"),
        ({"x0": [1, np.nan]}, ValueError, r"x0\[1\] is nan"),
        ({"x0": [1, 2, 3]}, ValueError, r"shape \(2,\).*has shape \(3,\)"),
        ({"x0": 1}, ValueError, r"shape \(2,\)"),
        ({"x0": np.zeros((0, 2))}, ValueError, "x0"),
        ({"x0": [[1, 2], [3]]}, TypeError, "rectangular"),
        ({"x0": [1j, 2]}, TypeError, "real"),
        ({"x0": [x, 2]}, TypeError, "real"),
        ({"x0": ["1", "2"]}, TypeError, "real"),
        ({"x0": np.zeros((3, 2)), "chains": 5}, ValueError, "chains is 5, but x0 has 3 rows"),
        ({"step_size": 0}, ValueError, "positive"),
        ({"step_size": -0.1}, ValueError, "positive"),
        ({"step_size": np.inf}, ValueError, "finite"),
        ({"step_size": None}, TypeError, "step_size"),
        ({"step_size": sp.Symbol("h")}, TypeError, "step_size"),
        ({"step_size": [0.1, 0.1]}, ValueError, "one value a step"),
        ({"steps": 10.5}, ValueError, "whole number"),
        ({"steps": np.inf}, ValueError, "whole number"),
        ({"steps": "100"}, TypeError, "whole number"),
        ({"steps": 0}, ValueError, "at least 1"),
        ({"steps": 1e30}, ValueError, "at most"),
        ({"chains": 0}, ValueError, "chains must be at least 1"),
        ({"chains": True}, TypeError, "whole number"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 2**64}, ValueError, "seed"),
        ({"burn_in": 200}, ValueError, "less than steps"),
        ({"save_every": 0}, ValueError, "save_every"),
        ({"noise": np.zeros((200, 2))}, ValueError, r"\(1, 200, 2\)"),
        ({"noise": np.full((1, 200, 2), np.nan)}, ValueError, "noise must be finite"),
        ({"on_divergence": "ignore"}, ValueError, '"raise" or "flag"'),
        ({"threads": 0}, ValueError, "threads"),
        ({"executor": 4}, TypeError, "Executor"),
        ({"progress": "yes"}, TypeError, "progress"),
        ({"steps": 1e12, "save_every": 1, "chains": 1000}, ValueError, "GiB.*save_every"),
        ({"chains": 1e13}, ValueError, "GiB.*fewer chains"),
    ],
)
def test_bad_arguments_are_named_and_lose_nothing(bad, kind, message):
    earlier = run_bowl()
    with pytest.raises(kind, match=message) as caught:
        run_bowl(**bad)
    assert isinstance(caught.value, sd.SymdiffError)
    assert bowl().last_run is earlier


def test_one_dimension_takes_a_number_or_a_column_but_not_a_list_of_starts():
    assert passage().run(0, step_size=0.1, steps=5).final.shape == (1, 1)
    assert passage().run([[0], [0.5]], step_size=0.1, steps=5).final.shape == (2, 1)
    with pytest.raises(ValueError, match="reshape"):
        passage().run([0, 0.5], step_size=0.1, steps=5)


def test_resume_takes_the_same_constants_again_but_no_others():
    run = run_bowl(steps=50)
    assert_same_bits(bowl().resume(run, steps=150, step_size=0.1, params={k: 1}), run_bowl())
    for change in ({"step_size": 0.2}, {"step_size": lambda n: 0.1}, {"params": {k: 2}}, {"params": {k: lambda n: 1}}):
        with pytest.raises(ValueError, match=r"start a new run from run\.final"):
            bowl().resume(run, steps=10, **change)
    with pytest.raises(TypeError, match=r"Run\.load"):
        bowl().resume("run.npz", steps=10)


def test_data_are_checked_before_any_work():
    data, i = sp.IndexedBase("Y", shape=(3,)), sp.Symbol("i", integer=True)
    simulator = sd.compile(sd.Diffusion.gibbs(sp.Sum((x - data[i]) ** 2, (i, 0, 2)), x))
    for values, message in (([1, np.nan, 3], r"Y.*(finite|nan|NaN)"), ([1, 2], "Y is 2.*needs 3")):
        with pytest.raises(sd.SymdiffError, match=message):
            simulator.run(0, step_size=0.1, steps=1e12, params={"Y": values})
