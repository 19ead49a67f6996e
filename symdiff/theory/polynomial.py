"""Polynomial diffusions: b is affine and a quadratic, so the generator never raises a degree."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sympy as sp
from sympy.polys.matrices import DomainMatrix
from sympy.polys.rings import sring

from symdiff.errors import ModelError
from symdiff.tensor.nodes import Expr

Polynomial = Any  # an element of a SymPy ring
Monomial = tuple[int, ...]

MAX_MONOMIALS = 3000


def as_polynomial(expr: Expr, variables: Sequence[Expr]) -> Expr | None:
    if expr.is_rational_function(*variables) and not expr.is_polynomial(*variables):
        expr = sp.cancel(expr)
    return expr if expr.is_polynomial(*variables) else None


class PolynomialDiffusion(abc.ABC):
    """A generator on a ring of polynomials that holds the observable `g`."""

    def __init__(self, variables: Sequence[Expr], g: Expr, coefficients: Sequence[Expr]) -> None:
        self.variables = tuple(variables)
        self.ring, (self.g, *self._coefficients) = sring([g, *coefficients], *variables, field=True)

    @abc.abstractmethod
    def generator(self, u: Polynomial) -> Polynomial:
        """𝒜u."""

    @abc.abstractmethod
    def squared_noise(self, u: Polynomial) -> Polynomial:
        """∇uᵀa∇u."""

    @abc.abstractmethod
    def euler_term(self, u: Polynomial) -> Polynomial:
        """𝒜₂u, the coefficient of η² in the mean of u after one Euler step."""

    def closure(self, start: Polynomial, operator: Callable[[Polynomial], Polynomial]) -> dict[Monomial, Polynomial]:
        """The images of all the monomials that repeated use of an operator reaches."""
        images: dict[Monomial, Polynomial] = {}
        waiting = set(start)
        while waiting:
            monomial = waiting.pop()
            images[monomial] = operator(self.ring({monomial: self.ring.domain.one}))
            waiting |= images[monomial].keys() - images.keys()
            if len(images) > MAX_MONOMIALS:
                raise ModelError(
                    f"the moment equations need more than {MAX_MONOMIALS} monomials, which is the limit. Lower the "
                    "degree or the dimension, or simulate with sd.compile(model, observe=...)."
                )
        return images

    def matrix(self, columns: Iterable[Polynomial], basis: Sequence[Monomial]) -> DomainMatrix:
        """The coefficients of polynomials, one a column. Monomials outside the basis are dropped."""
        columns, row_of = list(columns), {monomial: row for row, monomial in enumerate(basis)}
        rows: dict[int, dict[int, Any]] = {}
        for column, polynomial in enumerate(columns):
            for monomial in polynomial.keys() & row_of.keys():
                rows.setdefault(row_of[monomial], {})[column] = polynomial[monomial]
        return DomainMatrix(rows, (len(basis), len(columns)), self.ring.domain)

    def solve_poisson(self, h: Polynomial) -> tuple[Polynomial, Expr] | None:
        """The u with u(0) = 0 and the constant c of 𝒜u = h − c, if they are unique. c is p(h) if that exists."""
        images = self.closure(h, self.generator)
        basis = sorted((monomial for monomial in images if any(monomial)), key=sum, reverse=True)
        u = self.ring.zero
        if basis:
            reduced, pivots = self.matrix([*map(images.get, basis), h], basis).rref(method="GJ")
            if pivots != tuple(range(len(basis))):
                return None
            u = self.ring(dict(zip(basis, reduced[:, -1].to_list_flat(), strict=True)))
        return u, sp.factor((h - self.generator(u)).as_expr())

    def tidy(self, u: Polynomial) -> Expr:
        """A polynomial as an expression, with each coefficient factored."""
        terms = [sp.factor(self.ring.domain.to_sympy(value)) * self.monomial(key) for key, value in u.items()]
        return sp.Add(*terms)

    def monomial(self, powers: Monomial) -> Expr:
        return sp.Mul(*[variable**power for variable, power in zip(self.variables, powers, strict=True)])


class InCoordinates(PolynomialDiffusion):
    def __init__(self, x: Sequence[Expr], g: Expr, drift: Sequence[Expr], covariance: dict[Monomial, Expr]) -> None:
        super().__init__(x, g, [*drift, *covariance.values()])
        self.drift = self._coefficients[: len(x)]
        self.covariance = dict(zip(covariance, self._coefficients[len(x) :], strict=True))
        self.terms: dict[Monomial, Polynomial] = {(i,): entry for i, entry in enumerate(self.drift)}
        self.terms |= {axes: entry / 2 for axes, entry in self.covariance.items()}

    @classmethod
    def recognise(cls, x: Sequence[Expr], g: Expr, drift: sp.Matrix, covariance: sp.Matrix) -> InCoordinates | None:
        entries = covariance.todok()
        polynomials = []
        for expr in g, *drift, *entries.values():
            polynomials.append(as_polynomial(expr, x))
            if polynomials[-1] is None:
                return None
        noise = dict(zip(entries, polynomials[1 + len(x) :], strict=True))
        diffusion = cls(x, polynomials[0], polynomials[1 : 1 + len(x)], noise)
        return diffusion if all(degree(entry) <= len(axes) for axes, entry in diffusion.terms.items()) else None

    def derivative(self, u: Polynomial, axes: Iterable[int]) -> Polynomial:
        return functools.reduce(lambda v, axis: v.diff(self.ring.gens[axis]) if v else v, axes, u)

    def apply(self, terms: dict[Monomial, Polynomial], u: Polynomial) -> Polynomial:
        """A differential operator, given by the coefficient of each derivative."""
        present = {axis for axis, power in enumerate(u.degrees()) if power > 0}
        acting = [entry * self.derivative(u, axes) for axes, entry in terms.items() if present.issuperset(axes)]
        return sum(acting, self.ring.zero)

    def generator(self, u: Polynomial) -> Polynomial:
        return self.apply(self.terms, u)

    def squared_noise(self, u: Polynomial) -> Polynomial:
        gradient = [u.diff(variable) for variable in self.ring.gens]
        return sum((entry * gradient[i] * gradient[j] for (i, j), entry in self.covariance.items()), self.ring.zero)

    def euler_term(self, u: Polynomial) -> Polynomial:
        # Half the generator applied twice, with its coefficients frozen.
        twice = (entry * self.generator(self.derivative(u, axes)) for axes, entry in self.terms.items())
        return sum(twice, self.ring.zero) / 2


class Isotropic(PolynomialDiffusion):
    """b = pull·x and a = variance(s)·I, on polynomials in a few coordinates and s = ‖x‖². d may be a symbol."""

    def __init__(self, coordinates: Sequence[Expr], s: Expr, g: Expr, dim: Expr, pull: Expr, variance: Expr) -> None:
        super().__init__([*coordinates, s], g, [dim, pull, variance])
        self.dim, self.pull, self.variance = self._coefficients
        *self._y, self._s = self.ring.gens

    def _dilation(self, u: Polynomial) -> Polynomial:
        """x·∇u."""
        return sum((y * u.diff(y) for y in self._y), 2 * self._s * u.diff(self._s))

    def _laplacian(self, u: Polynomial) -> Polynomial:
        by_s = u.diff(self._s)
        radial = 4 * self._s * by_s.diff(self._s) + 2 * self.dim * by_s
        return sum((u.diff(y).diff(y) + 4 * y * by_s.diff(y) for y in self._y), radial)

    def generator(self, u: Polynomial) -> Polynomial:
        return self.pull * self._dilation(u) + self.variance * self._laplacian(u) / 2

    def squared_noise(self, u: Polynomial) -> Polynomial:
        return self.generator(u * u) - 2 * u * self.generator(u)

    def euler_term(self, u: Polynomial) -> Polynomial:
        dilated, laplacian = self._dilation(u), self._laplacian(u)
        along_drift = self.pull**2 * (self._dilation(dilated) - dilated) / 2
        mixed = self.pull * self.variance * self._dilation(laplacian) / 2
        return along_drift + mixed + self.variance**2 * self._laplacian(laplacian) / 8


def degree(u: Polynomial, axes: Iterable[int] | None = None) -> int:
    """The total degree, in all variables or in some."""
    chosen = list(range(u.ring.ngens) if axes is None else axes)
    return max((sum(monomial[axis] for axis in chosen) for monomial in u), default=0)


def homogeneous_part(u: Polynomial, order: int) -> Polynomial:
    return u.ring({monomial: value for monomial, value in u.items() if sum(monomial) == order})
