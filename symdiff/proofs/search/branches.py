"""The real branches at infinity of a plane algebraic curve, by Newton's polygon."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from flint import fmpq_poly

from symdiff.proofs.checker.algebra import ZERO, Atom, Poly, as_poly, collect
from symdiff.proofs.checker.calculus import is_state, substitute
from symdiff.proofs.checker.limits import T
from symdiff.proofs.search.linear import real_roots
from symdiff.proofs.search.numeric import to_float

_MAX_TERMS = 7
_LOWEST_EXPONENT = -4


def branches(poly: Poly, y: Atom, found: Poly = ZERO, below: float | Fraction = math.inf) -> Iterator[Poly]:
    """Yield ever longer sums of powers of T that follow the solutions y(T) of poly(T, y) = 0."""
    terms = {(dict(m).get(T, 0), int(dict(m).get(y, 0))): c for m, c in collect(poly, is_state).items()}
    highest: dict[int, Fraction] = {}
    for a, b in terms:
        highest[b] = max(highest.get(b, Fraction(a)), Fraction(a))
    slopes = {(highest[b] - highest[c]) / (c - b) for b, c in itertools.combinations(highest, 2)}
    for exponent in sorted((e for e in slopes if _LOWEST_EXPONENT <= e < below), reverse=True):
        top = max(a + b * exponent for b, a in highest.items())
        edge = {b: terms[a, b] for b, a in highest.items() if a + b * exponent == top}
        for root, exact in _nonzero_roots(edge):
            step = root * as_poly(T) ** exponent
            yield found + step
            # Arithmetic with roots of high degree is dear.
            longest = _MAX_TERMS if all(atom.kind != "root" for atom in (found + step).atoms) else 2
            if exact and len(found.terms) + 1 < longest and len(poly.terms) < 400:
                yield from branches(substitute(poly, {y: step + y}), y, found + step, exponent)


def _nonzero_roots(edge: dict[int, Poly]) -> list[tuple[Poly, bool]]:
    """The real roots of the polynomial with these coefficients, each with whether it is exact."""
    coefficients = [edge.get(b, ZERO) for b in range(min(edge), max(edge) + 1)]
    if len(coefficients) == 2:
        return [(-coefficients[0] / coefficients[1], True)]
    if all(c.is_rational for c in coefficients):
        return [(root, True) for root in real_roots(fmpq_poly([c.constant_term for c in coefficients]))]
    roots = np.roots([to_float(c) for c in reversed(coefficients)])
    return [(as_poly(Fraction(z.real).limit_denominator(1000)), False) for z in roots if abs(z.imag) < 1e-7 * abs(z)]
