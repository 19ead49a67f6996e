"""One Euler step of every kind of model, in each kind of kernel, against an interpreter that SymPy vouches for."""

import numpy as np
import pytest

import symdiff as sd
from tests.model import zoo
from tests.model.test_zoo import build
from tests.model.truth import Interpreter

STEP = 0.01
NATIVE = {
    "griewank": "float64",
    "ring": "float32",
    "logistic": "float64",
    "mixture": "float32",
    "distinct pairs": "float32",
    "guarded gather": "float64",
    "spin glass": "float64",
    "kinks": "float32",
}


def sized_values(model, dim, rows):
    """The zoo's values, with more rows of data."""
    random = np.random.default_rng(0)
    values = {symbol.name: value for symbol, value in zoo.values(dim).items()} | {"n": rows}
    for name, shape in {"A": (rows, dim), "B": (rows, dim), "R": rows, "L": (dim, rows), "M": (2, rows)}.items():
        values[name] = random.normal(size=shape) / 2
    values |= {"Y": random.integers(0, 2, rows), "G": random.integers(0, dim, rows)}
    return {symbol.name: values[symbol.name] for symbol in model.parameters}


def check_step(name, chain_counts, dtype="float64", dim=9, rows=7):
    model = build(*zoo.MODELS[name])
    dim = model.dim if isinstance(model.dim, int) else dim
    params = sized_values(model, dim, rows)
    random = np.random.default_rng(1)
    points = random.uniform(0.2, 1.4, (2, dim)) * (1 if dim == 1 else random.choice([-1, 1], (2, dim)))

    kernels, expected = model._derived.for_kernels, []
    normals = random.normal(size=(2, 1, Interpreter(model, points[0], params).field(kernels.sigma.full()).shape[1]))
    for point, (w,) in zip(points, normals, strict=True):
        truth = Interpreter(model, point, params)
        expected.append(point + STEP * truth.field(kernels.drift) + STEP**0.5 * truth.field(kernels.sigma.full()) @ w)
    expected = np.array(expected)

    has_objective = kernels.objective is not None
    simulator = sd.compile(model, track_best=has_objective, dtype=dtype)
    close = {"rel": 1e-9, "abs": 1e-10} if dtype == "float64" else {"rel": 2e-3, "abs": 1e-4}
    for chains in chain_counts:
        pick = np.arange(chains) % 2
        run = simulator.run(points[pick], step_size=STEP, steps=1, noise=normals[pick], params=params, threads=1)
        assert run.final == pytest.approx(expected[pick], **close)
        if has_objective:
            value = Interpreter(model, run.final[0], params).scalar(kernels.objective)
            assert run.chain_best_f[0] == pytest.approx(value, **close)


@pytest.mark.parametrize("name", zoo.MODELS)
def test_every_model_emulated(name, emulated):
    check_step(name, [2, 33], dim=7, rows=5)


@pytest.mark.parametrize("name", ["griewank", "rosenbrock", "partial sums", "tail sums", "logistic", "coulomb gas"])
def test_empty_and_single_loops(name, emulated):
    check_step(name, [1, 33], dim=1, rows=1)


@pytest.mark.parametrize(("name", "dtype"), NATIVE.items())
def test_machine_code(name, dtype):
    check_step(name, [2, 65], dtype)
