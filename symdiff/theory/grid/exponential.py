"""exp(tL)v for a stiff sparse generator, by Arnoldi's method on its resolvent (van den Eshof and Hochbruck)."""

from __future__ import annotations

import functools
import math

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from symdiff.errors import ModelError

_MAX_VECTORS = 60
_CHECK_EVERY = 4
_MAX_STEPS = 400
_STEPS_OVER_SHIFT = 24


class Exponential:
    def __init__(self, generator: sparse.sparray, tolerance: float) -> None:
        self._generator, self._tolerance = sparse.csc_array(generator), tolerance
        self._factorised = functools.lru_cache(2)(self._factorise)

    def _factorise(self, shift: float) -> sparse.linalg.SuperLU:
        matrix = sparse.eye_array(self._generator.shape[0], format="csc") - shift * self._generator
        # An M-matrix needs no pivoting.
        return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def __call__(self, vector: np.ndarray, time: float) -> np.ndarray:
        step, left = time, time
        for _ in range(_MAX_STEPS):
            if left <= 1e-14 * time or not vector.any():
                return vector
            step = min(step, left)
            advanced = self._step(vector, step)
            if advanced is None:
                step /= 4
            else:
                vector, left, step = advanced, left - step, 2 * step
        raise ModelError("the grid could not be advanced so far in time. Simulate this model with sd.compile instead.")

    def _step(self, vector: np.ndarray, time: float) -> np.ndarray | None:
        shift = 4.0 ** round(math.log(time / _STEPS_OVER_SHIFT, 4))
        solve, norm = self._factorised(shift).solve, linalg.norm(vector)
        basis, hessenberg = np.empty((_MAX_VECTORS + 1, len(vector))), np.zeros((_MAX_VECTORS + 1, _MAX_VECTORS))
        basis[0], previous = vector / norm, np.zeros(_MAX_VECTORS)
        for count in range(1, _MAX_VECTORS + 1):
            image = solve(basis[count - 1])
            for _ in range(2):
                shares = basis[:count] @ image
                hessenberg[:count, count - 1] += shares
                image -= shares @ basis[:count]
            length = hessenberg[count, count - 1] = np.linalg.norm(image)
            is_invariant = length < 1e-13
            if is_invariant or count % _CHECK_EVERY == 0:
                with np.errstate(all="ignore"):
                    reduced = time / shift * (np.eye(count) - np.linalg.inv(hessenberg[:count, :count]))
                    weights = linalg.expm(reduced)[:, 0]
                    change = np.linalg.norm(weights - previous[:count])
                # Weights that are all nearly 0 agree with each other without being right.
                if is_invariant or (count > _CHECK_EVERY and change < self._tolerance * np.abs(weights).max() < 1):
                    return norm * weights @ basis[:count]
                previous[:count] = weights
            basis[count] = image / length
        return None
