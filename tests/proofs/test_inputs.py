"""Models at the edge of what can be claimed, bad arguments, and the deadline."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy as sp

import symdiff as sd
from symdiff.errors import ArgumentError, ArgumentTypeError
from symdiff.proofs import bounds, deadline
from tests.proofs.attack import PATIENT

x, y, t = sp.symbols("x y t")
gibbs = sd.Diffusion.gibbs
GAUSSIAN = gibbs(x**2 / 2, x)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (gibbs(2 * x - sp.log(x), x, sigma=sp.sqrt(x)), "x was not shown to be positive"),
        (sd.Diffusion([-x + 1 / x], 1, [x]), "x was not shown to be nonzero"),
        (sd.Diffusion([(1 - x**2) / (x - 1)], 1, [x]), "x - 1 was not shown to be nonzero"),
        (gibbs(x ** sp.Rational(4, 3) + x**2, x), "nonnegative"),
        (gibbs(sp.sqrt(abs(x)) + x**2, x), "unbounded near a point"),
        (gibbs(sp.loggamma(1 + x**2), x), "no rule for loggamma"),
        (sd.Diffusion([t - x], 1, [x], time=t), "tried"),
    ],
)
def test_unknown_names_its_cause(model, cause):
    verdict = sd.dissipativity(model, **PATIENT)
    assert verdict.status == "unknown"
    assert cause in verdict.reason
    assert not verdict
    assert verdict.alpha is None


@pytest.mark.parametrize(
    ("model", "alpha", "beta"),
    [
        (gibbs(10**20 * x**2 / 2, x), 2 * 10**20, 2),
        (gibbs(0.3 * x**2, x, gamma=0.1), sp.Rational(6, 5), 20),
        (gibbs(sp.sqrt(x**2 + y**2) + x**2 + y**2, [x, y]), 4, 4),
        (gibbs(abs(x) ** 1.5 + x**2, x), 4, 2),
        (sd.Diffusion([-7 * x / 4, -7 * y / 4], sp.sqrt(1 + (x**2 + y**2) / 2), [x, y], calculus="stratonovich"), 2, 2),
        (sd.Diffusion.from_density((1 + x**2) ** -3, x, sigma=sp.sqrt(1 + x**2)), 3, 1),
        (sd.Diffusion([-x], sp.cos(t), [x], time=t), 2, 1),
    ],
)
def test_ordinary_models(model, alpha, beta):
    verdict = sd.dissipativity(model, **PATIENT)
    assert verdict.alpha == alpha
    assert beta <= verdict.beta <= 1.01 * beta


def test_stein_factors_need_a_model_without_time():
    report = sd.check(sd.Diffusion([t / (1 + t) - x], 1, [x], time=t), **PATIENT)
    assert report.contraction
    assert "time" in report.stein_factors.reason


def test_a_constant_is_no_lyapunov_function():
    assert "does not depend on the state" in sd.dissipativity(GAUSSIAN, lyapunov=1, **PATIENT).reason


def test_names_are_only_labels():
    rate, state = sp.Symbol("lambda", positive=True), sp.Symbol("t")
    assert sd.dissipativity(gibbs(rate * state**2 / 2, state)).alpha == 2 * rate
    assert sd.growth(gibbs(state**4, state)).witness.t.name != "t"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sd.dissipativity(x**2), ArgumentTypeError, "Diffusion"),
        (lambda: sd.dissipativity(GAUSSIAN, alpha=0), ArgumentError, "positive"),
        (lambda: sd.dissipativity(GAUSSIAN, alpha=x), ArgumentError, "parameters"),
        (lambda: sd.dissipativity(GAUSSIAN, lyapunov="x**2"), ArgumentTypeError, "not text"),
        (lambda: sd.dissipativity(GAUSSIAN, lyapunov=sp.Symbol("x", real=True) ** 2), sd.ModelError, "named x"),
        (lambda: sd.growth(GAUSSIAN, params={"c": 1}), ArgumentError, "not a parameter"),
        (lambda: sd.check(GAUSSIAN, timeout=0), ArgumentError, "timeout"),
        (lambda: sd.check(GAUSSIAN, timeout="1"), ArgumentTypeError, "timeout"),
        (lambda: bounds.derivative_bound(GAUSSIAN, 5), ArgumentError, "order"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_timeout_holds_off_the_main_thread():
    state = sp.symbols("x:8")
    model = gibbs((1 + sum(state) + sp.sin(state[0])) ** 60, state)
    with ThreadPoolExecutor() as pool:
        verdict = pool.submit(sd.dissipativity, model, timeout=0.05).result()
        report = pool.submit(sd.check, model, timeout=0.1).result()
    assert "stopped after 0.05 s" in verdict.reason
    assert {verdict.status for verdict in report.verdicts.values()} == {"unknown"}


def test_late_work_is_stopped_even_if_it_catches_errors():
    stopped = threading.Event()

    def spin():
        try:
            while True:
                try:
                    sum(range(100))
                except Exception:
                    continue
        finally:
            stopped.set()

    assert not deadline.run_until(spin, 0.2)
    assert stopped.wait(60)


def test_late_work_is_stopped_even_if_an_interrupt_is_lost():
    stopped = threading.Event()

    def spin():
        try:
            with contextlib.suppress(BaseException):
                while True:
                    sum(range(100))
            while True:
                sum(range(100))
        finally:
            stopped.set()

    assert not deadline.run_until(spin, 0.1)
    assert stopped.wait(60)


def test_an_easy_proof_loads_no_heavy_library():
    script = (
        "import sys, sympy, symdiff as sd; x = sympy.Symbol('x');"
        "assert sd.check(sd.Diffusion.gibbs(x**2, x), timeout=None).max_step_size == 1;"
        "assert not {'numba', 'z3', 'scipy', 'clarabel'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
