"""Vectors and matrices of expressions, whether their entries are listed or given by one formula."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sympy as sp

from symdiff.tensor.nodes import Expr, Loop, Statement, Total, fresh_index, substitute
from symdiff.tensor.program import Box, canonical, is_aligned, loop_index, lower, temporary


def full_box(shape: Sequence[Expr]) -> Box:
    return tuple(Loop(loop_index(depth), sp.S.Zero, sp.S(length)) for depth, length in enumerate(shape))


def summed(length: Expr, term: Callable[[Expr], Expr], *, listed: bool) -> Expr:
    """The sum of term(0), ..., term(length - 1): written out if `listed`, else as a loop."""
    if listed or length == 1:
        return sp.Add(*[term(sp.Integer(position)) for position in range(length)])
    index = fresh_index()
    return Total.over(Loop(index, sp.S.Zero, length), term(index))


class Field:
    """An array of expressions. `field(i, j)` gives an entry, at numbers or at symbolic indices.

    A `listed` field has a formula of its own for each entry. It is best read at numbers: a symbolic index stores all
    the entries in a temporary.
    """

    def __init__(self, shape: Sequence[Expr], entry: Callable[..., Expr], *, listed: bool = False) -> None:
        self.shape = tuple(map(sp.S, shape))
        self.listed = listed
        self._entry = functools.cache(entry)

    @classmethod
    def formula(cls, shape: Sequence[Expr], indices: Sequence[Expr], expr: Expr) -> Field:
        return cls(shape, lambda *at: substitute(expr, dict(zip(indices, at, strict=True))))

    def __call__(self, *indices: Expr) -> Expr:
        indices = tuple(map(sp.S, indices))
        if self.listed and not all(index.is_Integer for index in indices):
            return self._stored.at(*indices)
        return self._entry(*indices)

    @functools.cached_property
    def _stored(self) -> Any:
        return temporary(full_box(self.shape), self.statements())

    def positions(self) -> Iterator[tuple[Expr, ...]]:
        """Every index of a listed field; for a formula, one tuple of fresh indices."""
        if not self.listed:
            return iter([tuple(fresh_index() for _ in self.shape)])
        return itertools.product(*[map(sp.Integer, range(length)) for length in self.shape])

    def box_at(self, position: Sequence[Expr]) -> Box:
        """The loops that one of `positions` ranges over."""
        return () if self.listed else tuple(map(Loop, position, itertools.repeat(sp.S.Zero), self.shape))

    def entries(self) -> list[Expr]:
        return [self(*position) for position in self.positions()]

    def statements(self) -> list[Statement]:
        """One statement for each entry of a listed field; for a formula, one in all."""
        statements = []
        for position in self.positions():
            box = self.box_at(position)
            statements.append(canonical(Statement(position, box, lower(self(*position), box))))
        return statements

    def map(self, function: Callable[..., Expr], *others: Field) -> Field:
        """Apply a function entry by entry."""
        fields = (self, *others)
        listed = any(field.listed for field in fields)
        return Field(self.shape, lambda *at: function(*[field(*at) for field in fields]), listed=listed)

    def dot(self, other: Field) -> Expr:
        return summed(self.shape[0], lambda i: self(i) * other(i), listed=self.listed or other.listed)

    def times(self, vector: Field) -> Field:
        """The product of this matrix and a vector."""
        rows, columns = self.shape
        return Field(
            [rows], lambda i: summed(columns, lambda j: self(i, j) * vector(j), listed=self.listed), listed=self.listed
        )

    @property
    def transposed(self) -> Field:
        return Field(self.shape[::-1], lambda i, j: self(j, i), listed=self.listed)

    def __add__(self, other: Field) -> Field:
        return self.map(sp.Add, other)

    def __sub__(self, other: Field) -> Field:
        return self.map(lambda left, right: left - right, other)

    def __rmul__(self, scalar: Expr) -> Field:
        return self.map(lambda entry: scalar * entry)

    def __truediv__(self, scalar: Expr) -> Field:
        return self.map(lambda entry: entry / scalar)


def accumulated(domain: Box, statements: Sequence[Statement]) -> Field:
    """The field that the statements add up to on a domain.

    Terms that need no accumulation stay formulas, which lets them cancel against what multiplies them later.
    """
    domain = canonical(Statement((), domain, sp.S.Zero)).box
    pointwise, scattered = [], []
    by_position = defaultdict(list)
    for statement in map(canonical, statements):
        if statement.box == domain and len(statement.indices) == len(domain) and is_aligned(statement):
            pointwise.append(statement.body)
        elif all(index.is_Integer for index in statement.indices):
            by_position[statement.indices].append(statement)
        else:
            scattered.append(statement)
    formula = sp.Add(*pointwise)
    shape = [loop.stop for loop in domain]

    @functools.cache
    def stored(with_single_entries: bool) -> Field:
        singles = itertools.chain.from_iterable(by_position.values()) if with_single_entries else ()
        group = [*scattered, *singles]
        return Field(shape, temporary(domain, group).at if group else lambda *at: sp.S.Zero)

    def entry(*at: Expr) -> Expr:
        value = substitute(formula, {loop.index: index for loop, index in zip(domain, at, strict=True)})
        if not all(index.is_Integer for index in at):
            return value + stored(True)(*at)
        return sp.Add(value, stored(False)(*at), *map(_scalar_value, by_position.get(at, [])))

    countable = all(loop.start == 0 and loop.stop.is_Integer for loop in domain)
    return Field(shape, entry, listed=countable and bool(by_position) and not pointwise and not scattered)


def _scalar_value(statement: Statement) -> Expr:
    return temporary((), [statement._replace(indices=())]).at() if statement.box else statement.body
