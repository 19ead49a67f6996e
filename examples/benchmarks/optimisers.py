"""Compare `symdiff.minimize` with SciPy's global optimisers, at equal time on one thread.

Every optimiser gets the same compiled objective, and the exact gradient if it can use one. SciPy's also get bounds that
hold the minimum, and start again if they finish early. A trial ends as soon as it is solved.

    OMP_NUM_THREADS=1 python examples/benchmarks/optimisers.py [--quick] [--cpu-time]
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time

import numpy as np
from landscapes import LANDSCAPES, X
from scipy import optimize

import symdiff as sd
from symdiff.compiler import Evaluator

TOLERANCE = 1e-4


class Finished(Exception):
    """The trial is solved or out of time."""


class Trial:
    """One instance of a landscape, and the judge of one attempt at it."""

    def __init__(self, landscape, model, evaluator, seed, seconds, clock):
        self.model, self.seed = model, seed
        self.params, self.start, self.bounds = landscape.instance(seed)
        self._evaluate = evaluator.bind(self.params, landscape.dim)
        self._last = None, None
        self._seconds, self._clock, self._began = seconds, clock, clock()
        self.solved_after = None

    def judge(self, value):
        elapsed = self._clock() - self._began
        if elapsed > self._seconds:
            raise Finished
        if value < TOLERANCE:
            self.solved_after = elapsed
            raise Finished

    def value(self, point):
        values, gradients = self._evaluate(point[None])
        self.judge(values[0])
        self._last = point.tobytes(), gradients[0]
        return values[0]

    def gradient(self, point):
        if point.tobytes() != self._last[0]:
            self.value(point)
        return self._last[1].copy()

    def values(self, columns):
        values = self._evaluate(columns.T)[0]
        self.judge(values.min())
        return values


def with_symdiff(trial, random):
    options = {"params": trial.params, "seed": trial.seed, "threads": 1, "max_evaluations": 10**12}
    result = sd.minimize(trial.model.objective, X, trial.start, callback=lambda best: trial.judge(best.fun), **options)
    raise RuntimeError(result.message)


def with_dual_annealing(trial, random):
    local = {"method": "L-BFGS-B", "jac": trial.gradient, "bounds": trial.bounds}
    optimize.dual_annealing(trial.value, trial.bounds, x0=trial.start, seed=random, minimizer_kwargs=local)


def with_differential_evolution(trial, random):
    options = {"vectorized": True, "updating": "deferred", "polish": False}
    result = optimize.differential_evolution(trial.values, trial.bounds, x0=trial.start, seed=random, **options)
    optimize.minimize(trial.value, result.x, jac=trial.gradient, method="L-BFGS-B", bounds=trial.bounds)


def with_basinhopping(trial, random):
    step = np.ptp(trial.bounds, axis=1).mean() / 20  # the default, 0.5, suits a box 10 wide
    local = {"method": "L-BFGS-B", "jac": trial.gradient}
    optimize.basinhopping(trial.value, trial.start, niter=10**9, stepsize=step, seed=random, minimizer_kwargs=local)


OPTIMISERS = {
    "symdiff": with_symdiff,
    "dual_annealing": with_dual_annealing,
    "differential_evolution": with_differential_evolution,
    "basinhopping": with_basinhopping,
}


def attempt(optimiser, trial):
    """The seconds that an optimiser took to solve a trial, or None."""
    random = np.random.default_rng([trial.seed, 1])
    with contextlib.suppress(Finished), np.errstate(all="ignore"):
        while True:
            optimiser(trial, random)
            trial.start = random.uniform(*trial.bounds.T)
    return trial.solved_after


def compare(landscape, seeds, seconds, clock):
    """The seconds to compile, and for each optimiser the times of the trials that it solved."""
    began = clock()
    model = sd.Diffusion.gibbs(landscape.objective, X)
    params, start, _ = landscape.instance(0)
    sd.minimize(model.objective, X, start, params=params, threads=1, callback=lambda best: True)
    compile_seconds = clock() - began
    evaluator = Evaluator(model, ["objective", "gradient"])
    solved = {}
    for name, optimiser in OPTIMISERS.items():
        times = [attempt(optimiser, Trial(landscape, model, evaluator, seed, seconds, clock)) for seed in range(seeds)]
        solved[name] = [taken for taken in times if taken is not None]
    return compile_seconds, solved


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one function and one seed")
    parser.add_argument("--seconds", type=float, default=0.75, help="the time allowed for a trial")
    parser.add_argument("--cpu-time", action="store_true", help="count this process's CPU time, on a busy machine")
    options = parser.parse_args()
    landscapes, seeds = (LANDSCAPES[:1], 1) if options.quick else (LANDSCAPES, 10)
    clock = time.process_time if options.cpu_time else time.perf_counter

    print(f"Trials solved to {TOLERANCE:g}, of {seeds}, in {options.seconds} s each (median seconds to solve)\n")
    print_row("Function", "d", *OPTIMISERS, "Compile, s")
    print_row(*["---"] * (len(OPTIMISERS) + 3))
    totals = dict.fromkeys(OPTIMISERS, 0)
    for landscape in landscapes:
        compile_seconds, solved = compare(landscape, seeds, options.seconds, clock)
        cells = [f"{len(times)} ({statistics.median(times):.3f})" if times else "0" for times in solved.values()]
        print_row(landscape.name + ", rotated" * landscape.is_rotated, landscape.dim, *cells, f"{compile_seconds:.1f}")
        totals = {name: totals[name] + len(solved[name]) for name in totals}
    print_row(f"All {seeds * len(landscapes)} trials", "", *totals.values(), "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:  # so that the time to compile is real
        os.environ["SYMDIFF_CACHE_DIR"] = empty_cache
        main()
