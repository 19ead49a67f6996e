"""Time the Stein discrepancy at d = 10 against blocked NumPy, and measure its memory.

python examples/benchmarks/stein.py [--quick]
"""

import argparse
import time
import tracemalloc

import numpy as np
import sympy as sp

import symdiff as sd

DIM = 10
BLOCK = 100


def models() -> dict[str, sd.Diffusion]:
    x = sp.symbols(f"x:{DIM}")
    square = sum(symbol**2 for symbol in x)
    return {
        "diagonal m": sd.Diffusion.gibbs(square / 2, x, sigma=1),
        "dense constant m": sd.Diffusion.gibbs(square / 2, x, stream=sp.Matrix(DIM, DIM, lambda i, j: i - j)),
        "dense varying m": sd.Diffusion.gibbs(square / 2, x, stream=sp.Matrix(DIM, DIM, lambda i, j: x[i] - x[j])),
    }


def with_numpy(points: np.ndarray) -> float:
    """The first model alone, for which the kernel needs only the matrix of inner products."""
    norms, total = (points**2).sum(axis=1), 0.0
    for start in range(0, len(points), BLOCK):
        inner = points[start : start + BLOCK] @ points.T
        squares = norms[start : start + BLOCK, None] + norms - 2 * inner
        k2 = 1 / (1 + squares)
        total += np.sum(np.sqrt(k2) * (inner + k2 * (DIM - squares - 3 * k2 * squares)))
    return float(np.sqrt(total)) / len(points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="check that it works, on one model and few points")
    is_quick = parser.parse_args().quick
    points = np.random.default_rng(0).normal(size=(1000 if is_quick else 20_000, DIM))

    began = time.process_time()
    expected = with_numpy(points)
    reference = time.process_time() - began
    print(f"{len(points):,} points, d = {DIM}\n{'NumPy, diagonal m':18}{reference:6.2f} s of CPU")
    for name, model in list(models().items())[: 1 if is_quick else None]:
        sd.stein_discrepancy(model, points[:2])  # compiles
        tracemalloc.start()
        cpu, wall = time.process_time(), time.perf_counter()
        value = sd.stein_discrepancy(model, points)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"{name:18}{cpu:6.2f} s of CPU ({cpu / reference:.2f} of NumPy's), {wall:.2f} s elapsed, {megabytes:.0f} MB"
        )
        if name == "diagonal m" and not np.isclose(value, expected, rtol=1e-8):
            raise SystemExit(f"The discrepancy is {value}, but NumPy gives {expected}.")


if __name__ == "__main__":
    main()
