"""Where the chains live between rounds, and what advances them."""

from __future__ import annotations

from typing import Protocol, TypeVar

import numpy as np

from symdiff.backends.launch import RUNNING, Launch
from symdiff.runtime import pace
from symdiff.runtime.piece import Outputs, Piece, Stretch, bytes_a_step
from symdiff.runtime.record import Chains

Held = TypeVar("Held")


class Engine(Protocol[Held]):
    """All that the driver asks of a device. `Held` is the device's own form of `Chains`."""

    def upload(self, chains: Chains) -> Held: ...

    def download(self, held: Held) -> Chains: ...

    def ended(self, held: Held) -> np.ndarray:
        """`Chains.ended` alone, which is read after every round."""

    def steps_in_round(self, held: Held) -> int:
        """How far to go before the next checkpoint."""

    def advance(
        self, held: Held, stretch: Stretch, noise: np.ndarray | None, samples: np.ndarray, marks: np.ndarray
    ) -> Held:
        """Return the chains at the end of the stretch, and fill `samples` and `marks`. `held` must stay valid."""


class Workers(Protocol):
    """Threads or an executor."""

    count: int
    targets: pace.Targets

    def run(self, stretch: Stretch, jobs: list[tuple[Piece, Outputs]], is_brief: bool) -> float:
        """Do every job, and return the sum of their seconds. `is_brief` promises that none will delay Ctrl-C."""


class HostEngine:
    """Keeps the chains in this process's memory, and hands pieces of them to workers."""

    def __init__(self, launch: Launch, workers: Workers, cost: pace.Cost, save_every: int, has_noise: bool) -> None:
        self._launch = launch
        self._workers = workers
        self._cost = cost
        self._bytes_a_block_step = launch.width * bytes_a_step(launch, save_every, has_noise)

    def upload(self, chains: Chains) -> Chains:
        return chains

    def download(self, held: Chains) -> Chains:
        return held

    def ended(self, held: Chains) -> np.ndarray:
        return held.ended

    def steps_in_round(self, held: Chains) -> int:
        if self._cost.seconds is None:
            return 1
        workers, live = self._workers, len(self._live_blocks(held))
        return pace.steps_in_round(workers.targets, self._cost.seconds, live, workers.count, self._bytes_a_block_step)

    def advance(
        self, held: Chains, stretch: Stretch, noise: np.ndarray | None, samples: np.ndarray, marks: np.ndarray
    ) -> Chains:
        workers, width, count = self._workers, self._launch.width, len(held.state)
        out = Outputs(Chains.zeros(self._launch, count), samples, marks)

        def job(first_block: int, last_block: int) -> tuple[Piece, Outputs]:
            span = slice(first_block * width, last_block * width)
            return Piece(span.start, held.part(span), None if noise is None else noise[span]), out.part(span)

        live, steps = self._live_blocks(held), stretch.last - stretch.first
        if self._cost.seconds is None:
            block_seconds = workers.run(stretch, [job(live[0], live[0] + 1)], is_brief=False)
        else:
            block_seconds = self._cost.seconds * steps
        block_bytes = self._bytes_a_block_step * steps
        ranges = pace.cut_blocks(workers.targets, block_seconds, block_bytes, live, -(-count // width), workers.count)
        is_brief = block_seconds < 2 * workers.targets.round_seconds
        seconds = workers.run(stretch, [job(*blocks) for blocks in ranges], is_brief)

        # A block that ended on the way did less than its share. Leaving it out can only overestimate the cost.
        survivors = len(self._live_blocks(out.chains))
        if survivors:
            self._cost.seconds = seconds / (survivors * steps)
        return out.chains

    def _live_blocks(self, chains: Chains) -> np.ndarray:
        is_running, width = chains.status == RUNNING, self._launch.width
        if np.count_nonzero(is_running) == len(is_running):
            return np.arange(-(-len(is_running) // width))
        return np.flatnonzero(np.logical_or.reduceat(is_running, np.arange(0, len(is_running), width)))
