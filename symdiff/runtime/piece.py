"""Advance a range of chains over a stretch of steps on the CPU: the one place that calls the kernel.

A piece copies its chains into private, aligned blocks and its results out again. Threads therefore share no cache
line, and a piece can be repeated, abandoned or sent to another machine.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from symdiff.backends.launch import PADDING, RUNNING, Launch
from symdiff.runtime.record import Chains, count_draws

_CACHE_LINE = 64


class Stretch(NamedTuple):
    """The steps from X[first] to X[last], and what all chains share on the way."""

    first: int
    last: int
    seed: int
    burn_in: int
    save_every: int
    step_size: float
    schedule: np.ndarray
    marks: range
    """The step numbers at which to record the totals."""

    def draws(self, first: int, last: int) -> int:
        """How many X[n] with first < n <= last are kept."""
        return count_draws(last, self.burn_in, self.save_every) - count_draws(first, self.burn_in, self.save_every)

    def cuts(self) -> list[int]:
        """Where each call of the kernel ends."""
        return list(self.marks) if self.last in self.marks else [*self.marks, self.last]


class Piece(NamedTuple):
    first_chain: int
    chains: Chains
    noise: np.ndarray | None
    """Shape (chains, steps of the stretch, m)."""


class Outputs(NamedTuple):
    """Where a piece writes. The samples and marks are those of the stretch alone."""

    chains: Chains
    samples: np.ndarray
    marks: np.ndarray

    def part(self, span: slice) -> Outputs:
        return Outputs(self.chains.part(span), self.samples[span], self.marks[span])


def advance_piece(launch: Launch, stretch: Stretch, piece: Piece, out: Outputs) -> float:
    """Fill `out`, and return the seconds that it took, compiling aside."""
    from symdiff.backends.cache import load  # here, so that reading a saved run does not load Numba

    advance = load(launch.source).advance
    began = time.perf_counter()
    width, count = launch.width, len(piece.chains.state)
    blocks = -(-count // width)
    state, totals, ended = (_to_blocks(array, width, array.dtype) for array in piece.chains)
    if count % width:
        ended[-1, 0, count % width :] = PADDING
    scratch = _aligned((launch.scratch_size,), launch.dtype)
    noise = nothing = np.empty((blocks, 0, width), launch.dtype)
    marks = np.empty((len(stretch.marks) + 1, *totals.shape))
    seed, first_chain = np.uint64(stretch.seed), np.uint64(piece.first_chain)
    constants = (stretch.burn_in, stretch.save_every, stretch.step_size, *launch.arguments)
    schedule = stretch.schedule

    first, drawn = stretch.first, 0
    for index, last in enumerate(stretch.cuts()):
        if piece.noise is not None:
            supplied = piece.noise[:, first - stretch.first : last - stretch.first]
            noise = _to_blocks(supplied.reshape(count, -1), width, launch.dtype)
        if launch.follows_schedule:
            schedule = stretch.schedule[first - stretch.first : last - stretch.first]
        draws = stretch.draws(first, last) if stretch.save_every else 0
        samples = _aligned((blocks, draws * launch.dim, width), launch.dtype) if draws else nothing
        advance(state, totals, ended, samples, noise, schedule, scratch, seed, first_chain, first, last, *constants)
        if draws:
            _from_blocks(samples.reshape(blocks, draws, launch.dim, width), out.samples[:, drawn : drawn + draws])
        if stretch.marks:
            marks[index] = totals
        first, drawn = last, drawn + draws

    for source, target in zip((state, totals, ended), out.chains, strict=True):
        _from_blocks(source, target)
    if stretch.marks:
        _from_blocks(marks[:-1].swapaxes(0, 1), out.marks)
    if drawn:
        fill_after_end(stretch, out)
    return time.perf_counter() - began


def fill_after_end(stretch: Stretch, out: Outputs) -> None:
    """Overwrite the samples that lie past the end of their chain."""
    has_ended = out.chains.status != RUNNING
    if not has_ended.any():
        return
    _, draws, dim = out.samples.shape
    numbers = stretch.draws(0, stretch.first) + np.arange(1, draws + 1)
    is_late = has_ended[:, None] & (stretch.burn_in + stretch.save_every * numbers >= out.chains.end_step[:, None])
    np.copyto(out.samples, out.chains.sample_after_end(dim), where=is_late[:, :, None])


def _aligned(shape: tuple[int, ...], dtype: np.dtype | str) -> np.ndarray:
    """An empty array that starts on a cache line and shares none with another."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 2 * _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def _to_blocks(array: np.ndarray, width: int, dtype: np.dtype | str) -> np.ndarray:
    """Copy (chains, rows) to (blocks, rows, width)."""
    count, rows = array.shape
    full, rest = divmod(count, width)
    blocks = _aligned((full + bool(rest), rows, width), dtype)
    if full:
        blocks[:full] = array[: full * width].reshape(full, width, rows).swapaxes(1, 2)
    if rest:
        # Spare lanes repeat a real chain: zeros could be singular, and send the whole block down a slow path.
        blocks[full] = array[-1, :, None]
        blocks[full, :, :rest] = array[full * width :].T
    return blocks


def _from_blocks(blocks: np.ndarray, out: np.ndarray) -> None:
    """Copy (blocks, ..., width) into `out`, of shape (chains, ...)."""
    lanes = blocks.transpose(0, -1, *range(1, blocks.ndim - 1))
    width = blocks.shape[-1]
    full, rest = divmod(len(out), width)
    if full:
        # Splitting one axis in two always gives a view, so this writes through to `out`.
        out[: full * width].reshape(full, *lanes.shape[1:])[...] = lanes[:full]
    if rest:
        out[full * width :] = lanes[full, :rest]
