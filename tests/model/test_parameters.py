"""Values are checked before any work, and above all no index can leave its array."""

import numpy as np
import pytest
import sympy as sp

from symdiff import Diffusion, ModelError, SymdiffError
from tests.model.truth import kernel_drift
from tests.model.zoo import OBJECTIVES, A, G, K, V, X, Y, c, d, i, j, n, over, q2, r2

m = sp.Symbol("m", integer=True)
DATA = {A: np.ones((3, 2)), Y: np.ones(3), c: 1}


def parameters(f, state=X, **arguments):
    return Diffusion.gibbs(f, state, **arguments)._parameters


def test_sizes_follow_from_the_data():
    values = parameters(c * OBJECTIVES["logistic"][1]).bind(DATA)
    assert (values.dim, values.fixed[d.name], values.fixed[n.name]) == (2, 2, 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({c: None}, "no value was given for c"),
        ({"cc": 1}, "Did you mean c"),
        ({"c": 1}, "given twice"),
        ({c: -1}, "must be positive"),
        ({c: "1"}, "real number"),
        ({Y: [0, np.nan, 1]}, "NaN"),
        ({Y: np.ones(4)}, "axis 0 of Y is 4"),
        ({A: np.ones(3)}, "2 axes"),
    ],
)
def test_bad_values(change, cause):
    values = {key: value for key, value in (DATA | change).items() if value is not None}
    with pytest.raises(SymdiffError, match=cause):
        parameters(c * OBJECTIVES["logistic"][1]).bind(values)


def test_a_stream_given_as_data_must_be_skew():
    with pytest.raises(SymdiffError, match="skew-symmetric"):
        parameters(q2, V, stream=K).bind({K: np.eye(2)})


def test_index_data_are_checked_at_every_bind():
    table = parameters(OBJECTIVES["groups"][1])
    table.bind({G: [0, 1], Y: [0, 0]}, 2)
    with pytest.raises(ModelError, match="index 2 is out of range"):
        table.bind({G: [0, 2], Y: [0, 0]}, 2)


@pytest.mark.parametrize("bad", [4, [2, 4], lambda time: 4], ids=["fixed", "swept", "scheduled"])
def test_earlier_binds_never_excuse_a_range_check(bad):
    table = parameters(over(sp.Piecewise((X[i], i < m), (0, True)), last=5))
    table.bind({}, 3, partial=True)
    table.bind({m: 3}, 3)
    for _ in range(2):
        with pytest.raises(ModelError, match="out of range"):
            table.bind({m: bad}, 3)


def test_a_size_too_small_for_a_fixed_index():
    with pytest.raises(ModelError, match="index 1 is out of range"):
        parameters(r2 + X[1]).bind({}, 1)


def test_checking_pairs_does_not_list_them():
    pairs = over(over(sp.Piecewise((X[i] * X[(i + j) % d], sp.Ne(i, j)), (0, True)), j))
    assert parameters(pairs).bind({}, 10**6).dim == 10**6


def test_models_whose_symbols_differ_only_in_assumptions_share_nothing():
    x = sp.Symbol("x")
    for assumptions in [{}, {"integer": True, "positive": True}, {"integer": True}]:
        rows = sp.Symbol("rows", **assumptions)
        y = sp.IndexedBase("y", shape=(rows,))
        model = Diffusion.gibbs(sp.Sum(sp.Max(0, y[i] - x) ** 2, (i, 0, rows - 1)), x)
        assert kernel_drift(model, [1.0], {y: np.array([0.0, 2, 4])}) == pytest.approx([2 * (1 + 3)])
