import pickle

import numpy as np
import pytest
import sympy as sp

import symdiff as sd
from tests.runtime.models import FEW, MANY, assert_same_bits, euler_paths, normals, quartic, small_pieces, x


def starts(chains):
    """All at the minimum but for two, of which the later one overflows first."""
    x0 = np.zeros((chains, 1))
    x0[1], x0[-1] = 10, 1e5
    return x0


@pytest.mark.parametrize("chains", [FEW, MANY])
def test_the_error_names_the_first_divergence_and_carries_the_run_up_to_it(chains):
    noise = normals(chains, 50, 1)
    with np.errstate(all="ignore"):
        path = euler_paths(starts(chains), lambda state, n: -(state**3), 0.1, noise)
    step = np.isfinite(path[-1]).sum() + 1
    options = {"step_size": 0.1, "steps": 50, "noise": noise, "save_every": 1, "seed": 0}

    with pytest.raises(
        sd.DivergenceError, match=f"Chain {chains - 1} diverged at step {step}.*tamed.*design"
    ) as caught:
        quartic().run(starts(chains), **options)
    run = caught.value.run
    assert run is quartic().last_run
    assert run.steps == step
    assert np.flatnonzero(run.diverged).tolist() == [chains - 1]
    np.testing.assert_allclose(run.final[-1], path[-1, step - 2])

    with small_pieces(3), pytest.raises(sd.DivergenceError) as again:
        quartic().run(starts(chains), threads=2, **options)
    assert str(again.value) == str(caught.value)
    assert_same_bits(pickle.loads(pickle.dumps(again.value)).run, run)


@pytest.mark.parametrize("chains", [FEW, MANY])
def test_flagging_lets_the_others_go_on_and_leaves_the_lost_out(chains):
    options = {"step_size": 0.1, "steps": 2000, "seed": 0, "save_every": 1}
    with pytest.warns(RuntimeWarning, match=f"2 of {chains} chains diverged.*Averages leave them out") as warned:
        run = quartic().run(starts(chains), on_divergence="flag", **options)
    assert warned[0].filename == __file__
    calm, kept = quartic().run(0, chains=chains, **options), starts(chains)[:, 0] == 0

    np.testing.assert_array_equal(run.diverged, ~kept)
    np.testing.assert_array_equal(run.samples[kept], calm.samples[kept])
    np.testing.assert_array_equal(np.isnan(run.chain_mean["x2"]), ~kept)
    assert run.mean["x2"] == pytest.approx(calm.chain_mean["x2"][kept].mean())
    assert 0 < run.stderr["x2"] < 0.1
    finite = np.isfinite(run.samples[1, :, 0]).sum()
    assert run.samples[1, finite - 1] == run.final[1]
    assert np.isnan(run.samples[1, finite:]).all()

    with pytest.raises(sd.DivergenceError) as caught:
        quartic().run(starts(chains), **options)
    partial = caught.value.run
    with pytest.raises(sd.DivergenceError):
        quartic().resume(partial, steps=10)
    with pytest.warns(RuntimeWarning, match="diverged"):
        assert_same_bits(quartic().resume(partial, steps=2000 - partial.steps, on_divergence="flag"), run)


def test_a_run_whose_chains_all_diverge_ends_at_once():
    with pytest.warns(RuntimeWarning, match="1 of 1 chains diverged"):
        run = quartic().run(10, step_size=0.1, steps=1e12, save_every=1e11, on_divergence="flag")
    assert np.isnan(run.mean["x2"])
    assert np.isnan(run.samples).all()
    assert "1 of 1 chains diverged" in repr(run)


def test_leaving_the_domain_is_reported_with_its_step_and_term():
    simulator = sd.compile(sd.Diffusion.gibbs(2 * x - sp.log(x), x, sigma=sp.sqrt(x)))
    noise = np.zeros((1, 20, 1))
    noise[0, 4] = -5
    with pytest.raises(sd.DivergenceError, match=r"at step 6.*X\[5\] = \[-0\.58.*(sqrt|log)\(x\).*domain"):
        simulator.run(1, step_size=0.1, steps=20, noise=noise)
