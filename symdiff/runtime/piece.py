"""Advance a range of chains over a stretch of steps on the CPU: the one place that calls the kernel.

A piece copies its chains into private, aligned blocks and its results out again. Threads therefore share no cache
line, and a piece can be repeated, abandoned or sent to another machine.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator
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

    def calls(self) -> Iterator[tuple[Stretch, slice, slice]]:
        """Cut at each mark. Yield what one call of the kernel does, and its share of the steps and of the draws."""
        if not self.marks:
            yield self, slice(None), slice(None)
            return
        for first, last in itertools.pairwise(dict.fromkeys([self.first, *self.marks, self.last])):
            steps = slice(first - self.first, last - self.first)
            draws = slice(self.draws(self.first, first), self.draws(self.first, last))
            yield self._replace(first=first, last=last, schedule=self.schedule[steps]), steps, draws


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


def bytes_a_step(launch: Launch, save_every: int, has_noise: bool) -> float:
    """The samples and supplied noise of one step of one chain, on average."""
    rows = (launch.dim / save_every if save_every else 0) + (launch.noise_dim if has_noise else 0)
    return rows * np.dtype(launch.dtype).itemsize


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

    for index, (part, steps, draws) in enumerate(stretch.calls()):
        if piece.noise is not None:
            noise = _to_blocks(piece.noise[:, steps].reshape(count, -1), width, launch.dtype)
        kept = out.samples[:, draws]
        samples = _aligned((blocks, kept[0].size, width), launch.dtype) if kept.size else nothing
        arrays = state, totals, ended, samples, noise, part.schedule, scratch
        advance(*arrays, seed, first_chain, part.first, part.last, *constants)
        if kept.size:
            _from_blocks(samples.reshape(blocks, -1, launch.dim, width), kept)
        if stretch.marks:
            marks[index] = totals

    for source, target in zip((state, totals, ended), out.chains, strict=True):
        _from_blocks(source, target)
    if stretch.marks:
        _from_blocks(marks[:-1].swapaxes(0, 1), out.marks)
    if out.samples.size:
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
