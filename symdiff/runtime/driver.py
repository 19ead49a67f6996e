"""Take a run from one checkpoint to a later one, round by round."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symdiff.backends.launch import DIVERGED, RUNNING, STOPPED, Launch
from symdiff.runtime import schedules, statistics
from symdiff.runtime.engine import Engine
from symdiff.runtime.piece import Stretch
from symdiff.runtime.record import Checkpoint, Setup

_MOST_SCHEDULED_STEPS = 2**16  # in a round: bounds the table, and the time spent in the user's functions


class _Reached(NamedTuple):
    """The part of a checkpoint that each round replaces."""

    steps: int
    held: Any
    ended: np.ndarray
    marks: np.ndarray
    time: float
    end_times: np.ndarray

    def count_of(self, status: int) -> int:
        return int(np.count_nonzero(self.ended[:, 0] == status))


class Driver:
    """Advances `start` by `steps` steps. `checkpoint()` is valid at any moment, after an exception too."""

    def __init__(
        self,
        setup: Setup,
        launch: Launch,
        engine: Engine,
        start: Checkpoint,
        steps: int,
        noise: np.ndarray | None,
        check: schedules.Check,
    ) -> None:
        self._setup, self._launch, self._engine = setup, launch, engine
        self._first, self._last = start.steps, start.steps + steps
        self._noise, self._check = noise, check
        self._step_varies = not isinstance(setup.step_size, float)
        self._count, drawn, dim = start.samples.shape
        self._samples = np.empty((self._count, setup.draws(self._last), dim), launch.dtype)
        self._samples[:, :drawn] = start.samples
        self._sample_times = np.empty(setup.draws(self._last) if self._step_varies else 0)
        self._sample_times[: len(start.sample_times)] = start.sample_times
        held = engine.upload(start.chains)
        self._reached = _Reached(start.steps, held, start.chains.ended, start.marks, start.time, start.end_times)

    def checkpoint(self) -> Checkpoint:
        steps, held, _, marks, time, end_times = self._reached
        drawn = self._setup.draws(steps)
        chains = self._engine.download(held)
        return Checkpoint(steps, chains, marks, self._samples[:, :drawn], time, self._sample_times[:drawn], end_times)

    def run(self, report: Callable[[int], None]) -> None:
        """Go to the last step, or to the first divergence if that is to be raised. `report` hears the steps done."""
        while self._reached.steps < self._last and not self._must_raise(self._reached):
            if self._reached.count_of(RUNNING):
                reached = self._round(self._within_reach(self._engine.steps_in_round(self._reached.held)))
            else:
                reached = self._idle_round()
            if self._must_raise(reached):
                # Go again, only as far as the first divergence, so that the partial run does not depend on timing.
                status, end_step = reached.ended.T
                reached = self._round(max(int(end_step[status == DIVERGED].min()), self._reached.steps + 1))
            self._reached = reached  # one assignment, which Ctrl-C cannot split
            report(reached.steps - self._first)

    def _must_raise(self, reached: _Reached) -> bool:
        return self._setup.on_divergence == "raise" and reached.count_of(DIVERGED) > 0

    def _within_reach(self, steps: int) -> int:
        if self._launch.follows_schedule:
            steps = min(steps, _MOST_SCHEDULED_STEPS)
        return min(self._reached.steps + steps, self._last)

    def _round(self, last: int) -> _Reached:
        setup, before = self._setup, self._reached
        first = before.steps
        table = self._tabulate(last) if self._launch.follows_schedule else np.empty((0, schedules.PARAMETERS))
        marks, mark_steps = self._extend_marks(last)
        step_size = setup.step_size if isinstance(setup.step_size, float) else 0.0
        stretch = Stretch(first, last, setup.seed, setup.burn_in, setup.save_every, step_size, table, mark_steps)
        noise = None if self._noise is None else self._noise[:, first - self._first : last - self._first]
        samples = self._samples[:, setup.draws(first) : setup.draws(last)]
        held = self._engine.advance(before.held, stretch, noise, samples, marks[:, marks.shape[1] - len(mark_steps) :])
        reached = _Reached(last, held, self._engine.ended(held), marks, before.time, before.end_times)
        return self._keep_time(reached, table) if self._step_varies else reached

    def _idle_round(self) -> _Reached:
        """Every chain has ended, so the rest is known without the kernel."""
        setup, before = self._setup, self._reached
        needs_times = self._step_varies and setup.save_every > 0
        last = self._within_reach(self._last) if needs_times else self._last
        chains = self._engine.download(before.held)
        self._samples[:, setup.draws(before.steps) : setup.draws(last)] = chains.sample_after_end(self._launch.dim)
        marks, mark_steps = self._extend_marks(last)
        marks[:, marks.shape[1] - len(mark_steps) :] = chains.totals[:, None, :]
        reached = before._replace(steps=last, marks=marks)
        return self._keep_time(reached, self._tabulate(last)) if needs_times else reached

    def _tabulate(self, last: int) -> np.ndarray:
        before = self._reached
        return schedules.tabulate(self._setup, self._launch.scheduled, self._check, before.steps, last, before.time)

    def _extend_marks(self, last: int) -> tuple[np.ndarray, range]:
        """The marks for `last` steps, and the step numbers of those at the end that are still to be filled."""
        before, burn_in = self._reached, self._setup.burn_in
        if not statistics.uses_batches(self._count, self._launch.totals):
            return before.marks, range(0)
        length = statistics.batch_length(last - burn_in)
        merged = length // statistics.batch_length(before.steps - burn_in)
        kept = before.marks[:, merged - 1 :: merged]
        steps = range(burn_in + length * (kept.shape[1] + 1), last + 1, length)
        return np.concatenate([kept, np.empty((self._count, len(steps), kept.shape[2]))], axis=1), steps

    def _keep_time(self, reached: _Reached, table: np.ndarray) -> _Reached:
        """Note the times of a round's samples and endings, which no formula gives when the step varies."""
        setup, before = self._setup, self._reached
        times = np.append(before.time, table[:, schedules.END])
        draws = np.arange(setup.draws(before.steps), setup.draws(reached.steps))
        self._sample_times[draws] = times[setup.burn_in + setup.save_every * (draws + 1) - before.steps]
        status, end_step = reached.ended.T
        is_new = status != before.ended[:, 0]
        held_step = np.where(status == STOPPED, end_step, end_step - 1)[is_new].astype(np.int64)
        end_times = before.end_times.copy()
        end_times[is_new] = times[held_step - before.steps]
        return reached._replace(time=float(times[-1]), end_times=end_times)
