"""Identities that hold off a set of measure zero, which is all that the flux of a density needs."""

from __future__ import annotations

import math
from functools import partial

from symdiff.proofs.checker.algebra import Atom, Poly, apply, as_poly, collect, total
from symdiff.proofs.checker.calculus import all_atoms, degree, is_state, is_zero, substitute


def is_zero_almost_everywhere(poly: Poly, coordinates: tuple[Atom, ...]) -> bool:
    """Whether `poly` vanishes once tanh is written in exponentials, and each kink and switch in one sign."""
    if is_zero(poly):
        return True
    reduce = partial(_without_squared_signs, coordinates=coordinates)
    images: dict[Atom, Poly] = {}
    for atom in all_atoms(poly):
        if atom.has_arg:
            images[atom] = _in_fewer_functions(atom.kind, substitute(atom.arg, images, reduce), coordinates)
    return is_zero(substitute(poly, images, reduce))


def _in_fewer_functions(kind: str, arg: Poly, coordinates: tuple[Atom, ...]) -> Poly:
    if kind == "tanh":
        return 1 - 2 / (1 + apply("exp", 2 * arg))
    if kind == "abs":
        return arg * apply("sign", arg)
    if kind == "ramp":
        return arg * (1 + apply("sign", arg)) / 2
    if kind in ("step", "weak_step") and _is_seldom_zero(arg, coordinates):
        return (1 + apply("sign", arg)) / 2
    return apply(kind, arg)


def _is_seldom_zero(poly: Poly, coordinates: tuple[Atom, ...]) -> bool:
    """Whether it is a polynomial in the coordinates that no value of the parameters makes constant."""
    if degree(poly) == math.inf or not set(poly.states) <= set(coordinates):
        return False
    return any(monomial and c.is_rational for monomial, c in collect(poly, is_state).items())


def _without_squared_signs(poly: Poly, coordinates: tuple[Atom, ...]) -> Poly:
    groups = collect(poly, lambda atom: atom.kind == "sign" and _is_seldom_zero(atom.arg, coordinates))
    return total(math.prod((as_poly(atom) ** (n % 2) for atom, n in signs), start=c) for signs, c in groups.items())
