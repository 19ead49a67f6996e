"""Roll repeated terms into loops, so that a long formula costs no more to compile than a short one.

Terms that differ only in their numbers and indices share a pattern. Those become tables, or affine functions of the
new loop's index.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from symdiff.tensor.fields import Field
from symdiff.tensor.nodes import (
    Array,
    Element,
    Expr,
    Loop,
    Product,
    Reduction,
    Statement,
    Total,
    digest,
    fresh_index,
    leaves,
    rebuild,
)
from symdiff.tensor.program import canonical, lower

MIN_REPEATS = 6
_MIN_TABLE_SIZE = 50


class _Pattern(NamedTuple):
    key: str
    holes: tuple[tuple[bool, Expr], ...]
    """What varies among terms of one key: (whether it is an index, its value)."""
    build: Callable[[Iterator[Expr]], Expr]

    def order(self) -> tuple[str, list[int]]:
        return self.key, [int(value.as_coeff_Add()[0]) for is_index, value in self.holes if is_index]


def _hole(value: Expr, *, is_index: bool = False) -> _Pattern:
    return _Pattern("?", ((is_index, value),), next)


def _joined(name: str, function: Callable[..., Expr], parts: Sequence[_Pattern]) -> _Pattern:
    key = f"{name}({','.join(part.key for part in parts)})"
    holes = tuple(itertools.chain.from_iterable(part.holes for part in parts))
    return _Pattern(key, holes, lambda values: function(*[part.build(values) for part in parts]))


def _is_constant(expr: Expr) -> bool:
    return expr.array.role == "table" if isinstance(expr, Element) else not leaves(expr) and expr.is_number


def _commutative(expr: Expr, operation: type[Expr], pattern: Callable[[Expr], _Pattern]) -> _Pattern:
    """A sum or product always has a hole for its constant, so that x, 2*x and x + 1 match one another."""
    args = operation.make_args(expr)
    constants, others = sp.sift(args, _is_constant, binary=True)
    parts = list(map(pattern, others))
    if len(parts) > 1:
        parts.sort(key=_Pattern.order)
    constant = constants[0] if len(constants) == 1 else operation(*constants)
    return _joined(operation.__name__, operation, [_hole(constant), *parts])


def _sum_pattern(expr: Expr) -> _Pattern:
    return _commutative(expr, sp.Add, _term_pattern) if isinstance(expr, sp.Expr) else _factor_pattern(expr)


def _term_pattern(expr: Expr) -> _Pattern:
    return _commutative(expr, sp.Mul, _factor_pattern)


@functools.lru_cache(1 << 14)
def _factor_pattern(expr: Expr) -> _Pattern:
    if isinstance(expr, Element):
        return _joined(expr.array.name, expr.array.at, [_hole(index, is_index=True) for index in expr.indices])
    if isinstance(expr, Reduction) or not expr.args:
        return _Pattern(digest(expr), (), lambda values: expr)
    if expr.is_Add:
        return _sum_pattern(expr)
    if expr.is_Pow and expr.exp.is_number:
        return _joined(f"power {expr.exp}", lambda base: base**expr.exp, [_sum_pattern(expr.base)])
    return _joined(type(expr).__name__, expr.func, list(map(_sum_pattern, expr.args)))


def table(dimensions: Sequence[Expr], values: Sequence[Expr], *, is_index: bool = False) -> Array:
    facts = {"integer": True} if is_index else {}
    if all(value.is_Rational and value.p > 0 for value in values):
        facts["positive"] = True
    return Array("table", dimensions, values=values, assumptions=facts)


def _column(values: tuple[Expr, ...], index: Expr, is_index: bool) -> Expr | None:
    """One formula in `index` for a hole's values. Reads of an outer loop's tables give a table with one more axis."""
    if len(set(values)) == 1:
        return values[0]
    if is_index:
        step = values[1] - values[0]
        if step.is_Integer and all(later - earlier == step for earlier, later in itertools.pairwise(values)):
            return values[0] + step * index
    outer = next((value for value in values if isinstance(value, Element)), None)
    dimensions, indices = ((), ()) if outer is None else (outer.array.dimensions, outer.indices)
    columns = []
    for value in values:
        if value.is_number:
            columns.append([value] * math.prod(dimensions))
        elif isinstance(value, Element) and _is_constant(value) and value.indices == indices:
            columns.append(list(value.array.values))
        else:
            return None
    entries = list(itertools.chain.from_iterable(zip(*columns, strict=True)))
    return table([*dimensions, len(values)], entries, is_index=is_index).at(*indices, index)


def _grouped(items: Sequence[Expr], pattern: Callable[[Expr], _Pattern]) -> tuple[list[tuple[Loop, Expr]], list[Expr]]:
    """Split items into (loop, template) pairs and the items that repeat too seldom."""
    groups = defaultdict(list)
    for item in items:
        matched = pattern(item)
        groups[matched.key].append((matched, item))
    rolled, single = [], []
    for members in groups.values():
        loop = Loop(fresh_index(), sp.S.Zero, sp.Integer(len(members)))
        template = _template([matched for matched, _ in members], loop) if len(members) >= MIN_REPEATS else None
        if template is None:
            single += [item for _, item in members]
        else:
            rolled.append((loop, template))
    return rolled, single


def _template(patterns: list[_Pattern], loop: Loop) -> Expr | None:
    patterns = sorted(patterns, key=_Pattern.order)
    filled = []
    for holes in zip(*[matched.holes for matched in patterns], strict=True):
        filled.append(_column(tuple(value for _, value in holes), loop.index, holes[0][0]))
    return None if any(value is None for value in filled) else patterns[0].build(iter(filled))


def roll(expr: Expr) -> Expr:
    """An equal expression in which the repeated terms of sums, and factors of products, are reductions."""

    @functools.cache
    def visit(node: Expr) -> Expr:
        if not (node.is_Add or node.is_Mul) or len(node.args) < MIN_REPEATS:
            return rebuild(node, visit)
        reduction, pattern = (Total, _term_pattern) if node.is_Add else (Product, _sum_pattern)
        rolled, single = _grouped(node.args, pattern)
        return node.func(*[reduction.over(loop, visit(template)) for loop, template in rolled], *map(visit, single))

    return visit(expr)


def roll_entries(entries: dict[tuple[Expr, ...], Expr]) -> list[Statement]:
    """Statements that set the given entries of an array, with one loop for each run of like formulas."""

    def pattern(entry: Expr) -> _Pattern:
        *indices, body = entry
        return _joined("entry", sp.Tuple, [*[_hole(index, is_index=True) for index in indices], _sum_pattern(body)])

    rolled, single = _grouped([sp.Tuple(*position, body) for position, body in entries.items()], pattern)
    boxed = [((loop,), entry) for loop, entry in rolled] + [((), entry) for entry in single]
    return [canonical(Statement(tuple(entry[:-1]), box, lower(roll(entry[-1]), box))) for box, entry in boxed]


def tabulated(field: Field) -> Field:
    """A long list of numbers, or a large and dense matrix of them, as a table; any other field as it is."""
    if not field.listed or math.prod(field.shape) < _MIN_TABLE_SIZE:
        return field
    entries = field.entries()
    if not all(entry.is_number for entry in entries) or 4 * entries.count(sp.S.Zero) > 3 * len(entries):
        return field
    return Field(field.shape, table(field.shape, entries).at)
