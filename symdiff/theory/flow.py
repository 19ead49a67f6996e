"""exp(t𝒜)g in closed form for a polynomial diffusion, as a sum over the poles of the resolvent."""

from __future__ import annotations

import sympy as sp

from symdiff.errors import ModelError
from symdiff.tensor.nodes import Expr
from symdiff.theory.polynomial import Polynomial, PolynomialDiffusion

_DIGITS = 50


def evolve_polynomial(diffusion: PolynomialDiffusion, t: Expr) -> Expr:
    """Pₜg. It is exact unless a decay rate is the root of an irreducible polynomial of degree 3 or more."""
    z = sp.Dummy("z")
    images, minimal = _krylov(diffusion, z)
    # (z − 𝒜)⁻¹g = Σₖ 𝒜ᵏg·(the quotient of the minimal polynomial by z^(k+1)) / the minimal polynomial.
    quotients = [minimal.quo(sp.Poly(z ** (k + 1), z)) for k in range(len(images))]
    poles = [_Pole(factor, count, minimal, t) for factor, count in minimal.factor_list()[1]]
    terms = []
    for monomial in {monomial for image in images for monomial in image}:
        weights = [diffusion.ring.domain.to_sympy(image.get(monomial, diffusion.ring.domain.zero)) for image in images]
        numerator = sum((quotient * weight for quotient, weight in zip(quotients, weights, strict=True)), minimal * 0)
        coefficient = sp.Add(*[pole.residues(numerator) for pole in poles])
        if coefficient.has(sp.Float):
            coefficient = coefficient.evalf(15 if coefficient.is_number else 30)
        terms.append(coefficient * diffusion.monomial(monomial))
    return sp.Add(*terms)


def _krylov(diffusion: PolynomialDiffusion, z: Expr) -> tuple[list[Polynomial], sp.Poly]:
    """g, 𝒜g, 𝒜²g, ... while they are independent, and the monic polynomial in 𝒜 that annihilates g."""
    ring, domain = diffusion.ring, diffusion.ring.domain
    diffusion.closure(diffusion.g, diffusion.generator)  # refuses what is too large
    images: list[Polynomial] = []
    reduced: list[tuple[Polynomial, list]] = []
    image = diffusion.g
    while True:
        rest, combination = image, [*[domain.zero] * len(images), domain.one]
        for earlier, its_combination in reduced:
            share = rest.get(earlier.LM, domain.zero) / earlier.LC
            rest -= earlier * ring.ground_new(share)
            for power, weight in enumerate(its_combination):
                combination[power] -= share * weight
        if not rest:
            coefficients = [sp.cancel(sp.radsimp(domain.to_sympy(weight))) for weight in reversed(combination)]
            return images, sp.Poly(coefficients, z, extension=True).to_field()
        images.append(image)
        reduced.append((rest, combination))
        image = diffusion.generator(image)


class _Pole:
    """The roots of one irreducible factor of the denominator."""

    def __init__(self, factor: sp.Poly, count: int, denominator: sp.Poly, t: Expr) -> None:
        self.factor, self.count, self.t = factor.monic(), count, t
        self.power = self.factor**count
        self.inverse = denominator.quo(self.power).invert(self.power)
        if self.factor.degree() <= 2:
            self.roots = [sp.expand(root) for root in sp.roots(self.factor, multiple=True)]
        elif self.factor.free_symbols_in_domain:
            raise ModelError(
                f"the decay rates are the roots of a polynomial of degree {self.factor.degree()} in which parameters "
                "occur, so they have no useful closed form. Give the parameters values in params."
            )
        else:
            self.roots = self.factor.nroots(n=_DIGITS, maxsteps=500)

    def residues(self, numerator: sp.Poly) -> Expr:
        """The sum over the roots of the residues of exp(zt)·numerator/denominator."""
        z = self.factor.gen
        part = (numerator * self.inverse).rem(self.power).as_expr()
        total = sp.S.Zero
        for root in self.roots:
            others = sp.Mul(*[(z - other) ** self.count for other in self.roots if other != root])
            series = [
                (part / others).diff(z, order).xreplace({z: root}) / sp.factorial(order) for order in range(self.count)
            ]
            for power, weight in enumerate(reversed(series)):
                total += self._mode(weight, root) * self.t**power / sp.factorial(power)
        return total

    def _mode(self, weight: Expr, root: Expr) -> Expr:
        """weight·exp(root·t), or its real part if the root is plainly one of a complex pair."""
        tidy = (lambda value: value.evalf(_DIGITS)) if root.has(sp.Float) else sp.factor
        decay, frequency = root.as_real_imag() if root.has(sp.I) else (root, 0)
        if frequency == 0:
            return tidy(sp.re(weight) if root.has(sp.Float) else weight) * sp.exp(sp.factor(decay) * self.t)
        real, imaginary = map(tidy, sp.expand(weight).as_real_imag())
        return sp.exp(decay * self.t) * (real * sp.cos(frequency * self.t) - imaginary * sp.sin(frequency * self.t))
