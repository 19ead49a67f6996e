"""Bound an expression, term by term, by sums of powers of the sizes |x_i| of its states."""

from __future__ import annotations

import math
from fractions import Fraction

from symdiff.proofs.checker import intervals as iv
from symdiff.proofs.checker.algebra import (
    ONE,
    ZERO,
    Atom,
    Exponent,
    Monomial,
    Poly,
    Undecided,
    apply,
    as_poly,
    collect,
    plainly_nonnegative,
    term,
    total,
    variable,
    wrap,
)
from symdiff.proofs.checker.calculus import HALF, is_parameter, is_state, order
from symdiff.proofs.checker.evidence import Evidence
from symdiff.proofs.checker.numbers import at_least, at_most, ramp, ranged
from symdiff.proofs.checker.rules import RADIUS, irregular_part, require, to_polar


def magnitude(x: Atom) -> Atom:
    """The variable that stands for |x|."""
    return x if x.nonnegative else variable(f"|{x}|", "state", lo=0)


def radial_form(poly: Poly, states: tuple[Atom, ...]) -> tuple[Poly, tuple[Atom, ...]] | None:
    """The expression in the radius, if it depends on nothing else of these states."""
    if len(states) < 2:
        return None
    polar = to_polar(poly, dict.fromkeys(states, ONE))
    return (polar, (RADIUS,)) if polar.variables <= poly.variables | {RADIUS} else None


def majorant(poly: Poly, evidence: Evidence) -> Poly:
    """An upper bound: powers of the `magnitude` variables, with coefficients in the parameters."""
    parts = []
    for scale, group in collect(poly, lambda atom: bool(atom.variables) and not _varies(atom)).items():
        irregular = Poly({monomial: c for monomial, c in group.terms.items() if irregular_part(monomial)})
        if irregular and not any(map(is_parameter, irregular.variables)):
            pieces, rest = evidence.pieces(irregular)
            group += _tamed(rest, term(scale), evidence) - irregular
            for number, (polynomial, factor) in enumerate(pieces):
                lo, hi = evidence.lower(factor), evidence.upper(factor)
                if lo is None or hi is None:
                    group += polynomial * factor
                else:
                    group += polynomial * ranged(number, iv.enclose(lo)[0], iv.enclose(hi)[1])
        parts += [(monomial, c * term(scale)) for monomial, c in collect(group, _varies).items()]
    # Two groups may number their factors alike, so only regular terms are merged.
    regular = total(term(monomial) * c for monomial, c in parts if not irregular_part(monomial))
    terms = [*collect(regular, _varies).items(), *(part for part in parts if irregular_part(part[0]))]
    return total(_term_above(monomial, c) for monomial, c in terms)


def _tamed(poly: Poly, scale: Poly, evidence: Evidence) -> Poly:
    """`poly`, or its supremum if it outgrows every power, as -x*exp(x) does, and `scale` is not negative."""
    is_wild = any(atom.kind == "exp" and iv.Box().factor(atom)[1] == math.inf for atom in poly.atoms)
    top = evidence.upper(poly) if is_wild and plainly_nonnegative(scale) else None
    return poly if top is None else top


def _varies(atom: Atom) -> bool:
    return not all(map(is_parameter, atom.variables))


def _term_above(monomial: Monomial, c: Poly) -> Poly:
    if not plainly_nonnegative(term(monomial)):
        boxes = tuple(pair for pair in monomial if pair[0].kind == "box")
        others = tuple(pair for pair in monomial if pair not in boxes)
        if boxes and plainly_nonnegative(term(others)):
            lo, hi = iv.enclose(term(boxes))
            return _term_above(others, ramp(c) * at_least(as_poly(hi)) - ramp(-c) * at_most(as_poly(lo)))
        return apply("abs", c) * _above(monomial)
    if all(is_state(atom) for atom, _ in monomial):
        return c * _above(monomial)
    rising, falling = ramp(c), ramp(-c)
    return (rising and rising * _above(monomial)) - (falling and falling * _below(monomial))


def _above(monomial: Monomial) -> Poly:
    """A bound of the size of a product."""
    states = {atom: exponent for atom, exponent in monomial if is_state(atom)}
    result = ONE
    for atom, exponent in monomial:
        if atom.kind == "base" and exponent < 0 and plainly_nonnegative(atom.arg):
            result *= _reciprocal_above(atom, -exponent, states)
        elif atom.kind == "exp" and plainly_nonnegative(-atom.arg):
            # exp(-u) <= 1/(1 + u)
            result *= _reciprocal_above(wrap("base", 1 - atom.arg), 1, states)
        elif not is_state(atom):
            result *= _factor_above(atom, exponent)
    require(all(exponent >= 0 for exponent in states.values()), "a term is unbounded near zero")
    return math.prod((as_poly(magnitude(x)) ** exponent for x, exponent in states.items()), start=result)


def _reciprocal_above(atom: Atom, power: Exponent, states: dict[Atom, Exponent]) -> Poly:
    """Bound a sum's negative power, cancelling what it can of `states`: a + b >= a**s * b**(1 - s)."""
    terms = collect(atom.arg, _varies)
    result, left = ONE, Fraction(power)
    for monomial, c in sorted(terms.items(), key=lambda item: -order(item[0])):
        if len(monomial) == 1 and monomial[0][0] in states and iv.sign(c) == 1 and order(monomial) > 0:
            ((x, exponent),) = monomial
            share = max(min(left, Fraction(states[x]) / exponent), Fraction(0))
            states[x] -= share * exponent
            result, left = result * c**-share, left - share
    floor = terms.get((), ZERO)
    return result * (floor**-left if iv.sign(floor) == 1 or not left else _factor_above(atom, -left))


def _factor_above(atom: Atom, exponent: Exponent) -> Poly:
    size = iv.magnitude(iv.Box().factor(atom, exponent))[1]
    if size < math.inf:
        return at_least(as_poly(size))
    if exponent > 0 and atom.kind == "log" and iv.is_nonnegative(atom.arg - 1):
        return 2**exponent * _power_above(atom.arg, exponent * HALF) if isinstance(exponent, int) else _unbounded()
    if exponent > 0 and atom.kind in ("base", "abs", "ramp"):
        return _power_above(atom.arg, exponent)
    return _unbounded()


def _unbounded() -> Poly:
    raise Undecided("a term has no bound by a power of the state")


def _power_above(arg: Poly, exponent: Exponent) -> Poly:
    """A bound of |arg|**exponent, since roots are subadditive."""
    size = total(apply("abs", c) * _above(monomial) for monomial, c in collect(arg, _varies).items())
    fraction = exponent % 1
    roots = (apply("abs", c) ** fraction * term(m) ** fraction for m, c in collect(size, is_state).items())
    return size ** math.floor(exponent) * (total(roots) if fraction else ONE)


def _below(monomial: Monomial) -> Poly:
    """A lower bound of a product whose factors are not negative."""
    result = ONE
    for atom, exponent in monomial:
        inner = collect(atom.arg, _varies) if atom.has_arg else {}
        regular = [m for m in inner if all(is_state(x) and n > 0 for x, n in m)]
        if is_state(atom) and exponent > 0:
            result *= as_poly(magnitude(atom)) ** exponent
        elif exponent > 0 and regular and atom.kind in ("base", "abs") and _exceeds_each_term(atom, inner):
            top = max(regular, key=order)
            result *= (apply("abs", inner[top]) * _above(top)) ** exponent
        else:
            result *= ramp(at_most(as_poly(max(iv.Box().factor(atom, exponent)[0], 0.0))))
    return result


def _exceeds_each_term(atom: Atom, terms: dict[Monomial, Poly]) -> bool:
    return plainly_nonnegative(atom.arg) or (atom.kind == "abs" and len(terms) == 1)
