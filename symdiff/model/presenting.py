"""Turn index notation into the tidy SymPy objects that users receive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symdiff.tensor.cases import Facts, settle, within
from symdiff.tensor.derivatives import plain
from symdiff.tensor.fields import Field
from symdiff.tensor.nodes import Expr, Reduction, fresh_index, substitute, walk
from symdiff.tensor.program import unroll
from symdiff.tensor.ranges import accesses
from symdiff.tensor.symbols import Symbols
from symdiff.tensor.tidy import tidy
from symdiff.tensor.writing import to_user

_LONGEST_WRITTEN_OUT = 24
_LARGEST_DENSE = 200


def _is_short(expr: Expr) -> bool:
    lengths = [node.args[3] - node.args[2] for node in walk(expr) if isinstance(node, Reduction)]
    return not any(length.is_Integer and length > _LONGEST_WRITTEN_OUT for length in lengths)


def in_range(field: Field, indices: Sequence[Expr]) -> Facts:
    """What is known of the indices of an entry."""
    return tuple(fact for index, length in zip(indices, field.shape, strict=True) for fact in within(index, 0, length))


def implied_ranges(expr: Expr) -> Facts:
    """What an expression says of its free indices: x[k] implies 0 <= k < d."""
    reads = [access.element for access in accesses([expr]) if not access.box and access.guard == sp.true]
    pairs = [pair for read in reads for pair in zip(read.indices, read.array.dimensions, strict=True)]
    return tuple(fact for index, length in pairs for fact in within(index, 0, length) if not fact.is_number)


def tidy_entry(field: Field, indices: Sequence[Expr], state: Expr) -> Expr:
    return tidy(settle(plain(field(*indices)), in_range(field, indices)), state)


def present(expr: Expr, symbols: Symbols, facts: Facts = ()) -> Expr:
    """A scalar. Short sums are written out."""
    return to_user(tidy(settle(unroll(expr) if _is_short(expr) else expr, facts), symbols.state), symbols)


class Components:
    """A vector or matrix of symbolic size. Index it with symbols or numbers: `drift[k]`, `sigma[i, j]`."""

    def __init__(self, field: Field, symbols: Symbols) -> None:
        self._field = field
        self._symbols = symbols
        self.shape = tuple(to_user(length, symbols) for length in (*field.shape, sp.S.One)[:2])

    def __getitem__(self, key: Any) -> Expr:
        given = [sp.sympify(index, strict=True) for index in (key if isinstance(key, tuple) else [key])]
        if len(given) == 2 and len(self._field.shape) == 1 and given[1] == 0:
            given.pop()
        if len(given) != len(self._field.shape):
            raise IndexError(f"{len(self._field.shape)} indices are needed, not {len(given)}.")
        if any(index.is_negative for index in given):
            raise IndexError("an index must not be negative. Write the last one as d - 1.")
        if any(index.is_integer is False or index.has(sp.Float) for index in given):
            raise IndexError(f"an index must be an integer, unlike {key}.")
        if any((index - length).is_nonnegative for index, length in zip(given, self.shape, strict=False)):
            raise IndexError(f"the index {key} is out of range for the shape {self.shape}. Indices start at 0.")
        sizes = {user for user, stand_in in self._symbols.parameters.items() if stand_in in self._symbols.sizes}
        free = {index: fresh_index() for index in given if not index.free_symbols <= sizes}
        indices = [free[index] if index in free else self._symbols.size(index) for index in given]
        entry = tidy_entry(self._field, indices, self._symbols.state)
        return to_user(entry, self._symbols, {index: user for user, index in free.items()})

    def __iter__(self) -> Any:
        raise TypeError("the size is symbolic, so there is no list of entries. Index it, or fix the size with subs.")

    def general_entry(self) -> tuple[tuple[Expr, ...], Expr]:
        """Index symbols that the model does not use, and the entry there."""
        taken = {symbol.name for symbol in (*self._symbols.reserved, *self._symbols.parameters)}
        candidates = (index for index in sp.symbols("k l m p", integer=True) if index.name not in taken)
        indices = tuple(next(candidates, sp.Dummy("k", integer=True)) for _ in self._field.shape)
        return indices, self[indices]

    def __repr__(self) -> str:
        indices, entry = self.general_entry()
        return f"[{', '.join(map(str, indices))}] -> {entry}"

    def _latex(self, printer: Any) -> str:
        indices, entry = self.general_entry()
        return rf"\left[{printer._print(entry)}\right]_{{{','.join(map(printer._print, indices))}}}"

    def _repr_latex_(self) -> str:
        return f"${sp.latex(self)}$"


def present_field(field: Field, symbols: Symbols, *, diagonal_only: bool = False) -> Any:
    """A Matrix (a vector is a column) if the shape is known, else `Components`."""
    if not all(length.is_Integer for length in field.shape):
        return Components(field, symbols)
    rows, columns = (*field.shape, 1)[:2]
    if diagonal_only:
        diagonal = present_field(Field([rows], lambda i: field(i, i), listed=field.listed), symbols)
        sparse = sp.SparseMatrix(rows, rows, {(i, i): entry for i, entry in enumerate(diagonal)})
        return sparse if rows > _LARGEST_DENSE else sp.Matrix(sparse)
    if field.listed or rows <= _LONGEST_WRITTEN_OUT or columns > 1:
        return sp.Matrix(rows, columns, lambda *at: present(field(*at[: len(field.shape)]), symbols))
    # One formula is tidied once for all its entries.
    indices = [fresh_index(), sp.S.Zero][: len(field.shape)]
    formula = tidy_entry(field, indices, symbols.state)
    if symbols.listed:
        return sp.Matrix([to_user(substitute(formula, {indices[0]: sp.Integer(row)}), symbols) for row in range(rows)])
    k = sp.Dummy("row", integer=True)
    written = to_user(formula, symbols, {indices[0]: k})
    return sp.Matrix([written.xreplace({k: sp.Integer(row)}) for row in range(rows)])
