import _thread
import io
import signal
import sys
import threading

import numpy as np
import pytest

from symdiff.runtime import engine, pace, progress, threads
from tests.runtime.models import MANY, assert_same_bits, bowl, run_bowl, small_pieces


@pytest.fixture
def _ctrl_c_is_heard():
    """A background job inherits an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("_ctrl_c_is_heard")
@pytest.mark.parametrize(("chains", "thread_count"), [(1, 1), (MANY, 2)])
def test_ctrl_c_keeps_a_run_that_resumes_to_the_same_bits(monkeypatch, chains, thread_count):
    timer = threading.Timer(0.03, _thread.interrupt_main)
    monkeypatch.setattr(progress.Progress, "report", lambda self, done: timer.ident or timer.start())
    options = {"chains": chains, "threads": thread_count, "save_every": 10**9}
    with pytest.raises(KeyboardInterrupt, match="last_run") as caught:
        run_bowl(steps=1e12, **options)
    run = caught.value.run
    assert run is bowl().last_run
    assert 0 < run.steps < 10**9
    assert_same_bits(bowl().resume(run, steps=100), run_bowl(steps=run.steps + 100, **options))


@pytest.mark.parametrize("pieces", [0, 1, 9, 10])
def test_an_interrupt_between_blocks_goes_back_to_the_last_whole_round(monkeypatch, pieces):
    options = {"chains": MANY, "threads": 1, "burn_in": 30, "save_every": 2}
    whole, advance, allowed = run_bowl(**options), threads.advance_piece, iter(range(pieces))

    def advance_or_interrupt(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return advance(*arguments)

    with monkeypatch.context() as patch, small_pieces(20), pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr(threads, "advance_piece", advance_or_interrupt)
        run_bowl(**options)
    run = caught.value.run
    assert repr(run).startswith("Run(")
    assert_same_bits(bowl().resume(run, steps=200 - run.steps), whole)


@pytest.mark.parametrize("cost", [1e-8, 1e-5, 1e-2])
@pytest.mark.parametrize("blocks", [1, 3, 50_000])
def test_no_piece_is_planned_to_outlast_a_quarter_of_a_second(cost, blocks):
    live = np.arange(blocks)
    steps = pace.steps_in_round(pace.THREADS, cost, blocks, 2, 0)
    ranges = pace.cut_blocks(pace.THREADS, cost * steps, 0, live, blocks, 2)
    assert [block for first, last in ranges for block in range(first, last)] == live.tolist()
    assert max(last - first for first, last in ranges) * cost * steps <= 0.25
    assert len(ranges) >= min(blocks, 2)


def test_a_kernel_of_unknown_cost_starts_with_one_step_of_one_block(monkeypatch):
    pieces, advance = [], threads.advance_piece

    def record(launch, stretch, piece, out):
        pieces.append((stretch.last - stretch.first, len(piece.chains.state) / launch.width))
        return advance(launch, stretch, piece, out)

    monkeypatch.setattr(threads, "advance_piece", record)
    monkeypatch.setattr(engine.pace, "remembered_cost", lambda *_: pace.Cost())
    run_bowl(chains=MANY)
    assert pieces[0] == (1, 1)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "in_notebook", "wanted", "delay", "shown"),
    [
        (Terminal, False, None, 0, True),
        (Terminal, False, None, 600, False),
        (Terminal, False, False, 0, False),
        (io.StringIO, False, None, 0, False),
        (io.StringIO, True, None, 0, True),
        (io.StringIO, False, True, 600, True),
    ],
)
def test_only_a_long_watched_run_shows_a_bar(monkeypatch, stream, in_notebook, wanted, delay, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with small_pieces(50):
        run_bowl(progress=wanted)
    assert "200/200" in sys.stderr.getvalue() if shown else not sys.stderr.getvalue()
