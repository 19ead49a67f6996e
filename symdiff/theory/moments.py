"""Stationary moments of a polynomial diffusion, and the conditions under which they are finite.

The moment equations have a formal solution even when the moment is infinite. What decides is the scale-free part of
the generator: the linear part of b with the quadratic part of a.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import sympy as sp
from sympy.polys.matrices import DomainMatrix
from sympy.utilities.iterables import connected_components

from symdiff.tensor.nodes import Expr
from symdiff.theory.polynomial import InCoordinates, Polynomial, degree, homogeneous_part

_LARGEST_EXACT_BLOCK = 40


@dataclasses.dataclass(frozen=True)
class Moment:
    """A closed form that holds where `finite` does. Elsewhere it is `otherwise`: ±∞, or NaN if that is not known."""

    value: Expr
    finite: Expr
    has_law: Expr
    otherwise: Expr = sp.nan

    def expression(self) -> Expr:
        if self.finite == sp.true:
            return self.value
        return sp.Piecewise((self.value, self.finite), (self.otherwise, self.has_law), (sp.nan, True))


def is_positive(expr: Expr) -> Expr:
    """The condition expr > 0, without the factors whose sign is known."""
    if expr.is_number:
        return sp.true if expr.is_positive else sp.false
    unknown, sign = sp.S.One, 1
    for factor in sp.Mul.make_args(sp.factor(expr)):
        if factor.is_positive or factor.is_negative:
            sign *= 1 if factor.is_positive else -1
        else:
            unknown *= factor
    constant, rest = sp.expand(sign * unknown).as_coeff_Add()
    return (rest > -constant).canonical


def sign_at_infinity(leading: Expr, variables: tuple[Expr, ...]) -> Expr:
    """±1 if a homogeneous polynomial plainly keeps one sign, and otherwise NaN."""
    for sign in 1, -1:
        polynomial = sp.Poly(sign * leading, *variables)
        if all(
            _has_positive_factors(value) and not any(power % 2 for power in powers)
            for powers, value in polynomial.terms()
        ):
            return sp.S(sign)
        if polynomial.total_degree() == 2 and sp.hessian(sign * leading, variables).is_positive_semidefinite:
            return sp.S(sign)
        if sp.factor(sign * leading).is_nonnegative:
            return sp.S(sign)
    return sp.nan


def _has_positive_factors(expr: Expr) -> bool:
    factors = sp.Mul.make_args(sp.factor(expr))
    return all(factor.is_positive or factor.as_base_exp()[1].is_even for factor in factors)


def moment(diffusion: InCoordinates, h: Polynomial) -> Moment:
    couplings = [
        (axes[0], other)
        for axes, entry in diffusion.terms.items()
        for other in {*axes, *[axis for axis, power in enumerate(entry.degrees()) if power > 0]}
    ]
    blocks = [_Block(diffusion, axes) for axes in connected_components((range(len(diffusion.variables)), couplings))]
    has_law = sp.And(*[block.has_moments(0) & block.boundaries_repel() for block in blocks])
    orders = [degree(h, block.axes) for block in blocks]
    finite = sp.And(*[block.has_moments(n) & block.boundaries_repel() for block, n in zip(blocks, orders, strict=True)])
    solved = None if finite == sp.false else diffusion.solve_poisson(h)
    if finite == sp.true and solved is not None:
        return Moment(solved[1], finite, has_law)

    sign = sp.nan
    if all(block.fails_only_if_infinite(h, order) for block, order in zip(blocks, orders, strict=True)):
        leading = homogeneous_part(h, degree(h)) if len(blocks) == 1 else h - h.coeff(1)
        sign = sign_at_infinity(leading.as_expr(), diffusion.variables)
    if solved is None:
        return Moment(sp.nan, sp.false, has_law, sign * sp.oo if finite == sp.false else sp.nan)
    return Moment(solved[1], finite, has_law, sign * sp.oo)


class _Block:
    """Coordinates that move independently of the others."""

    def __init__(self, diffusion: InCoordinates, axes: list[int]) -> None:
        self.diffusion, self.axes = diffusion, axes
        self.terms = {key: entry for key, entry in diffusion.terms.items() if key[0] in axes}
        self.leading = {key: homogeneous_part(entry, len(key)) for key, entry in self.terms.items()}
        self.square = sum(diffusion.ring.gens[axis] ** 2 for axis in axes)
        self.has_additive_noise = not any(entry for key, entry in self.leading.items() if len(key) == 2)
        self.rates = self._radial_rates()

    def _radial_rates(self) -> tuple[Expr, Expr] | None:
        """(λ, q) if far out the radius is a geometric Brownian motion, with 𝒜rᵏ = (k/2)(λ + (k − 2)q)rᵏ."""
        growth, remainder = divmod(self.diffusion.apply(self.leading, self.square), self.square)
        if remainder:
            return None
        fourth, remainder = divmod(self.diffusion.apply(self.leading, self.square**2), self.square**2)
        return None if remainder else (growth.as_expr(), (fourth - 2 * growth).as_expr() / 4)

    def has_moments(self, order: int) -> Expr:
        """A condition under which there is a stationary law, with finite moments of an order."""
        if self.rates is not None:
            growth, spread = self.rates
            # Noise that shrinks with distance confines the state, and then only the drift matters.
            return is_positive(-growth - ((1 if spread.is_negative else order) - 2) * spread)
        power = 1 if self.has_additive_noise else max(1, (order + 1) // 2)
        images = self.diffusion.closure(self.square**power, lambda u: self.diffusion.apply(self.leading, u))
        return _decays(self.diffusion.matrix(images.values(), list(images)))

    def fails_only_if_infinite(self, h: Polynomial, order: int) -> bool:
        if self.terms == self.leading:
            return False  # the origin absorbs
        if self.rates is not None or self.has_additive_noise or order == 0:
            return True
        return order % 2 == 0 and all(h.coeff(self.diffusion.ring.gens[axis] ** order) for axis in self.axes)

    def boundaries_repel(self) -> Expr:
        """Where a variance changes sign, as that of σ = √x does, the drift must point back into the domain."""
        conditions = []
        for axis in self.axes:
            x = self.diffusion.variables[axis]
            others = set(self.diffusion.variables) - {x}
            variance = self.diffusion.covariance.get((axis, axis), self.diffusion.ring.zero).as_expr()
            drift = self.diffusion.drift[axis].as_expr()
            if not variance.has(x) or variance.has(*others):
                continue
            if sp.degree(variance, x) == 1 or sp.LC(variance, x).is_negative:
                inward = [(drift * variance.diff(x)).subs(x, root) for root in sp.roots(variance, x)]
                conditions += [self._is_always_positive(sp.expand(push)) for push in inward]
        return sp.And(*conditions)

    def _is_always_positive(self, push: Expr) -> Expr:
        """For an affine function of the coordinates. It is not if one of them has noise of its own everywhere."""
        variables = self.diffusion.variables
        if not push.has(*variables):
            return is_positive(push)
        variances = [self.diffusion.covariance.get((axis, axis)) for axis, x in enumerate(variables) if push.has(x)]
        return sp.S(not any(variance and variance.is_ground for variance in variances))


def _decays(matrix: DomainMatrix) -> Expr:
    """Whether a flow that keeps polynomials nonnegative decays.

    Its leading eigenvalue is real (Perron–Frobenius), so it does exactly if its characteristic polynomial, and hence
    each factor of that, has positive coefficients.
    """
    domain = matrix.domain
    if matrix.shape[0] > _LARGEST_EXACT_BLOCK and not (entries := matrix.to_Matrix()).free_symbols:
        eigenvalues = np.linalg.eigvals(np.array(entries, float))
        return sp.S(bool(eigenvalues.real.max() < -1e-9 * np.abs(eigenvalues).max()))
    factors = matrix.charpoly_factor_blocks() if domain.is_EX else matrix.charpoly_factor_list()
    ratios = {domain.to_sympy(value / factor[0]) for factor, _ in factors for value in factor[1:]}
    return sp.And(*map(is_positive, ratios))
