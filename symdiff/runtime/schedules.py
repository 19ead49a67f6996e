"""Tabulate step sizes, times and scheduled parameters for a stretch of steps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from symdiff.errors import ArgumentError, ArgumentTypeError
from symdiff.runtime.record import Schedule, Setup, StepTable

SIZE, START, END, PARAMETERS = range(4)  # the columns of the kernel's `schedule`
Check = Callable[[str, np.ndarray], None]


def tabulate(setup: Setup, names: tuple[str, ...], check: Check, first: int, last: int, time: float) -> np.ndarray:
    """The kernel's `schedule` for steps first ... last - 1, of which the first starts at `time`."""
    table = np.empty((last - first, PARAMETERS + len(names)))
    if isinstance(setup.step_size, float):
        table[:, SIZE] = setup.step_size
        times = np.arange(first, last + 1) * setup.step_size
    else:
        table[:, SIZE] = _step_sizes(setup.step_size, first, last)
        # Summed in sequence from the carried time, so that where the stretches are cut changes no bit.
        times = np.cumsum(np.concatenate(([time], table[:, SIZE])))
    table[:, START], table[:, END] = times[:-1], times[1:]
    for column, name in enumerate(names, PARAMETERS):
        table[:, column] = _evaluate(name, setup.scheduled[name], first, last)
        check(name, table[:, column])
    return table


def _step_sizes(step_size: StepTable | Schedule | None, first: int, last: int) -> np.ndarray:
    if isinstance(step_size, StepTable):
        return step_size.sizes[first - step_size.first : last - step_size.first]
    sizes = _evaluate("step_size", step_size, first, last)
    bad = np.flatnonzero(~(np.isfinite(sizes) & (sizes > 0)))
    if bad.size:
        raise ArgumentError(
            f"step_size must be positive and finite, but its schedule gives {sizes[bad[0]]} at step {first + bad[0]}."
        )
    return sizes


def _evaluate(name: str, schedule: Schedule | None, first: int, last: int) -> np.ndarray:
    assert schedule is not None, "resuming asks again for a schedule that was not saved"
    values = []
    try:
        for n in range(first, last):
            values.append(schedule(n))
    except Exception as error:
        error.add_note(f"Raised by the schedule of {name} at step {n}. Steps are numbered from 0.")
        raise
    try:
        return np.fromiter(map(float, values), np.float64, len(values))
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"The schedule of {name} must return one real number a step: {error}.") from None
