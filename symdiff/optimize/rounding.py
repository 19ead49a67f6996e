"""How much of a value of f is rounding error.

A search for the lowest value is drawn to the points where terms cancel, as those of (1 − cos x)/x² do near 0. To find
them out, f is worked out several times in NumPy, with a random error of a few ulp in the result of each operation.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symdiff.model import Diffusion
from symdiff.tensor import functions as stable
from symdiff.tensor.nodes import Array, Element, Expr, Index, Peak, Product, Reduction, Total, leaves, walk

_REPLICAS = 8
_JITTER = 1e-15
_MOST_NUMBERS = 4_000_000
_COMBINE: dict[type, tuple[np.ufunc, float]] = {Total: (np.add, 0), Product: (np.multiply, 1), Peak: (np.fmax, -np.inf)}
_FOLDED: dict[type, np.ufunc] = {
    sp.Add: np.add,
    sp.Mul: np.multiply,
    sp.Pow: np.power,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
    stable.Cone: np.power,
    stable.Greatest: np.maximum,
}
_SPECIAL: dict[type, Callable[..., Any]] = {
    sp.Not: np.logical_not,
    sp.Heaviside: np.heaviside,
    stable.Clamp: lambda index, length: index,
    stable.Shift: lambda z: z,
    stable.Softplus: lambda z: np.logaddexp(0, z),
    stable.Sigmoid: special.expit,
    stable.Tanh: np.tanh,
    stable.LogCosh: lambda z: np.logaddexp(z, -z) - np.log(2),
    stable.Erfc: special.erfc,
    stable.Erfcx: special.erfcx,
    stable.LogErfc: lambda z: special.log_ndtr(-np.sqrt(2) * z) + np.log(2),
}


class _UnreadableError(Exception):
    """f holds a function or an array that only the compiler knows."""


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
            except _UnreadableError:
                self._points_at_once = 0
        return np.where(np.isfinite(errors), errors, 0)

    def _spread(self, points: np.ndarray) -> np.ndarray:
        batch = _Batch(self._state, points, self._numbers, self._axes, np.random.default_rng(0))
        values = _Jittered(batch, {})(self._objective)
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


class _Jittered:
    """The values of expressions. `scope` holds those of the enclosing indices."""

    def __init__(self, batch: _Batch, scope: dict[Expr, Any]) -> None:
        self._batch, self._scope, self._known = batch, scope, dict(scope)

    def __call__(self, node: Expr) -> Any:
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: Expr) -> Any:
        if node.is_Symbol:
            return np.float64(self._batch.numbers[node])
        if node.is_Atom:
            return np.float64(complex(node).real) if isinstance(node, sp.Expr) else bool(node)
        if isinstance(node, Element):
            return self._element(node)
        if isinstance(node, Reduction):
            return self._reduction(node)
        if isinstance(node, sp.Piecewise):
            return np.select([self(case.cond) for case in node.args], [self(case.expr) for case in node.args], np.nan)
        value = _function(node.func, len(node.args))(*map(self, node.args))
        if not isinstance(node, sp.Expr) or self._batch.state not in leaves(node):
            return value
        # All points get the same errors, so that an estimate does not depend on the batch.
        return value * (1 + _JITTER * self._batch.random.standard_normal((_REPLICAS, 1, *np.shape(value)[2:])))

    def _element(self, node: Element) -> np.ndarray:
        array, batch = node.array, self._batch
        places = [np.asarray(self(index)).astype(int) for index in node.indices]
        if array == batch.state:
            values, places = batch.points, [batch.along(1, len(batch.points)), *places]
        elif array.role == "table":
            values = np.reshape([self(value) for value in array.values], [int(size) for size in array.dimensions])
        elif array in batch.numbers:
            values = np.asarray(batch.numbers[array], float)
        else:
            raise _UnreadableError
        # A read is out of range only in a term or a branch that is dropped.
        return values[tuple(np.clip(at, 0, length - 1) for at, length in zip(places, values.shape, strict=True))]

    def _reduction(self, node: Reduction) -> np.ndarray:
        body, index, start, stop = node.args
        axis, start, stop = self._batch.axes[index], self(start), self(stop)
        first, last = int(np.min(start)), int(np.max(stop))
        places = first + self._batch.along(axis, max(last - first, 1))
        size = np.prod([np.size(values) for values in self._scope.values()]) * places.size
        if size * _REPLICAS * len(self._batch.points) > _MOST_NUMBERS:
            raise _TooLargeError
        combine, neutral = _COMBINE[type(node)]
        terms = _Jittered(self._batch, self._scope | {index: places})(body)
        return combine.reduce(np.where((start <= places) & (places < stop), terms, neutral), axis, keepdims=True)


@functools.cache
def _function(kind: type, count: int) -> Callable[..., Any]:
    if kind in _FOLDED:
        return lambda *values: functools.reduce(_FOLDED[kind], values)
    if kind in _SPECIAL:
        return _SPECIAL[kind]
    if kind is sp.polygamma or not (kind in stable.SUPPORTED or issubclass(kind, sp.Rel)):
        raise _UnreadableError
    arguments = sp.symbols(f"z:{count}", real=True)
    return sp.lambdify(arguments, kind(*arguments), ["scipy", "numpy"])
