"""Radial moments in closed form: Gamma and Beta integrals, with the exact conditions under which they converge."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import sympy as sp
from sympy.polys.domains import EXRAW

from symdiff.tensor.nodes import Expr
from symdiff.theory.moments import Moment, is_positive, sign_at_infinity
from symdiff.theory.radial import S

_LARGEST_ARGUMENT = 200
"""Beyond this SymPy would write Γ and ψ as enormous exact numbers."""


def sphere_terms(g: Expr, coordinates: Sequence[Expr], dim: Expr) -> list[tuple[Expr, Expr]]:
    """For each monomial of g, its size as a function of S, and the share of that which is its mean on the sphere."""
    terms = sp.Poly(g, *coordinates, domain=EXRAW).terms() if coordinates else [((), g)]
    found = []
    for powers, coefficient in terms:
        half = sp.Rational(sum(powers), 2)
        is_odd = any(power % 2 for power in powers)
        share = 0 if is_odd else sp.Mul(*[sp.rf(sp.S.Half, n // 2) for n in powers]) / _rising(dim / 2, half)
        found.append((coefficient * S**half, sp.S(share)))
    return found


def _rising(start: Expr, count: Expr) -> Expr:
    """Γ(start + count)/Γ(start)."""
    count = sp.cancel(count)
    if count.is_Integer and abs(count) <= _LARGEST_ARGUMENT:
        return sp.Mul(*[start + k for k in range(count)]) / sp.Mul(*[start + k for k in range(count, 0)])
    return _special(sp.gamma, start + count) / _special(sp.gamma, start)


def _special(function: type, *arguments: Expr) -> Expr:
    is_large = arguments[-1].is_number and bool(abs(arguments[-1]) > _LARGEST_ARGUMENT)
    return function(*arguments, evaluate=not is_large)


class _NoClosedFormError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class _Kernel:
    """exp(constant)·s^(power − 1)·exp(−rate·s^shape), or with (1 + rate·s^shape)^(−decay) as the last factor."""

    constant: Expr
    power: Expr
    shape: Expr
    rate: Expr
    decay: Expr | None

    @classmethod
    def read(cls, logarithm: Expr) -> _Kernel:
        constant, power = sp.S.Zero, sp.S.One
        tails: dict[Expr, Expr] = {}
        for term in sp.Add.make_args(_spread(logarithm)):
            weight, varying = term.as_independent(S, as_Add=False)
            if varying == 1 or weight == 0:
                constant += weight
            elif varying == sp.log(S):
                power += weight
            else:
                tails[varying] = tails.get(varying, 0) + weight
        if len(tails) != 1:
            raise _NoClosedFormError
        ((tail, weight),) = tails.items()
        if isinstance(tail, sp.log):
            rate, shape = _as_power(tail.args[0] - 1)
            return cls(constant, power, shape, rate, -weight)
        return cls(constant, power, _as_power(tail)[1], -weight, None)

    @property
    def order(self) -> Expr:
        return self.power / self.shape

    def converges(self) -> Expr:
        far_out = sp.true if self.decay is None else is_positive(self.decay - self.order)
        return is_positive(self.order) & is_positive(self.rate) & far_out

    def over(self, other: _Kernel) -> Expr:
        """The ratio of the two integrals."""
        if self.shape != other.shape or (self.decay is None) != (other.decay is None):
            raise _NoClosedFormError
        step = self.order - other.order
        ratio = sp.exp(sp.expand(self.constant - other.constant)) * _rising(other.order, step) * self.rate**-step
        ratio *= sp.cancel(other.rate / self.rate) ** other.order
        if self.decay is None:
            return ratio
        faster = self.decay - other.decay
        return ratio * _rising(other.decay - other.order, faster - step) / _rising(other.decay, faster)

    def mean_of(self, logarithm: Expr) -> Expr:
        """The mean of log s or of log(1 + rate·s^shape): a derivative of the logarithm of the integral."""
        far = 0 if self.decay is None else _special(sp.polygamma, 0, self.decay - self.order)
        if logarithm == sp.log(S):
            return (_special(sp.polygamma, 0, self.order) - far - sp.log(self.rate)) / self.shape
        if self.decay is None or _as_power(logarithm.args[0] - 1) != (self.rate, self.shape):
            raise _NoClosedFormError
        return _special(sp.polygamma, 0, self.decay) - far


def _as_power(expr: Expr) -> tuple[Expr, Expr]:
    weight, varying = sp.factor_terms(expr).as_independent(S, as_Add=False)
    base, exponent = varying.as_base_exp()
    if base != S or exponent.has(S):
        raise _NoClosedFormError
    return weight, exponent


def _spread(expr: Expr) -> Expr:
    """Products multiplied out, and each logarithm of a sum scaled to log(1 + ...)."""

    def scaled(argument: Expr) -> Expr:
        constant, rest = sp.expand(argument).as_independent(S, as_Add=True)
        if rest == 0 or not constant.is_positive:
            return sp.expand_log(sp.log(argument))
        return sp.log(constant) + sp.log(1 + sp.factor_terms(rest / constant))

    spread = sp.expand_power_base(expr).replace(sp.log, scaled)
    masks = {node: sp.Dummy() for node in spread.atoms(sp.Function, sp.Pow) if _is_kept_whole(node)}
    return sp.expand(spread.xreplace(masks)).xreplace({mask: node for node, mask in masks.items()})


def _is_kept_whole(node: Expr) -> bool:
    return not (node.is_Pow and node.exp.is_Integer and node.exp > 0)


def _term_mean(term: Expr, log_density: Expr, density: _Kernel) -> tuple[Expr, Expr]:
    """The mean of one product, and the condition under which it is finite."""
    weight, varying = term.as_independent(S, as_Add=False)
    logarithms = []
    for factor in sp.Mul.make_args(varying):
        base, exponent = factor.as_base_exp()
        if isinstance(factor, sp.log):
            logarithms.append(factor)
        elif factor != 1 and (isinstance(factor, sp.exp) or (base.is_positive and not base.is_Function)):
            log_density += exponent * sp.log(base)
        elif factor != 1:
            raise _NoClosedFormError
    if len(logarithms) > 1:
        raise _NoClosedFormError
    kernel = _Kernel.read(log_density)
    if (finite := kernel.converges()) == sp.false:
        return sp.nan, finite
    return weight * kernel.over(density) * sp.Mul(*map(kernel.mean_of, logarithms)), finite


def radial_moment(g: Expr, coordinates: Sequence[Expr], dim: Expr, log_density: Expr) -> Moment | None:
    """p(g) for a radial p, and a g that is polynomial in the coordinates. None if no closed form is known."""
    log_density += (dim / 2 - 1) * sp.log(S)
    try:
        density = _Kernel.read(log_density)
        if not density.shape.is_positive or (density.decay is not None and density.rate.is_negative):
            return None
        if (has_law := density.converges()) == sp.false:
            return Moment(sp.nan, sp.false, sp.false)
        means = [
            (share, term, *_term_mean(term, log_density, density))
            for size, share in sphere_terms(g, coordinates, dim)
            for term in sp.Add.make_args(_spread(size))
        ]
    except _NoClosedFormError:
        return None
    value = sp.Add(*[share * mean for share, _, mean, _ in means])
    finite = strongest(sp.And(has_law, *[finite for *_, finite in means]))
    if finite == sp.true:
        return Moment(sp.factor(value), finite, has_law)
    doubtful = [share * term for share, term, _, condition in means if condition not in (sp.true, has_law)]
    return Moment(sp.factor(value), finite, has_law, sp.oo * _sign_of_divergence(g, coordinates, doubtful))


def _sign_of_divergence(g: Expr, coordinates: Sequence[Expr], doubtful: list[Expr]) -> Expr:
    radius = sp.Dummy(real=True)
    variables = (*coordinates, radius)
    if g.is_polynomial(*coordinates, S):
        polynomial = sp.Poly(g.xreplace({S: radius**2}), *variables)
        leading = {powers: value for powers, value in polynomial.terms() if sum(powers) == polynomial.total_degree()}
        return sign_at_infinity(sp.Poly(leading, *variables).as_expr(), variables)
    if all(term.is_positive for term in doubtful):
        return sp.S.One
    return -sp.S.One if all(term.is_negative for term in doubtful) else sp.nan


def strongest(condition: Expr) -> Expr:
    """A conjunction of inequalities, without those that plainly follow from another."""
    margins = {part: part.gts - part.lts for part in sp.And.make_args(condition) if part.is_Relational}
    implied = {
        part
        for part, margin in margins.items()
        if any(
            sp.expand(scale * margin - other).is_positive for other in margins.values() for scale in (1, 2, sp.S.Half)
        )
    }
    return sp.And(*[part for part in sp.And.make_args(condition) if part not in implied])
