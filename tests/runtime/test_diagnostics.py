import sys

import numpy as np
import pytest

from tests.runtime.models import MANY, quartic, run_bowl

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ announces its next version on import


def test_summary_finds_the_known_effective_sample_size():
    run = run_bowl(steps=20_100, burn_in=100, chains=4, save_every=1)
    np.testing.assert_array_equal(run.to_arviz().posterior["y"], run.samples[:, :, 1])
    row = run.summary(round_to=6).loc["x"]
    assert row["ess_bulk"] == pytest.approx(80_000 * (1 - 0.9) / (1 + 0.9), rel=0.2)
    assert row["r_hat"] < 1.01
    assert row["mcse_mean"] == pytest.approx(run.stderr["x"], rel=0.3)


def test_diverged_chains_are_left_out(recwarn):
    x0 = np.zeros((MANY, 1))
    x0[3] = 10
    run = quartic().run(x0, step_size=0.1, steps=20, save_every=1, seed=0, on_divergence="flag")
    assert run.to_arviz().posterior["x"].shape == (MANY - 1, 20)
    assert not [warning for warning in recwarn if warning.category is UserWarning]


def test_what_is_missing_is_named(monkeypatch):
    with pytest.raises(ValueError, match="save_every"):
        run_bowl().summary()
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"pip install.*arviz"):
        run_bowl(save_every=1).to_arviz()
