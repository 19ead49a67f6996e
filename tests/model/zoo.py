"""Models of the kinds that people write. Each is (state, the arguments of its constructor)."""

import numpy as np
import sympy as sp
from sympy import Abs, Lambda, Max, Min, Mod, Piecewise, Product, Rational, Sum, cos, exp, log, sin, sqrt

x, y, z, t = sp.symbols("x y z t")
c, lam = sp.symbols("c lambda", positive=True)
i, j, k = sp.symbols("i j k", integer=True)
d, n = sp.symbols("d n", integer=True, positive=True)
X = sp.IndexedBase("X", shape=(d,))
A, J = sp.IndexedBase("A", shape=(n, d)), sp.IndexedBase("J", shape=(d, d))
Y, W, G = sp.IndexedBase("Y", shape=(n,)), sp.IndexedBase("W"), sp.IndexedBase("G", shape=(n,))
V, mu = sp.MatrixSymbol("V", d, 1), sp.MatrixSymbol("mu", d, 1)
B, Q, K = sp.MatrixSymbol("B", n, d), sp.MatrixSymbol("Q", d, d), sp.MatrixSymbol("K", d, d)
R, L = sp.MatrixSymbol("R", n, 1), sp.MatrixSymbol("L", d, n)
P = sp.IndexedBase("P", shape=(4,))


def values(dim):
    """A value for every parameter above."""
    random = np.random.default_rng(dim)

    def draw(*shape):
        return random.integers(-8, 9, shape) / 8

    skew = draw(dim, dim)
    scalars = {c: 2.5, lam: 0.75, d: dim, n: 2, t: 0.25}
    indexed = {A: draw(2, dim), J: draw(dim, dim), Y: [0, 1], W: draw(dim) + 2, G: [dim - 1, 0]}
    matrices = {mu: draw(dim), B: draw(2, dim), Q: draw(dim, dim) + 4 * np.eye(dim), K: skew - skew.T}
    return scalars | indexed | matrices | {R: draw(2), L: draw(dim, 2), sp.MatrixSymbol("M", 2, n): draw(2, 2)}


def over(body, index=i, first=0, last=d - 1):
    return Sum(body, (index, first, last))


def rows(body):
    return Sum(body, (k, 0, n - 1))


r2 = over(X[i] ** 2)
fit = over(A[k, j] * X[j], j)
s = 1 + (x**2 + y**2) / 2
half = Rational(1, 2)
q2 = (V.T * V)[0, 0]
ii, jj = sp.Idx("i", d), sp.Idx("j", d)

OBJECTIVES = {
    "rastrigin": (X, 10 * d + over(X[i] ** 2 - 10 * cos(2 * sp.pi * X[i]))),
    "ackley": (X, -20 * exp(-sqrt(r2 / d) / 5) - exp(over(cos(2 * sp.pi * X[i])) / d)),
    "griewank": (X, r2 / 4000 - Product(cos(X[i] / sqrt(i + 1)), (i, 0, d - 1))),
    "rosenbrock": (X, over(100 * (X[i + 1] - X[i] ** 2) ** 2 + (1 - X[i]) ** 2, last=d - 2)),
    "one-based": (X, over(i * X[i - 1] ** 4, first=1, last=d)),
    "partial sums": (X, over(over(X[j], j, last=i) ** 2)),
    "tail sums": (X, over(cos(over(X[j] ** 2, j, first=i + 1)) * X[i])),
    "windows": (X, over(Product(2 + sin(X[j] * r2), (j, Max(0, i - 1), Min(i + 1, d - 1))))),
    "ends": (X, X[0] ** 2 * X[d - 1] + r2),
    "reversed": (X, over(sin(X[i]) * X[d - 1 - i] ** 2)),
    "ring": (X, over((X[Mod(i + 1, d)] - X[i]) ** 2 / 2 + lam * (X[i] ** 2 - 1) ** 2)),
    "ring laplacian": (X, over((X[(i + 1) % d] - 2 * X[i] + X[(i - 1) % d]) ** 2)),
    "convolution": (X, Sum(W[j] * X[i] * X[(i + j) % d], (i, 0, d - 1), (j, 0, d - 1))),
    "open chain by Piecewise": (X, over(Piecewise(((X[i + 1] - X[i]) ** 4, i < d - 1), (X[i] ** 2, True)))),
    "coulomb gas": (X, r2 - Sum(log(Abs(X[i] - X[j])), (j, i + 1, d - 1), (i, 0, d - 1))),
    "lower pairs": (X, Sum(1 / (X[i] - X[j]) ** 2, (j, 0, i - 1), (i, 1, d - 1))),
    "distinct pairs": (X, over(over(Piecewise((1 / (X[i] - X[j]) ** 2, sp.Ne(i, j)), (0, True)), j))),
    "delta pairs": (X, over(over((1 - sp.KroneckerDelta(i, j)) * X[i] * X[j] ** 2, j))),
    "triples": (X, Sum(X[i] * X[j] ** 2 * sin(X[k]), (k, 0, j), (j, 0, i), (i, 0, d - 1))),
    "spin glass": (X, over(over(J[i, j] * X[i] * X[j], j)) + over(J[i, i] * X[i] ** 4)),
    "variance": (X, over((X[i] - over(X[i]) / d) ** 2)),
    "Idx": (X, Sum(X[ii] ** 2 * X[jj] ** 4, ii, jj)),
    "vandermonde": (X, -log(Product((X[i] - X[j]) ** 2, (j, i + 1, d - 1), (i, 0, d - 1)))),
    "squared vandermonde": (X, -log(Product(X[i] - X[j], (j, i + 1, d - 1), (i, 0, d - 1)) ** 2)),
    "guarded limit": (X, over(Piecewise((X[i] * over(X[j] ** 2, j, last=i + 1), i < d - 1), (0, True)))),
    "guarded gather": (X, rows(Piecewise((X[G[k + 1]] ** 2 * X[G[k]], k < n - 1), (0, True)))),
    "wrapped by Piecewise": (X, over(Piecewise((X[0] * X[i] ** 2, sp.Eq(i, d - 1)), (X[i + 1] * X[i] ** 2, True)))),
    "running products": (X, over(Product(sin(X[j]), (j, 0, i)))),
    "product of neighbours": (X, Product(1 + X[i] * X[i + 1], (i, 0, d - 2))),
    "different powers": (X, over(Abs(X[i]) ** (i + 2))),
    "parity": (X, over(Piecewise((X[i] ** 2, sp.Eq(i % 2, 0)), (X[i] ** 4, True)))),
    "strided": (P, Sum((P[2 * i] ** 2 - P[2 * i + 1]) ** 2, (i, 0, 1))),
    "halved index": (P, Sum(P[i] * P[i // 2] ** 2, (i, 0, 3))),
    "groups": (X, rows((Y[k] - X[G[k]]) ** 2) + r2),
    "logistic": (X, rows(log(1 + exp(fit)) - Y[k] * fit) + r2 / 2),
    "probit": (X, -rows(log((1 + sp.erf((2 * Y[k] - 1) * fit / sqrt(2))) / 2))),
    "huber": (X, rows(Piecewise(((Y[k] - fit) ** 2 / 2, Abs(Y[k] - fit) <= c), (c * (Abs(Y[k] - fit) - c / 2), True)))),
    "hinge": (X, rows(Max(0, 1 - (2 * Y[k] - 1) * fit) ** 2)),
    "quantile": (X, rows((Y[k] - fit) * (lam - sp.Heaviside(fit - Y[k])))),
    "cox": (X, rows(log(Sum(exp(over(A[i, j] * X[j], j)), (i, k, n - 1))) - fit)),
    "log-sum-exp": (X, log(over(W[i] * exp(X[i]))) + r2),
    "mixture": (X, -log(rows(exp(-over((X[j] - A[k, j]) ** 2, j) / 2)))),
    "funnel": (X, X[0] ** 2 / 18 + over(X[i] ** 2 * exp(-X[0]) + X[0], first=1) / 2),
    "gaussian": (V, ((V - mu).T * Q.I * (V - mu))[0, 0] / 2),
    "transposed inverse": (V, (V.T * Q.T.I * mu)[0, 0] ** 2),
    "ridge": (V, ((B * V - R).T * (B * V - R))[0, 0] + lam * q2),
    "traces": (V, sp.Trace(Q * V * V.T) + sp.Trace((V * V.T - Q).T * (V * V.T - Q))),
    "hadamard": (V, sp.HadamardProduct(V, V).T * Q * sp.HadamardProduct(V, mu)),
    "hadamard power": (V, (mu.T * sp.HadamardPower(V, 4))[0, 0]),
    "applyfunc": (V, (sp.OneMatrix(1, n) * (B * V).applyfunc(lambda u: log(1 + exp(u))) - R.T * B * V)[0, 0]),
    "shifted by identity": (V, log(1 + (V.T * (Q**2 + lam * sp.Identity(d)) * V)[0, 0])),
    "kinks": ([x, y], Max(x, y, x * y) + Min(x**2, 1) + Abs(x - y) ** 3),
    "ball": ([x, y], Piecewise((x**2 + y**2, x**2 + y**2 < 1), (2 * sqrt(x**2 + y**2) - 1, True))),
    "walls": ([x], Piecewise(((x + 1) ** 2, x < -1), (0, x <= 1), ((x - 1) ** 2, x > 1))),
    "two modes": ([x, y], -log(0.3 * exp(-((x - 1) ** 2) - y**2) + 0.7 * exp(-((x + 2) ** 2) - y**2 / 3))),
    "polar": ([x, y], (sqrt(x**2 + y**2) - 1) ** 2 + cos(3 * sp.atan2(y, x))),
    "powers": ([x, y], (1 + x**2) ** y + 2 ** (x * y) + (x**2 + y**2) ** c),
    "explicit matrices": ([x, y], sp.Matrix([x, y]).T * sp.Matrix([[2, 1], [1, c]]).inv() * sp.Matrix([x, y])),
    "fourier": ([x, y], Sum(cos(k * x + y) / k**2, (k, 1, n + 1))),
    "long sum": ([x, y], sp.Add(*[log(1 + exp(m * x / 7 - y + m % 3)) + (y - m) ** 2 * x for m in range(-5, 6)])),
    "long product": ([x], sp.Mul(*[x - Rational(m, 3) for m in range(8)])),
}

MODELS = {name: (state, {"f": f}) for name, (state, f) in OBJECTIVES.items()} | {
    "heavy tail": (X, {"f": c * log(1 + r2 / 2), "sigma": sqrt(1 + r2 / 2), "gamma": lam}),
    "heavy tail by matrices": (V, {"f": c * log(1 + q2), "sigma": sqrt(1 + q2) * sp.Identity(d)}),
    "theta": (X, {"f": r2 + cos(X[0]), "theta": half, "f_min": -2, "gamma": c}),
    "symbolic theta": ([x, y], {"f": s, "theta": lam, "sigma": s ** (1 - lam / 2)}),
    "diagonal formula": (X, {"f": r2, "sigma": Lambda(i, sqrt(W[i] + X[i] ** 2 + r2))}),
    "diagonal of neighbours": (X, {"f": r2, "sigma": Lambda(i, 2 + sin(X[(i + 1) % d] * X[i]))}),
    "triangular formula": (X, {"f": r2, "sigma": Lambda((i, j), Piecewise((cos(X[i] - 2 * X[j]), j <= i), (0, True)))}),
    "data sigma and stream": (V, {"f": q2**2, "sigma": L, "stream": K}),
    "wedge stream": (V, {"f": q2, "stream": V * mu.T - mu * V.T}),
    "stream formula": (X, {"f": r2, "stream": Lambda((i, j), sin(X[i] - X[j]))}),
    "banded stream": (
        X,
        {"f": r2, "stream": Lambda((i, j), sp.KroneckerDelta(i + 1, j) - sp.KroneckerDelta(i, j + 1))},
    ),
    "dense": ([x, y], {"f": s**2, "sigma": [[1, 0], [x, sqrt(1 + y**2)]], "stream": [[0, x * y], [-x * y, 0]]}),
    "wide": ([x, y], {"f": s, "sigma": [[1, y, 0], [x, 2, sin(x * y)]]}),
    "narrow": ([x, y, z], {"f": s + z**4, "sigma": [[z], [1], [x * y]]}),
    "kinked sigma": ([x, y], {"f": s, "sigma": [sqrt(1 + Abs(x)), Max(1, y)]}),
    "listed state, data": ([x, y], {"f": s, "sigma": sp.MatrixSymbol("M", 2, n) * x}),
    "student density": (X, {"p": (1 + r2 / c) ** (-(c + d) / 2)}),
    "product density": (X, {"p": Product(exp(-Abs(X[i])) / (1 + X[i] ** 2), (i, 0, d - 1)), "sigma": Lambda(i, W[i])}),
    "mixture density": ([x], {"p": exp(-((x - 3) ** 2)) + 2 * exp(-(x**2)) * (1 + x**2)}),
    "skew normal density": ([x], {"p": exp(-(x**2) / 2) * (1 + sp.erf(c * x)), "sigma": sqrt(1 + x**2)}),
    "logistic density": ([x], {"p": exp(-x) / (1 + exp(-x)) ** 2 / sp.cosh(x)}),
    "beta density": ([x], {"p": x ** (c - 1) * (2 - x) ** 3, "sigma": sqrt(x * (2 - x))}),
    "odd powers": ([x], {"p": (x - 3) ** 3 * (x - 4)}),
    "lorenz 96": (X, {"drift": Lambda(i, (X[(i + 1) % d] - X[(i - 2) % d]) * X[(i - 1) % d] - X[i] + c), "sigma": 1}),
    "mean field": (X, {"drift": Lambda(i, over(sin(X[j] - X[i]), j) / d + sin(t)), "sigma": exp(-t), "time": t}),
    "heat": (X, {"drift": Lambda(i, Piecewise((X[i - 1], i > 0), (0, True)) - 2 * X[i]), "sigma": Lambda(i, X[i])}),
    "linear": (V, {"drift": -Q * (V - mu), "sigma": L}),
    "stratonovich": (
        [x, y],
        {"drift": [-y, x * t], "sigma": [[y, 1], [-x, x * y]], "time": t, "calculus": "stratonovich"},
    ),
    "stratonovich scalar": (X, {"drift": Lambda(i, -X[i]), "sigma": sqrt(1 + r2), "calculus": "stratonovich"}),
    "sphere": (V, {"drift": -V, "sigma": sp.Identity(d) - V * V.T / q2, "calculus": "stratonovich"}),
}
