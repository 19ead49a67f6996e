"""Every kind of model, shown and as the kernels take it, against plain SymPy on the written-out model."""

import numpy as np
import pytest
import sympy as sp

from symdiff import Diffusion
from tests.model import zoo
from tests.model.truth import Interpreter, Plain, kernel_drift

POINT = np.array([0.37, -1.21, 0.83, 1.59])
CLOSE = {"rel": 1e-9, "abs": 1e-10}


def build(state, arguments):
    constructor = Diffusion.gibbs if "f" in arguments else Diffusion.from_density if "p" in arguments else Diffusion
    return constructor(x=state, **arguments)


def by_hand(plain, arguments):
    """log p (or None), b and σ."""
    gamma = plain(arguments.get("gamma", 1))
    sigma = (
        plain.matrix(arguments["sigma"], diagonal=True) if "sigma" in arguments else plain.matrix(sp.sqrt(2 / gamma))
    )
    if "drift" in arguments:
        drift = plain.matrix(arguments["drift"])
        return None, plain.ito_drift(drift, sigma) if "calculus" in arguments else list(drift), sigma
    if "p" in arguments:
        log_density = sp.log(plain(arguments["p"]))
    else:
        log_density = -gamma * (plain.scalar(arguments["f"]) - arguments.get("f_min", 0)) ** plain(
            arguments.get("theta", 1)
        )
    m = sigma * sigma.T + plain.matrix(arguments.get("stream", 0))
    return log_density, plain.target_drift(log_density, m), sigma


def check_drift(state, arguments, dim, *, fixed=False):
    model, values = build(state, arguments), zoo.values(dim)
    plain = Plain(state, values)
    point = POINT[: plain.dim]
    log_density, drift, _ = by_hand(plain, arguments)
    expected = plain.at(drift, point)
    by_name = {symbol.name: value for symbol, value in values.items()}
    if fixed:
        model = model.subs({symbol: by_name[symbol.name] for symbol in model.parameters})
        plain = Plain(model.state, values)
    assert plain.at(plain.shown(model.drift), point) == pytest.approx(expected, **CLOSE)
    params = {symbol.name: by_name[symbol.name] for symbol in model.parameters}
    interpreter, kernels = Interpreter(model, point, params, values[zoo.t]), model._derived.for_kernels
    assert interpreter.field(kernels.drift) == pytest.approx(expected, **CLOSE)
    if log_density is not None:
        assert interpreter.scalar(kernels.log_density) == pytest.approx(plain.at([log_density], point)[0], **CLOSE)


def check_operators(state, arguments, dim):
    model, plain = build(state, arguments), Plain(state, zoo.values(dim))
    point = POINT[: plain.dim]
    _, drift, sigma = by_hand(plain, arguments)
    if isinstance(state, list):
        g = sp.sin(state[0] * state[-1]) + state[0] ** 3
    else:
        entry = (lambda i: state[i, 0]) if state.is_Matrix else state.__getitem__
        g = sp.log(1 + sp.Sum((zoo.i + 1) * entry(zoo.i) ** 2, (zoo.i, 0, state.shape[0] - 1))) + entry(0) ** 3
    a = sigma * sigma.T
    expected = plain.at([plain.generator(drift, a, plain(g)), plain.adjoint(drift, a, plain(g))], point)
    assert plain.at([plain(model.generator(g)), plain(model.adjoint(g))], point) == pytest.approx(expected, **CLOSE)


@pytest.mark.parametrize("name", zoo.MODELS)
def test_drift(name):
    state, arguments = zoo.MODELS[name]
    # Three coordinates give chains an interior. Models that treat all coordinates alike are quicker with two.
    is_uniform = state == zoo.V or any(sp.S(value).has(zoo.A) for key, value in arguments.items() if key in ("f", "p"))
    check_drift(state, arguments, dim=2 if is_uniform else 3)


@pytest.mark.parametrize("name", ["rosenbrock", "ring", "ends", "lower pairs", "diagonal of neighbours", "lorenz 96"])
def test_one_coordinate_is_both_ends_and_its_own_neighbour(name):
    check_drift(*zoo.MODELS[name], dim=1)


@pytest.mark.parametrize(
    "name", ["logistic", "guarded gather", "gaussian", "data sigma and stream", "diagonal formula"]
)
def test_drift_after_substituting_sizes_and_data(name):
    check_drift(*zoo.MODELS[name], dim=2, fixed=True)


@pytest.mark.parametrize("name", ["ends", "heavy tail", "wedge stream", "dense", "wide", "stratonovich", "linear"])
def test_generator_and_adjoint(name):
    check_operators(*zoo.MODELS[name], dim=2)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_target_solves_the_fokker_planck_equation(dim):
    x = sp.symbols(f"x:{dim}")
    f = sum((n + 1) * u**2 for n, u in enumerate(x)) + x[0] * x[-1]
    sigma = sp.Matrix(dim, 2, lambda i, j: 1 + j * x[i] * x[-1])
    stream = sp.Matrix(dim, dim, lambda i, j: (i - j) * x[0])
    model = Diffusion.gibbs(f, x, gamma=3, theta=2, f_min=-2, sigma=sigma, stream=stream)
    plain = Plain(x)
    density = plain(sp.exp(-3 * (f + 2) ** 2))
    residual = plain.adjoint(plain.shown(model.drift), plain(sigma * sigma.T), density) / density
    assert plain.at([residual], POINT[:dim] / 2) == pytest.approx([0], abs=1e-9)


def test_rotation():
    """Taking the divergence by columns would keep the target, but turn the other way."""
    x, y, omega = sp.symbols("x y omega")
    model = Diffusion.gibbs((x**2 + y**2) / 2, [x, y], stream=[[0, 2 * omega], [-2 * omega, 0]])
    assert model.drift == sp.Matrix([-x - omega * y, omega * x - y])
    assert kernel_drift(model, [1, 2], {omega: 3}) == pytest.approx([-7, 1])
