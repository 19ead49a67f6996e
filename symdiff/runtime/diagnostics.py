"""Hand samples to ArviZ."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from symdiff.errors import ArgumentError
from symdiff.extras import require


def to_arviz(samples: np.ndarray, diverged: np.ndarray, names: tuple[str, ...]) -> Any:
    if samples.shape[1] == 0:
        raise ArgumentError("This run kept no samples. Run it with save_every=1, or more to thin them.")
    if diverged.all():
        raise ArgumentError("Every chain of this run diverged, so there are no samples to diagnose.")
    arviz = require("arviz", "arviz")
    if diverged.any():
        samples = samples[~diverged]
    if len(set(names)) < len(names) or {"chain", "draw"} & set(names):  # ArviZ could not tell these apart
        posterior = {"x": samples}
    elif len(names) == samples.shape[2]:
        posterior = {name: samples[:, :, index] for index, name in enumerate(names)}
    else:
        posterior = {names[0]: samples}
    with warnings.catch_warnings():
        # ArviZ takes a wide ensemble for an array with its axes swapped.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension to be longer")
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior)
        return arviz.from_dict({"posterior": posterior})


def summary(data: Any, options: dict[str, Any]) -> Any:
    return require("arviz", "arviz").summary(data, **options)
