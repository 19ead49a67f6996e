"""Rules for expressions that hold a unit vector v, such as directional derivatives."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from symdiff.proofs.checker import quadratic
from symdiff.proofs.checker.algebra import ZERO, Atom, Poly, Undecided, apply, as_poly, collect, term, total, variable
from symdiff.proofs.checker.calculus import is_parameter, is_state, order, substitute
from symdiff.proofs.checker.numbers import greatest, root_at_least
from symdiff.proofs.checker.rules import Proof, coordinate, norm_squared, require


def direction(index: int, dim: int) -> Atom:
    """One coordinate of the unit vector."""
    return variable(f"v{index:06} of {dim}", "direction", -1, 1)


def is_direction(atom: Atom) -> bool:
    return atom.kind == "direction"


def directions_of(poly: Poly) -> list[Atom]:
    """All coordinates of the unit vector in `poly`, those that it does not hold included."""
    dims = {int(x.split()[2]) for x in poly.variables if is_direction(x)}
    require(len(dims) == 1, "an expression does not hold one unit vector")
    (dim,) = dims
    return [direction(index, dim) for index in range(dim)]


@dataclass(frozen=True)
class Angle:
    """A unit vector of the plane is (cos, sin) of an angle."""

    proof: Proof

    def bound(self, poly: Poly) -> Poly:
        return self.proof.bound(by_angle(poly))


def by_angle(poly: Poly) -> Poly:
    v = directions_of(poly)
    require(len(v) == 2, "the unit vector is not in the plane")
    is_even = all(sum(n for x, n in m if is_direction(x)) % 2 == 0 for m in poly.terms)
    nested = any(atom.has_arg and not atom.variables.isdisjoint(v) for atom in poly.atoms)
    reach = 1.625 if is_even and not nested else 3.25
    angle = variable("heading", "box", -reach, reach)
    require(angle not in poly.variables, "an angle is used twice")
    return substitute(poly, {v[0]: apply("cos", as_poly(angle)), v[1]: apply("sin", as_poly(angle))})


def groups(poly: Poly) -> dict[Poly, Poly]:
    """Write `poly` as a sum of form(v)*factor(x), as {form: factor}, with no two forms proportional.

    The forms are written in states, so that the rules for quadratics apply to them.
    """
    v = directions_of(poly)
    require(all(is_direction(a) or a.variables.isdisjoint(v) for a in poly.atoms), "v is inside a function")
    renamed = {x: as_poly(coordinate(index)) for index, x in enumerate(v)}
    factors: dict[Poly, list[Poly]] = {}
    for monomial, form in collect(poly, lambda atom: bool(atom.variables) and not is_direction(atom)).items():
        coefficients = collect(form, is_direction)
        scale = coefficients[max(coefficients)]
        scale = scale if len(scale.terms) == 1 else as_poly(1)
        factors.setdefault(form / scale, []).append(term(monomial) * scale)
    return {substitute(form, renamed): total(parts) for form, parts in factors.items()}


@dataclass(frozen=True)
class Forms:
    """Bound the factor of each of `groups(poly)` by `proofs`, which leaves a quadratic form in v.

    `top` is at least its largest eigenvalue. Without it, Gershgorin's discs are used.
    """

    proofs: dict[Poly, Proof]
    top: Poly | None = None

    def bound(self, poly: Poly) -> Poly:
        form, constant = self.majorant(poly)
        states = [coordinate(index) for index in range(len(directions_of(poly)))]
        if self.top is not None:
            require(not self.top.variables, "a bound is not a number")
            require(not quadratic.maximum(form - self.top * norm_squared(states)), "an eigenvalue is too low")
            return self.top + constant
        diagonal = collect(_diagonal_above(form), is_state)
        return greatest([diagonal.get(((x, 2),), ZERO) for x in states]) + constant

    def majorant(self, poly: Poly) -> tuple[Poly, Poly]:
        """A quadratic form and a constant whose sum is at least `poly` on the sphere."""
        forms, constants = [], []
        for form, factor in groups(poly).items():
            degrees = {order(monomial) for monomial in form.terms}
            require(len(degrees) == 1, "a form is not homogeneous")
            if degrees == {2} and not factor.variables:
                forms.append(form * factor)
            elif degrees == {2} and (side := definite_side(form)):
                forms.append(form * side * self._upper(factor * side))
            elif degrees == {0}:
                constants.append(self._upper(form * factor))
            else:
                hi, lo = self._upper(factor), -self._upper(-factor)
                if degrees == {2}:
                    forms.append(form * (hi + lo) / 2 + _diagonal_above(form, signed=False) * (hi - lo) / 2)
                elif len(form.terms) == 1 and degrees != {1}:
                    forms.append(_diagonal_above(form, signed=False) * greatest([hi, -lo]))
                else:
                    constants.append(form_norm(form) * greatest([hi, -lo]))
        return total(forms), total(constants)

    def _upper(self, factor: Poly) -> Poly:
        if all(map(is_parameter, factor.variables)):
            return factor
        require(factor in self.proofs, "a factor has no bound")
        return self.proofs[factor].bound(factor)


def definite_side(form: Poly) -> int:
    """1 or -1 if a quadratic form is shown to keep that sign, else 0."""
    for side in (1, -1):
        try:
            quadratic.maximum(-form * side)
        except Undecided:
            continue
        return side
    return 0


def _diagonal_above(form: Poly, signed: bool = True) -> Poly:
    """A sum of multiples of squares that is at least the form, or its size, within the unit ball."""
    parts = []
    for monomial, c in collect(form, is_state).items():
        weight = c if signed and len(monomial) == 1 else apply("abs", c)
        parts += [weight * x * x * Fraction(exponent, order(monomial)) for x, exponent in monomial]
    return total(parts)


def form_norm(form: Poly) -> Poly:
    """A bound of a homogeneous polynomial on the unit sphere: the Frobenius norm of its symmetric tensor."""
    squares = []
    for monomial, c in collect(form, is_state).items():
        copies = math.factorial(int(order(monomial))) // math.prod(math.factorial(int(n)) for _, n in monomial)
        squares.append(c * c / copies)
    return root_at_least(total(squares))
