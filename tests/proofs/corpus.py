"""Models with known answers. The labels in verdicts.json are model-labelled; each has its argument in `why`."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import sympy as sp

import symdiff as sd

CASES = json.loads(Path(__file__).with_name("verdicts.json").read_text())
BY_NAME = {case["name"]: case for case in CASES}


@dataclass
class Known:
    model: sd.Diffusion
    dissipative: bool
    alpha_sup: sp.Expr | None
    linear_growth: bool


def rotation(size, generator):
    """An exact rotation that mixes neighbouring coordinates."""
    matrix = sp.eye(size)
    for i in range(0, size - 1, 1 if size <= 3 else 2):
        a, b, c = generator.choice([(3, 4, 5), (4, 3, 5), (5, 12, 13), (15, 8, 17)])
        turn = sp.eye(size)
        turn[i : i + 2, i : i + 2] = sp.Matrix([[a, -b], [b, a]]) / c
        matrix *= turn
    return matrix


def build(case, move=None, seed=0):
    """The model of a case; if `move`, in coordinates y with x = scale*turn*y + shift, where its labels still hold.

    A shift can change a label that rests on the origin, which `survives_shift` tells.
    """
    x = sp.symbols(case["state"], real=True)
    generator = random.Random(f"{case['name']} {seed}")
    moves = (move or "").split()
    turn = rotation(len(x), generator) if "rotate" in moves else sp.eye(len(x))
    scale = generator.choice([sp.Rational(1, 3), sp.Rational(5, 2), 7, sp.Rational(1, 10)]) if "rescale" in moves else 1
    shift = sp.Matrix([sp.Rational(generator.randint(-6, 6), 2) if "shift" in moves else 0 for _ in x])
    old = dict(zip(x, scale * turn * sp.Matrix(x) + shift, strict=True))

    def read(text):
        if isinstance(text, list):
            return sp.Matrix([[read(entry) for entry in row] if isinstance(row, list) else read(row) for row in text])
        return sp.sympify(text, locals=dict(zip(case["state"], x, strict=True)), rational=True).xreplace(old)

    sigma = read(case["sigma"]) if "sigma" in case else sp.sqrt(2 / read(case["gamma"]))
    sigma = (turn.T * sigma if sigma.is_Matrix else sigma) / scale
    if "f" in case:
        stream = turn.T * read(case["stream"]) * turn / scale**2 if "stream" in case else None
        model = sd.Diffusion.gibbs(read(case["f"]), x, gamma=read(case["gamma"]), sigma=sigma, stream=stream)
    else:
        model = sd.Diffusion(turn.T * read(case["drift"]) / scale, sigma, x)
    alpha_sup = case["alpha_sup"] and sp.sympify(case["alpha_sup"], rational=True)
    return Known(model, case["dissipative"], alpha_sup, case["linear_growth"])


def survives_shift(case):
    """Moving the origin by m adds 2m·b to 𝒜‖x‖², which is of lower order if b grows linearly."""
    return case["linear_growth"]
