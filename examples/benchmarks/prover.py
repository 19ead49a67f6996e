"""Count the prover's verdicts on the labelled models, and compare its time at d = 2 and at d = 1000.

python examples/benchmarks/prover.py [--quick]
"""

import argparse
import runpy
import statistics
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import sympy as sp

import symdiff as sd

CORPUS = runpy.run_path(str(Path(__file__).parents[2] / "tests" / "proofs" / "corpus.py"))
CLAIMS = {"dissipativity": partial(sd.dissipativity, alternative=False), "growth": sd.growth}


def timed(claim, model, **options) -> tuple[sd.Verdict, float]:
    start = time.process_time()
    verdict = claim(model, **options)
    return verdict, time.process_time() - start


def count_verdicts(cases: list[dict], moved: bool) -> None:
    def move(case: dict) -> str | None:
        return ("rotate rescale shift" if CORPUS["survives_shift"](case) else "rotate rescale") if moved else None

    models = [CORPUS["build"](case, move(case)) for case in cases]
    for name, claim in CLAIMS.items():
        counts, seconds = Counter(), []
        for known in models:
            verdict, taken = timed(claim, known.model, timeout=30)
            truth = known.dissipative if name == "dissipativity" else known.linear_growth
            counts["unknown" if verdict.status == "unknown" else "right" if bool(verdict) == truth else "wrong"] += 1
            seconds.append(taken)
        print(
            f"{name:14} {'moved' if moved else 'as given':9} right {counts['right']:2}  wrong {counts['wrong']}"
            f"  unknown {counts['unknown']}  median {statistics.median(seconds):.2f} s  longest {max(seconds):.1f} s"
        )


def compare_dimensions(rounds: int) -> None:
    d, n = sp.symbols("d n", integer=True, positive=True)
    i, j = sp.symbols("i j", integer=True)
    x, a, y = sp.IndexedBase("x", shape=(d,)), sp.IndexedBase("A", shape=(n, d)), sp.IndexedBase("y", shape=(n,))
    size = sp.Sum(x[j] ** 2, (j, 0, d - 1))
    loss = sp.Sum(sp.log(1 + sp.exp(-y[i] * sp.Sum(a[i, j] * x[j], (j, 0, d - 1)))), (i, 0, n - 1))
    models = {
        "heavy tail": sd.Diffusion.gibbs(600 * sp.log(1 + size / 2), x, sigma=sp.sqrt(1 + size / 2)),
        "Rastrigin": sd.Diffusion.gibbs(sp.Sum(x[j] ** 2 - 10 * sp.cos(2 * sp.pi * x[j]), (j, 0, d - 1)), x),
        "logistic": sd.Diffusion.gibbs(loss + size / 2, x),
    }
    random = np.random.default_rng(0)
    for name, model in models.items():
        best = {}
        for dim in (2, 1000):
            data = {"A": random.standard_normal((1000, dim)), "y": random.choice([-1, 1], 1000)}
            params = data if a in model.parameters else {"d": dim}
            runs = [timed(sd.dissipativity, model, params=params) for _ in range(rounds)]
            best[dim] = min(taken for _, taken in runs)
        print(
            f"{name:14} {runs[0][0].status:9} d = 2: {best[2]:.3f} s  d = 1000: {best[1000] / best[2]:.1f} times that"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    for moved in (False, True):
        count_verdicts(CORPUS["CASES"][::12] if quick else CORPUS["CASES"], moved)
    compare_dimensions(1 if quick else 3)
