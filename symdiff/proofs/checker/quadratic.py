"""Exact maxima of quadratics, and exact tests of definiteness."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from symdiff.proofs.checker.algebra import ZERO, Poly, Undecided, as_poly, collect
from symdiff.proofs.checker.calculus import degree, is_state
from symdiff.proofs.checker.intervals import sign

Matrix = Sequence[Sequence[Poly]]


def maximum(poly: Poly) -> Poly:
    """The maximum over all of space of a polynomial of degree at most 2 in the state."""
    if degree(poly) > 2:
        raise Undecided("the expression is not quadratic")
    position = {x: i for i, x in enumerate(poly.states)}
    last = len(position)
    entries = {}
    for monomial, c in collect(poly, is_state).items():
        i, j, *_ = [position[x] for x, exponent in monomial for _ in range(int(exponent))] + [last, last]
        entries[i, j] = c if i == j else c / 2
    return _eliminate(entries, last)


def is_semidefinite(matrix: Matrix) -> bool:
    """Whether the quadratic form of `matrix` is shown never to be negative."""
    size = len(matrix)
    try:
        _eliminate({(i, j): -(matrix[i][j] + matrix[j][i]) for i in range(size) for j in range(i, size)}, size)
    except Undecided:
        return False
    return True


def _eliminate(entries: dict[tuple[int, int], Poly], size: int) -> Poly:
    """Maximise a symmetric form, given by its upper triangle, over all coordinates but the one numbered `size`."""
    rational = all(entry.is_rational for entry in entries.values())
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for (i, j), entry in entries.items():
        rows[i][j] = entry.constant_term if rational else entry
    for k in range(size):
        pivot = rows[k].pop(k, 0)
        row = {j: entry for j, entry in rows[k].items() if entry}
        pivot_sign = sign(as_poly(pivot))
        if pivot_sign == 0 and all(sign(as_poly(entry)) == 0 for entry in row.values()):
            continue
        if pivot_sign != -1:
            raise Undecided("a quadratic form is not negative semidefinite")
        inverse = 1 / pivot
        for i, left in row.items():
            factor = left * inverse
            for j, right in row.items():
                if j >= i:
                    rows[i][j] = rows[i].get(j, 0) - factor * right
    return as_poly(rows[size].get(size, ZERO))
