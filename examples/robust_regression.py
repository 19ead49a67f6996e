"""Fit a linear model to data of which a third is corrupt, with a loss that ignores outliers and is not convex."""

import numpy as np
import sympy as sp
from scipy import optimize

import symdiff as sd

n, d = sp.symbols("n d", integer=True, positive=True)
i, j = sp.symbols("i j", integer=True)
A, y, w = sp.IndexedBase("A", shape=(n, d)), sp.IndexedBase("y", shape=(n,)), sp.IndexedBase("w", shape=(d,))

# The Geman–McClure loss: no point, however wrong, costs more than 1.
residual = sp.Sum(A[i, j] * w[j], (j, 0, d - 1)) - y[i]
loss = sp.Sum(residual**2 / (1 + residual**2), (i, 0, n - 1)) / n

# The outliers have large inputs and follow a rival model, so they capture least squares and make a second minimum.
random = np.random.default_rng(0)
truth, rival = random.normal(0, 3, (2, 8))
inputs = random.normal(size=(300, 8))
inputs[:100] *= 5
outputs = np.concatenate([inputs[:100] @ rival, inputs[100:] @ truth]) + random.normal(0, 0.1, 300)


def numpy_loss(weights):
    squares = (inputs @ weights - outputs) ** 2
    return np.mean(squares / (1 + squares))


least_squares = np.linalg.lstsq(inputs, outputs)[0]
local = optimize.minimize(numpy_loss, least_squares).x
result = sd.minimize(loss, w, least_squares, params={A: inputs, y: outputs}, seed=0, max_evaluations=300_000)

print(f"{'':28}{'loss':>8}{'distance from the truth':>26}")
for name, weights in {
    "least squares": least_squares,
    "BFGS from there": local,
    "minimize from there": result.x,
}.items():
    print(f"{name:28}{numpy_loss(weights):8.4f}{np.linalg.norm(weights - truth):26.3f}")
print(result.message)
