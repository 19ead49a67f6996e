"""A model as its user wrote it, in immutable SymPy objects. Equality, hashing and pickling rest on this alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import sympy as sp

from symdiff.errors import ArgumentError, ModelError
from symdiff.tensor.nodes import Expr
from symdiff.tensor.numbers import as_sympy
from symdiff.tensor.symbols import PLACEHOLDER, Usage


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Exactly one of `objective`, `density` and `drift` is set.

    A vector is a Tuple, a column MatrixExpr or a Lambda of one index; a matrix is a MatrixExpr or a Lambda of two.
    """

    state: Expr
    sigma: Expr
    objective: Expr | None = None
    density: Expr | None = None
    drift: Expr | None = None
    stream: Expr | None = None
    gamma: Expr = sp.S.One
    theta: Expr = sp.S.One
    f_min: Expr = sp.S.Zero
    time: Expr | None = None
    calculus: str = "ito"

    def __post_init__(self) -> None:
        if self.calculus not in ("ito", "stratonovich"):
            raise ArgumentError(f'calculus must be "ito" or "stratonovich", not {self.calculus!r}.')
        if self.time is not None and not type(self.time).is_Symbol:
            raise ModelError(f"time must be a Symbol, not {self.time}.")
        if isinstance(self.state, sp.Tuple) and self.time in self.state:
            raise ModelError(f"{self.time} cannot be both time and a coordinate of the state.")

    def expressions(self) -> dict[str, Expr]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, sp.Basic)}

    def map(self, function: Callable[[Expr], Expr]) -> Inputs:
        return dataclasses.replace(self, **{name: function(value) for name, value in self.expressions().items()})


def as_state(x: Any) -> Expr:
    """A Tuple of symbols, an IndexedBase or a MatrixSymbol."""
    state = as_sympy(x, "the state")
    if isinstance(state, sp.IndexedBase | sp.MatrixSymbol):
        if state.shape is None or tuple(state.shape[1:]) != ((1,) if state.is_Matrix else ()):
            raise ModelError(
                f"the state {state} has shape {state.shape}. "
                "Use IndexedBase(name, shape=(d,)) or MatrixSymbol(name, d, 1)."
            )
        if sp.S(state.shape[0]).is_positive is False:
            raise ModelError(f"the state {state} needs at least one coordinate.")
        return state
    is_sequence = isinstance(state, sp.Tuple) or (isinstance(state, sp.MatrixBase) and 1 in state.shape)
    symbols = list(state) if is_sequence else [state]
    if not symbols or not all(isinstance(symbol, sp.Symbol) for symbol in symbols):
        raise ModelError(
            f"the state must be a Symbol, a sequence of symbols, an IndexedBase or a MatrixSymbol, not {state}."
        )
    if len(set(symbols)) < len(symbols):
        repeated = next(symbol for symbol in symbols if symbols.count(symbol) > 1)
        raise ModelError(f"the state lists {repeated} twice.")
    return sp.Tuple(*symbols)


def as_coefficient(value: Any, what: str, state: Expr, *, rank: int = 1) -> Expr:
    """A scalar, a vector or a matrix. An expression with `rank` free indices, such as -x[i], gives its entries."""
    expr = as_sympy(value, what)
    if isinstance(expr, sp.Tuple) and any(isinstance(row, sp.Tuple) for row in expr):
        if len({len(row) if isinstance(row, sp.Tuple) else None for row in expr}) > 1:
            raise ModelError(f"the rows of {what} must all have one length.")
        if not all(isinstance(entry, sp.Expr) for row in expr for entry in row):
            raise ModelError(f"{what} must be a matrix of scalar expressions.")
        return sp.ImmutableMatrix([list(row) for row in expr])
    if isinstance(expr, sp.IndexedBase):
        indices = sp.symbols(f"i:{rank if expr.shape is None else len(expr.shape)}", cls=sp.Dummy, integer=True)
        return _formula(indices, expr[indices])
    if isinstance(expr, sp.Tuple | sp.MatrixExpr | sp.Lambda) or not isinstance(expr, sp.Expr):
        return expr
    usage = Usage([state, expr])
    free = [symbol for symbol in usage.free if symbol in usage.in_indices - usage.in_sizes and type(symbol).is_Symbol]
    free = [symbol for symbol in free if not isinstance(symbol, sp.IndexedBase)]
    if not free:
        return expr
    if len(free) != 1 or rank != 1:
        raise ModelError(f"{what} has the free indices {free}. Say which is which with Lambda((i, j), ...).")
    return _formula(free, expr)


def _formula(indices: Any, expr: Expr) -> Expr:
    # Fixed names keep equal models equal.
    named = {index: sp.Symbol(f"{PLACEHOLDER}{axis}", integer=True) for axis, index in enumerate(indices)}
    named |= {index: named[index.label] for index in expr.atoms(sp.Idx) if index.label in named}
    return sp.Lambda(tuple(named[index] for index in indices), expr.xreplace(named))
