"""Write the terms that are not polynomial as polynomials times bounded factors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from symdiff.proofs.checker import intervals as iv
from symdiff.proofs.checker.algebra import ONE, ZERO, Atom, Poly, as_poly, collect, dot, term, total
from symdiff.proofs.checker.calculus import all_atoms, complete_squares, degree, is_state, order, softmax_weights
from symdiff.proofs.checker.numbers import rounded
from symdiff.proofs.checker.polynomials import Product
from symdiff.proofs.checker.rules import Proof, Range, by_irregular_part
from symdiff.proofs.search import frames
from symdiff.proofs.search.linear import Vector
from symdiff.proofs.search.numeric import to_float
from symdiff.proofs.search.subdivide import Found

Bounder = Callable[[Poly], Found | None]


def ridges(poly: Poly) -> Iterator[tuple[Poly, Poly, list[Poly]]]:
    """Yield (across, ridge, forms) such that the terms that are not polynomial sum to across*ridge.

    Each `ridge` depends on the state only through the linear `forms`, and `across` is a monomial in other forms.
    A factor such as u/(1 + u**2) is then whole again, however it was expanded.
    """
    states = poly.states
    clusters: dict[tuple[Vector, ...], dict[Poly, Poly]] = {}
    for factor, polynomial in by_irregular_part(poly).items():
        if factor != ONE:
            clusters.setdefault(tuple(frames.span(factor, states)), {})[factor] = polynomial
    for rows, members in clusters.items():
        forms = [dot(row, states) for row in rows]
        whole = total(factor * polynomial for factor, polynomial in members.items())
        if len(rows) == len(states) or len(frames.span(whole, states)) == len(rows):
            yield ONE, whole, forms
            continue
        frame = frames.frame_of(forms, states)
        parts: dict[tuple, list[Poly]] = {}
        for factor, polynomial in members.items():
            for across, along in collect(frame.enter(polynomial), set(states[len(rows) :]).__contains__).items():
                parts.setdefault(across, []).append(frame.leave(along) * factor)
        for across, ridge in parts.items():
            yield frame.leave(term(across)), total(ridge), forms


def pieces(poly: Poly, bounder: Bounder) -> Iterator[tuple[Poly, Poly]]:
    """Pairs (polynomial, bounded factor) for as many as possible of the terms that are not polynomial."""
    irregular = poly - frames.polynomial_part(poly)
    if all(map(_is_weight, by_irregular_part(irregular))):
        yield from ((polynomial, factor) for factor, polynomial in by_irregular_part(irregular).items())
        return
    for common in _common_monomials(irregular):
        scale = irregular.terms[max(irregular.terms)]
        factor = irregular / common / scale
        inner = {atom.arg / atom.arg.terms[max(atom.arg.terms)] for atom in all_atoms(factor) if _is_innermost(atom)}
        is_composite = len(inner) == 1 and not any(map(is_state, factor.atoms))
        is_simple = is_composite or len(frames.span(factor, factor.states)) <= 1 or frames.inner_polynomial(factor)
        if is_simple and bounder(factor) and bounder(-factor):
            yield common * scale, factor
            return
    for across, ridge, _ in ridges(irregular):
        by_factor: dict[Poly, Poly] = {}
        for product in as_products(across, ridge, bounder) or ():
            by_factor[product.factor] = by_factor.get(product.factor, ZERO) + product.left * product.right
        yield from ((polynomial, factor) for factor, polynomial in by_factor.items())


def _common_monomials(poly: Poly) -> list[Poly]:
    """What all terms share: first with only one power of any state that a decaying factor might absorb."""
    shared = {x: min(dict(monomial).get(x, 0) for monomial in poly.terms) for x in poly.states}
    powers = {x: n for x, n in shared.items() if isinstance(n, int) and n > 0}
    nested = {x for atom in poly.atoms if atom.has_arg for x in atom.variables}
    lower = {x: 1 if x in nested else n for x, n in powers.items()}
    return list(dict.fromkeys(term(tuple(choice.items())) for choice in (lower, powers)))


def _is_weight(factor: Poly) -> bool:
    """Whether it is one softmax weight among several. Two are better bounded together, as a ridge."""
    return (
        len(factor.atoms) == 1
        and ((factor.atoms[0], -1),) in factor.terms
        and len(softmax_weights(factor.atoms[0])) > 2
    )


def _is_innermost(atom: Atom) -> bool:
    return atom.has_arg and 0 < degree(atom.arg) < math.inf


def as_products(across: Poly, ridge: Poly, bounder: Bounder) -> list[Product] | None:
    """Products that sum to across*ridge, bounding the ridge as a whole if possible and else term by term."""
    whole = _bounded(across, ridge, bounder)
    if whole is not None:
        return whole
    products = []
    for factor, polynomial in by_irregular_part(ridge).items():
        part = _bounded(across, polynomial * factor, bounder) if polynomial.states and _may_decay(factor) else None
        part = part or _peeled(across, polynomial, factor, bounder)
        if part is None:
            return None
        products += part
    return products


def _peeled(across: Poly, polynomial: Poly, factor: Poly, bounder: Bounder) -> list[Product] | None:
    """Leave with a decaying factor as many powers of the state as it can bear."""
    if not _may_decay(factor) or len(factor.states) > 4 or degree(polynomial) < 2:
        return _bounded(across * polynomial, factor, bounder)
    products = []
    for monomial, c in collect(polynomial, is_state).items():
        pieces = _pieces(monomial)
        attempts = (
            _bounded(across * c * _times(pieces[:n]), _times(pieces[n:]) * factor, bounder)
            for n in range(len(pieces) + 1)
        )
        part = next(filter(None, attempts), None)
        if part is None:
            return None
        products += part
    return products


def _may_decay(factor: Poly) -> bool:
    return any(atom.kind == "exp" or exponent < 0 for monomial in factor.terms for atom, exponent in monomial)


def _bounded(polynomial: Poly, factor: Poly, bounder: Bounder) -> list[Product] | None:
    """Products that sum to polynomial*factor, if `factor` is bounded."""
    if not _may_decay(factor) and any(map(is_state, factor.atoms)) and len(factor.states) > 1:
        return None
    evident = math.isfinite(iv.magnitude(iv.enclose(factor))[1])
    if evident and (len(factor.states) > 1 or len(factor.terms) == len(factor.atoms) == 1):
        above: Proof = Range()
        below: Proof = Range()
    else:
        # Multiples of one factor share their proofs.
        scale = factor.terms[max(factor.terms)]
        polynomial, factor = polynomial * scale, factor / scale
        high = bounder(factor)
        low = high and bounder(-factor)
        if not high or not low:
            return None
        above, below = high.proof, low.proof
    return [Product(left, right, factor, above, below) for left, right in _pairs(polynomial)]


def _pairs(polynomial: Poly) -> Iterator[tuple[Poly, Poly]]:
    """Yield (left, right) whose products sum to `polynomial`. The left has the same degree or one more."""
    for multiple, root in list(complete_squares(polynomial)) if degree(polynomial) == 2 else ():
        polynomial -= multiple * root * root
        yield root * multiple, root
    low = ZERO
    for monomial, c in collect(polynomial, is_state).items():
        pieces = _pieces(monomial)
        if len(pieces) <= 1:
            low += c * term(monomial)
        else:
            yield c * _times(pieces[::2]), _times(pieces[1::2])
    if low:
        yield low, ONE


def weight(polynomial: Poly) -> float:
    """The sum of the squares of the coefficients of highest degree."""
    by_power = collect(polynomial, is_state)
    return sum(to_float(c) ** 2 for monomial, c in by_power.items() if order(monomial) == degree(polynomial))


def even_balance(product: Product) -> Poly:
    """The balance that makes the two squares equal in size, and loses nothing if the sides are proportional."""
    lead = max(product.right.terms)
    if lead in product.left.terms:
        ratio = product.right.terms[lead] / product.left.terms[lead]
        if product.left * ratio == product.right:
            return as_poly(abs(ratio))
    return rounded(math.sqrt(weight(product.right) / weight(product.left)), 4)


def _pieces(monomial: tuple) -> list[Atom]:
    return [x for x, exponent in monomial for _ in range(exponent)]


def _times(states: Sequence[Atom]) -> Poly:
    return math.prod(map(as_poly, states), start=ONE)
