"""Timing and comparison of laws."""

import itertools
import time
from collections.abc import Callable

import numpy as np

Run = Callable[[int, int], np.ndarray]
Clock = Callable[[], float]

LAW_STEPS = 40
LAW_TOLERANCE = 5.0
"""In standard errors. A full run compares about 400 moments."""


def _seconds(run: Run, steps: int, clock: Clock) -> float:
    start = clock()
    run(steps, 0)
    return clock() - start


def _steps_for(run: Run, seconds: float, clock: Clock) -> int:
    """Find how many steps last so long. Each length is run once untimed, since JAX compiles for each."""
    steps = LAW_STEPS
    while True:
        run(steps, 0)
        taken = _seconds(run, steps, clock)
        if taken > seconds / 2:
            return steps
        steps = int(steps * seconds / max(taken, 1e-6))


def seconds_a_step(
    runs: dict[str, Run], seconds: float, rounds: int, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """Give each run a turn of about `seconds` in every round, so that all meet the same machine, and keep its best."""
    steps = {name: _steps_for(run, seconds, clock) for name, run in runs.items()}
    best = dict.fromkeys(runs, np.inf)
    for _, name in itertools.product(range(rounds), runs):
        best[name] = min(best[name], _seconds(runs[name], steps[name], clock) / steps[name])
    return best


def moments(run: Run, first_seed: int, chains: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and squared standard errors of first and second moments after `LAW_STEPS` steps."""
    finals = [run(LAW_STEPS, first_seed)]
    finals += [run(LAW_STEPS, first_seed + offset) for offset in range(1, chains // len(finals[0]))]
    x = np.concatenate(finals)
    powers = x, x * x, x * np.roll(x, 1, axis=1)
    table = np.hstack([power[:, :5] for power in powers] + [power.mean(axis=1, keepdims=True) for power in powers])
    return table.mean(axis=0), table.var(axis=0, ddof=1) / len(table)


def law_gaps(reference: Run, others: dict[str, Run]) -> dict[str, float]:
    """Return how far each run's moments lie from the reference's at most, in standard errors."""
    mean, variance = moments(reference, 0)
    gaps = {}
    for number, (name, run) in enumerate(others.items(), start=1):
        other_mean, other_variance = moments(run, 1000 * number)
        gaps[name] = float(np.max(abs(other_mean - mean) / np.sqrt(other_variance + variance)))
    return gaps
