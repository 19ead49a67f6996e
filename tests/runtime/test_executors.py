import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numba.core.compiler import Compiler

import symdiff as sd
from symdiff.runtime import progress, remote
from tests.runtime.models import FEW, MANY, assert_same_bits, bowl, k, normals, quartic, run_bowl, small_pieces, x


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(params=["processes", "client"])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "options",
    [
        {"chains": MANY, "burn_in": 10, "save_every": 3},
        {"chains": FEW, "noise": normals(FEW, 200, 2)},
        {"chains": FEW, "step_size": lambda n: 0.1 / (1 + n), "params": {k: lambda n: 1 + n}, "save_every": 50},
    ],
    ids=["samples", "noise", "schedules"],
)
def test_results_equal_the_local_ones(executor, options):
    assert_same_bits(run_bowl(executor=executor, **options), run_bowl(**options))


def test_divergence_is_reported_as_it_is_locally(executor):
    errors = []
    for place in (None, executor):
        with pytest.raises(sd.DivergenceError) as caught:
            quartic().run([[0], [10], [0]], step_size=0.1, steps=100, seed=0, executor=place)
        errors.append(caught.value)
    assert str(errors[0]) == str(errors[1])
    assert_same_bits(errors[0].run, errors[1].run)


def test_an_interrupted_run_resumes_anywhere(executor, monkeypatch):
    def interrupt(self, done):
        if done > 50:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, small_pieces(60), pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(progress.Progress, "report", interrupt)
        run_bowl(steps=1e12, chains=MANY, executor=executor)
    run = caught.value.run
    for place in (None, executor):
        assert_same_bits(bowl().resume(run, steps=200 - run.steps, executor=place), run_bowl(chains=MANY))


class Counting:
    """Stands in front of `submit`, and counts the tasks that carry the kernel and its data."""

    def __init__(self, submit):
        self.submit, self.tasks, self.with_data = submit, 0, 0

    def __call__(self, function, token, launch, *arguments, **options):
        self.tasks += 1
        self.with_data += launch is not None
        return self.submit(function, token, launch, *arguments, **options)


def test_data_does_not_travel_with_every_task(client, monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        for place, expected in ((pool, 1), (client, 0)):
            counter = Counting(place.submit)
            monkeypatch.setattr(place, "submit", counter)
            with small_pieces(50):
                run_bowl(chains=MANY, executor=place)
            assert counter.tasks > 10
            assert counter.with_data == expected


def count_installed():
    return len(remote.installed)


def test_workers_let_go_of_the_data_afterwards_though_the_client_closes_at_once(client, caplog):
    with Client(client.scheduler.address, set_as_default=False) as brief:
        run_bowl(chains=MANY, executor=brief)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
    deadline = time.monotonic() + 30
    while any(client.run(count_installed).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def die_in_the_next_piece():
    remote.advance_piece = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_killed_in_mid_run_loses_nothing(client, monkeypatch):
    victim, pid = next(iter(client.run(os.getpid).items()))

    def doom_a_worker(self, done):
        if done == 41:
            client.run(die_in_the_next_piece, workers=[victim])

    options = {"chains": MANY, "save_every": 5, "steps": 400}
    with monkeypatch.context() as patch, small_pieces(40):
        patch.setattr(progress.Progress, "report", doom_a_worker)
        run = run_bowl(executor=client, **options)
    client.wait_for_workers(2)
    assert pid not in client.run(os.getpid).values()
    assert_same_bits(run, run_bowl(**options))


def run_on(simulator):
    return simulator.run([1, -2], step_size=0.1, steps=200, chains=FEW, seed=1, params={"k": 1})


def test_a_simulator_pickles_to_a_spawned_worker_without_its_last_run(processes):
    local = run_on(bowl())
    assert pickle.loads(pickle.dumps(bowl())).last_run is None
    assert_same_bits(processes.submit(run_on, bowl()).result(), local)


def run_and_count_compiles(simulator, cache):
    with (
        mock.patch.dict(os.environ, SYMDIFF_CACHE_DIR=str(cache)),
        mock.patch.object(Compiler, "compile_extra", autospec=True, side_effect=Compiler.compile_extra) as compiles,
    ):
        return simulator.run(1, step_size=0.5, steps=1, noise=[[[0]]]).final.item(), compiles.call_count


def test_a_second_process_compiles_only_what_has_changed(processes, tmp_path):
    model, changed = (sd.compile(sd.Diffusion.gibbs(rate * x**2, x)) for rate in (0.375, 0.3750001))
    assert run_and_count_compiles(model, tmp_path)[0] == 0.625
    assert processes.submit(run_and_count_compiles, model, tmp_path).result() == (0.625, 0)
    final, compiles = processes.submit(run_and_count_compiles, changed, tmp_path).result()
    assert final == pytest.approx(0.6249999, abs=1e-12)
    assert compiles > 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_in_a_child_forked_after_a_threaded_run():
    def repeat():
        with small_pieces(50):
            np.testing.assert_array_equal(run_bowl(chains=MANY, threads=2).final, expected)

    with small_pieces(50):
        expected = run_bowl(chains=MANY, threads=2).final
    child = multiprocessing.get_context("fork").Process(target=repeat, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
