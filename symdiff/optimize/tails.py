"""How an objective grows far out, measured at sample points. It guides `design`, and proves nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symdiff.compiler import Evaluator
from symdiff.errors import SymdiffError
from symdiff.model import Diffusion
from symdiff.optimize.metric import lengths, unit_rows
from symdiff.tensor.nodes import Array, Expr

_NEAR, _FAR = 1e9, 1e12
_DIRECTIONS = 512
_STAND_IN_SIZE = 3
_MOST_SHAPED = 12
_ROUND_ENOUGH = 10
_LOOSEST_FIT = 1e-4


class Tail(NamedTuple):
    """‖∇f‖ grows as ‖x‖^(degree − 1), so a logarithm has degree 0. Where f is a function of xᵀQx, `shape` is Q^(−½)."""

    degree: Expr | None = None
    shape: np.ndarray | None = None


def survey(model: Diffusion, params: Mapping[Any, Any] | None) -> Tail:
    try:
        values = _with_stand_ins(model, params)
        evaluate = Evaluator(model, ["gradient"]).bind(values)
    except SymdiffError:  # the stand-ins do not suit this model
        return Tail()
    dim = model._parameters.bind(values).dim
    assert dim is not None
    directions = unit_rows(np.random.default_rng(0).standard_normal((_DIRECTIONS if dim < 100 else 16, dim)))
    with np.errstate(all="ignore"):
        near, far = (evaluate(radius * directions)[0] for radius in (_NEAR, _FAR))
        slope = np.log(np.abs(far).mean() / np.abs(near).mean()) / np.log(_FAR / _NEAR)
        if not np.isfinite(slope):
            return Tail()
        degree = sp.Rational(1 + slope).limit_denominator(12)
        is_known = len(model._parameters.bind(params, partial=True).fixed) == len(model.parameters)
        is_shaped = is_known and degree > 0 and isinstance(model.dim, int) and 1 < dim <= _MOST_SHAPED
        return Tail(degree, _shape(directions, far / np.abs(far).max()) if is_shaped else None)


def _with_stand_ins(model: Diffusion, params: Mapping[Any, Any] | None) -> dict[str, Any]:
    """The given values, and arbitrary ones for the rest, since the rate of growth seldom depends on them."""
    parameters = model._parameters
    values = parameters.by_name(params) | parameters.bind(params, partial=True).fixed
    missing = {name: stand_in for name, stand_in in parameters.stand_ins.items() if name not in values}
    for name, stand_in in missing.items():
        if not isinstance(stand_in, Array):
            values[name] = -_STAND_IN_SIZE if stand_in.is_nonpositive else _STAND_IN_SIZE
    sizes = parameters.bind(values, partial=True).numbers
    for name, stand_in in missing.items():
        if isinstance(stand_in, Array):
            shape = [length.xreplace(sizes) for length in stand_in.dimensions]
            shape = [int(length) if sp.S(length).is_number else _STAND_IN_SIZE for length in shape]
            values[name] = np.random.default_rng(0).uniform(0.5, 1.5, shape)
    return values


def _shape(directions: np.ndarray, gradients: np.ndarray) -> np.ndarray | None:
    """Q^(−½), scaled to norm 1, for the Q that makes Qx parallel to ∇f. None if there is none, or it is round."""
    dim = directions.shape[1]
    if not lengths(gradients).all():
        return None
    normals = unit_rows(gradients)
    across = np.eye(dim) - normals[:, :, None] * normals[:, None, :]
    # The part of Qx that is across the gradient is linear in the entries of Q.
    equations = np.einsum("nij,nk->nijk", across, directions).reshape(-1, dim * dim)
    _, misfits, solutions = np.linalg.svd(equations, full_matrices=False)
    if misfits[-1] > _LOOSEST_FIT * misfits[0]:
        return None
    matrix = solutions[-1].reshape(dim, dim)
    curvatures, axes = np.linalg.eigh(np.sign(np.trace(matrix)) * (matrix + matrix.T))
    if not 0 < curvatures[0] < curvatures[-1] / _ROUND_ENOUGH:
        return None
    return (axes * np.sqrt(curvatures[0] / curvatures)) @ axes.T
