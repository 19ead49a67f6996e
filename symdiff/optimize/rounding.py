"""How much of a value of f is rounding error.

A search for the lowest value is drawn to the points where terms cancel, as those of (1 − cos x)/x² do near 0. To find
them out, f is worked out several times in NumPy, with a random error of a few ulp in the result of each operation.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from symdiff.errors import ModelError
from symdiff.model import Diffusion
from symdiff.tensor import functions as stable
from symdiff.tensor.evaluation import Evaluation
from symdiff.tensor.nodes import Array, Element, Expr, Index, Peak, Product, Reduction, Total, leaves, walk

_REPLICAS = 8
_JITTER = 1e-15
_MOST_NUMBERS = 4_000_000
_COMBINE: dict[type, tuple[np.ufunc, float]] = {Total: (np.add, 0), Product: (np.multiply, 1), Peak: (np.fmax, -np.inf)}
_ONLY_IN_KERNELS: dict[type, Callable[..., Any]] = {stable.Cone: np.power, stable.Clamp: lambda index, length: index}


class _TooLargeError(Exception):
    pass


class Rounding:
    def __init__(self, model: Diffusion, params: Mapping[str, Any], dim: int) -> None:
        self._objective, self._state = model._derived.for_kernels.objective, model._derived.state
        self._numbers = model._parameters.bind(params, dim).numbers
        # Sums that are nested in one another have different indices, so each index can own an axis.
        indices = dict.fromkeys(node for node in walk(self._objective) if isinstance(node, Index))
        self._axes = {index: 2 + position for position, index in enumerate(indices)}
        self._points_at_once = 256

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """A generous estimate of the error of f at each point. It is 0 where none could be made."""
        errors, done = np.zeros(len(points)), 0
        while done < len(points) and self._points_at_once:
            rows = slice(done, done + self._points_at_once)
            try:
                errors[rows], done = self._spread(points[rows]), rows.stop
            except _TooLargeError:
                self._points_at_once //= 4
            except ModelError:  # f holds a function or an array that only the compiler knows
                self._points_at_once = 0
        return np.where(np.isfinite(errors), errors, 0)

    def _spread(self, points: np.ndarray) -> np.ndarray:
        batch = _Batch(self._state, points, self._numbers, self._axes, np.random.default_rng(0))
        values = _Jittered(batch, {}).compact(self._objective)
        shape = (_REPLICAS, len(points), *[1] * len(self._axes))
        return np.ptp(np.broadcast_to(values, shape), axis=0).ravel()


@dataclasses.dataclass(frozen=True)
class _Batch:
    state: Array
    points: np.ndarray
    numbers: dict[Expr, Any]
    axes: dict[Expr, int]
    random: np.random.Generator

    def along(self, axis: int, length: int) -> np.ndarray:
        """0, 1, 2, ... on one of the axes (replica, point, index, index, ...)."""
        return np.arange(length).reshape([-1 if other == axis else 1 for other in range(2 + len(self.axes))])


class _Jittered(Evaluation):
    """The values of expressions. `scope` holds those of the enclosing indices."""

    def __init__(self, batch: _Batch, scope: dict[Expr, Any]) -> None:
        super().__init__(list(scope), scope.values())
        self._batch, self._scope = batch, scope

    def _compute(self, node: Expr) -> Any:
        if node.is_Symbol:
            return np.float64(self._batch.numbers[node])
        if isinstance(node, Element):
            return self._element(node)
        if isinstance(node, Reduction):
            return self._reduction(node)
        if type(node) in _ONLY_IN_KERNELS:
            value = _ONLY_IN_KERNELS[type(node)](*map(self._value, node.args))
        else:
            value = super()._compute(node)
        if isinstance(node, sp.Piecewise) or not isinstance(node, sp.Expr) or self._batch.state not in leaves(node):
            return value
        # All points get the same errors, so that an estimate does not depend on the batch.
        return value * (1 + _JITTER * self._batch.random.standard_normal((_REPLICAS, 1, *np.shape(value)[2:])))

    def _element(self, node: Element) -> np.ndarray:
        array, batch = node.array, self._batch
        places = [np.asarray(self._value(index)).astype(int) for index in node.indices]
        if array == batch.state:
            values, places = batch.points, [batch.along(1, len(batch.points)), *places]
        elif array.role == "table":
            values = np.reshape(
                [self._value(value) for value in array.values], [int(size) for size in array.dimensions]
            )
        elif array in batch.numbers:
            values = np.asarray(batch.numbers[array], float)
        else:
            raise ModelError(f"{array} has no values outside a kernel.")
        # A read is out of range only in a term or a branch that is dropped.
        return values[tuple(np.clip(at, 0, length - 1) for at, length in zip(places, values.shape, strict=True))]

    def _reduction(self, node: Reduction) -> np.ndarray:
        body, index, start, stop = node.args
        axis, start, stop = self._batch.axes[index], self._value(start), self._value(stop)
        first, last = int(np.min(start)), int(np.max(stop))
        places = first + self._batch.along(axis, max(last - first, 1))
        size = np.prod([np.size(values) for values in self._scope.values()]) * places.size
        if size * _REPLICAS * len(self._batch.points) > _MOST_NUMBERS:
            raise _TooLargeError
        combine, neutral = _COMBINE[type(node)]
        terms = _Jittered(self._batch, self._scope | {index: places}).compact(body)
        return combine.reduce(np.where((start <= places) & (places < stop), terms, neutral), axis, keepdims=True)
