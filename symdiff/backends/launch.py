"""What the runtime needs in order to call a generated kernel.

The module in `Launch.source` defines one function::

    advance(state, totals, ended, samples, noise, schedule, scratch,
            seed, first_chain, first_step, last_step, burn_in, save_every, step_size, *arguments)

It takes every chain from X[first_step] to X[last_step], where last_step > first_step, in place and without the GIL.
How a run is cut into calls, along chains or steps, never changes a bit of the result.

Arrays are C-contiguous and writable. Those that hold chains have the shape (blocks, rows, width): lane l of block b is
chain first_chain + b * width + l. On the CPU first_chain is a multiple of the width. On CUDA there is one block, as
wide as the number of chains.

state : dtype, `state_rows` rows
    X in the first `dim` rows. Other rows start at zero, but for `best_row` and `swept`.
totals : float64, one row for each of `Launch.totals`
    Running sums over the states X[n], n > burn_in, that a chain reached. The state that stops a chain counts.
ended : float64, 2 rows
    A status code, and the n of the X[n] that stopped the chain or was not finite. An ended chain no longer moves, so a
    diverged one holds its last finite state. The stop condition is tested at X[0] too.
samples : dtype, draws * dim rows
    Receives, from row 0, each X[n] with first_step < n <= last_step, n > burn_in and (n - burn_in) % save_every == 0.
    save_every is 0 to keep nothing.
noise : dtype, (last_step - first_step) * noise_dim rows
    Supplied normals, or no rows at all to draw them.
schedule : float64, shape (last_step - first_step, 3 + len(scheduled))
    Read only if `follows_schedule`: a step's size, its start and end times, then the scheduled parameters.
scratch : dtype, flat, `scratch_size` elements (on CUDA, shape (scratch_size, threads of the grid))
    Private to one call at a time; its contents do not matter.

seed and first_chain are uint64, step_size is float64, and the other scalars are int64.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

RUNNING, STOPPED, DIVERGED, PADDING = 0, 1, 2, 3


@dataclass(frozen=True)
class Launch:
    """A kernel with its sizes and arguments bound: plain data, which can be sent to another process."""

    source: str
    device: str
    dtype: str
    width: int
    """Chains in a block on the CPU: the SIMD width, or 1 for the narrow kernel."""
    dim: int
    noise_dim: int
    state_rows: int
    scratch_size: int
    totals: tuple[str, ...]
    """The observables' names, then "" for the count of accepted proposals if the scheme can reject."""
    best_row: int | None
    """The row of the least f over X[1], X[2], ..., which must start at +inf; its point fills the next `dim` rows."""
    swept: dict[str, int]
    """The state row that must hold each parameter that has one value a chain."""
    follows_schedule: bool
    scheduled: tuple[str, ...]
    arguments: tuple[Any, ...]
    """Sizes, scalar parameters and flat data arrays."""
