"""Rewrite expressions into equal ones whose values and derivatives survive far into the tails."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp

from symdiff.tensor.functions import Cone, Erfc, Greatest, LogCosh, LogErfc, Shift, Sigmoid, Softplus, Tanh
from symdiff.tensor.nodes import Array, Expr, Peak, Product, Total, leaves, rewrite, split_factors


def logarithm(expr: Expr, log: Callable[[Expr], Expr] = sp.log) -> Expr:
    """The logarithm of a positive expression, spread over its factors so that the expression is never formed."""
    if isinstance(expr, sp.exp):
        return expr.exp
    if isinstance(expr, Product):
        loop, factor = expr.opened()
        return Total.over(loop, logarithm(factor, log))
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*[(logarithm(value, log), condition) for value, condition in expr.args])
    if expr.is_Pow and expr.exp.is_even and isinstance(expr.base, Product):
        return logarithm(_factorwise(expr.base, lambda factor: factor**expr.exp), log)
    if isinstance(expr, sp.Abs) and isinstance(expr.args[0], Product):
        return logarithm(_factorwise(expr.args[0], sp.Abs), log)
    if expr.is_Pow and _has_positive_base(expr):
        return expr.exp * logarithm(expr.base, log)
    if expr.is_Mul:
        # Factors of unknown sign stay together: only their product need be positive.
        rest, separable = split_factors(expr, _is_positive_where_defined)
        if separable != 1:
            return sp.Add(logarithm(rest, log), *[logarithm(factor, log) for factor in sp.Mul.make_args(separable)])
    return log(expr)


def _factorwise(product: Expr, function: Callable[[Expr], Expr]) -> Expr:
    """Move a multiplicative function inside a product, whose factors may have either sign."""
    if not isinstance(product, Product):
        return function(product)
    loop, factor = product.opened()
    return Product.over(loop, _factorwise(factor, function))


def spread_logarithms(expr: Expr) -> Expr:
    """Write the logarithm of a product of nonnegative factors as a sum, whose derivative is far shorter."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, sp.log) and node.has(Product) and node.args[0].is_nonnegative:
            return logarithm(node.args[0])
        return node

    return rewrite(expr, rule) if expr.has(Product) else expr


def _has_positive_base(power: Expr) -> bool:
    return not power.exp.is_integer or power.exp.is_odd or _is_positive_where_defined(power.base)


def _is_positive_where_defined(factor: Expr) -> bool:
    if factor.is_Pow:
        return not factor.exp.is_integer or factor.exp.is_even or _is_positive_where_defined(factor.base)
    return isinstance(factor, sp.exp | sp.cosh | sp.erfc | sp.gamma | sp.Abs | Product) or bool(factor.is_positive)


def round_tips(expr: Expr, state: Array) -> Expr:
    """Give norms, such as sqrt(x**2 + y**2), the gradient 0 at their tips."""

    def rule(node: Expr) -> Expr:
        is_root = node.is_Pow and node.exp.is_Rational and sp.S.Half <= node.exp < 1
        if is_root and state in leaves(node) and node.base.is_nonnegative and not node.base.is_positive:
            return Cone(*node.args)
        return node

    return rewrite(expr, rule)


def stabilise(expr: Expr, state: Array) -> Expr:
    """Recognise softplus, the logistic function, log-sum-exp, softmax, log-cosh, log-erfc and log-gamma."""
    return rewrite(expr, _Stabiliser(state).rule)


class _Stabiliser:
    def __init__(self, state: Array) -> None:
        self.state = state

    def varies(self, expr: Expr) -> bool:
        return self.state in leaves(expr)

    def rule(self, node: Expr) -> Expr:
        if isinstance(node, sp.log):
            return logarithm(node.args[0], self.log) if leaves(node) else node
        if not self.varies(node):
            return node
        if isinstance(node, sp.tanh):
            return Tanh(*node.args)
        if isinstance(node, sp.erfc):
            return Erfc(*node.args)
        if node.is_Add:
            return _complement(node)
        if node.is_Pow and node.base.is_positive and not self.varies(node.base):
            return sp.exp(node.exp * sp.log(node.base))
        if node.is_Pow and node.exp.is_negative:
            return self.reciprocal(node)
        if node.is_Mul:
            return self.merge_exponentials(node)
        if isinstance(node, Product):
            loop, factor = node.opened()
            rest, exponent = self.split_exponential(factor)
            return Product.over(loop, rest) * sp.exp(Total.over(loop, exponent))
        return node

    def log(self, expr: Expr) -> Expr:
        direct = {sp.cosh: LogCosh, Erfc: LogErfc, sp.gamma: sp.loggamma, Sigmoid: lambda z: -Softplus(-z)}
        if type(expr) in direct:
            return direct[type(expr)](*expr.args)
        if isinstance(expr, sp.sinh):
            return LogCosh(*expr.args) + sp.log(Tanh(*expr.args))
        if logistic := self.as_logistic(expr):
            constant, logit = logistic
            return sp.log(constant) + Softplus(logit)
        if shifted := self.as_shifted(expr):
            shift, scaled = shifted
            return shift + sp.log(scaled)
        return sp.log(expr)

    def reciprocal(self, power: Expr) -> Expr:
        if logistic := self.as_logistic(power.base):
            constant, logit = logistic
            return constant**power.exp * Sigmoid(-logit) ** -power.exp
        if shifted := self.as_shifted(power.base):
            shift, scaled = shifted
            return sp.exp(power.exp * shift) * scaled**power.exp
        return power

    def split_exponential(self, term: Expr) -> tuple[Expr, Expr]:
        """Write a term as rest * exp(exponent)."""
        rest, exponentials = split_factors(term, lambda factor: isinstance(factor, sp.exp) and self.varies(factor))
        return rest, sp.Add(*[factor.exp for factor in sp.Mul.make_args(exponentials) if factor != 1])

    def merge_exponentials(self, product: Expr) -> Expr:
        rest, exponent = self.split_exponential(product)
        if exponent == 0:
            return product
        for factor in sp.Mul.make_args(rest):
            base, power = factor.as_base_exp()
            if isinstance(base, Sigmoid) and power.is_positive and not self.varies(exponent + base.args[0]):
                return rest / base * Sigmoid(-base.args[0]) * sp.exp(exponent + base.args[0])
        return rest * sp.exp(exponent)

    def as_logistic(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """Match constant * (1 + exp(logit))."""
        constant = sp.Add(*[term for term in sp.Add.make_args(expr) if not self.varies(term)])
        weight, exponent = self.split_exponential(expr - constant)
        if exponent != 0 and constant.is_positive and weight.is_positive and not self.varies(weight):
            return constant, exponent + sp.log(weight / constant)
        return None

    def as_shifted(self, expr: Expr) -> tuple[Expr, Expr] | None:
        """Write a sum of exponentials as exp(shift) * scaled, the shift being the greatest exponent."""
        if not isinstance(expr, sp.Add | Total):
            return None
        top = self.greatest_exponent(expr)
        return None if top == 0 else (Shift(top), self.scaled(expr, -Shift(top)))

    def split_sum(self, term: Expr) -> tuple[Expr, Expr, Expr]:
        """Write a term as rest * exp(exponent) * (a sum that holds exponentials, or 1)."""
        rest, exponent = self.split_exponential(term)
        for factor in sp.Mul.make_args(rest):
            if isinstance(factor, sp.Add | Total) and self.greatest_exponent(factor) != 0:
                return rest / factor, exponent, factor
        return rest, exponent, sp.S.One

    def greatest_exponent(self, expr: Expr) -> Expr:
        if expr.is_Add:
            tops = list(dict.fromkeys(map(self.greatest_exponent, expr.args)))
            return Greatest(*tops) if len(tops) > 1 else tops[0]
        if isinstance(expr, Total):
            loop, term = expr.opened()
            top = self.greatest_exponent(term)
            return Peak.over(loop, top) if loop.index in leaves(top) else top
        _, exponent, inner = self.split_sum(expr)
        return exponent if inner == 1 else exponent + self.greatest_exponent(inner)

    def scaled(self, expr: Expr, offset: Expr) -> Expr:
        """expr * exp(offset), with the offset moved into every exponent."""
        if expr.is_Add:
            return sp.Add(*[self.scaled(term, offset) for term in expr.args])
        if isinstance(expr, Total):
            loop, term = expr.opened()
            return Total.over(loop, self.scaled(term, offset))
        rest, exponent, inner = self.split_sum(expr)
        return rest * (sp.exp(exponent + offset) if inner == 1 else self.scaled(inner, exponent + offset))


_COMPLEMENTS: dict[tuple[type, Expr], Callable[[Expr], Expr]] = {
    (Sigmoid, -1): lambda z: Sigmoid(-z),
    (sp.erf, 1): lambda z: Erfc(-z),
    (sp.erf, -1): Erfc,
    (Erfc, -sp.S.Half): lambda z: Erfc(-z) / 2,
    (Tanh, 1): lambda z: 2 * Sigmoid(2 * z),
    (Tanh, -1): lambda z: 2 * Sigmoid(-2 * z),
}


def _complement(total: Expr) -> Expr:
    """Rewrite c * (1 ± g) where that subtraction would lose every digit in a tail."""
    constant, rest = total.as_coeff_Add()
    weight, function = rest.as_coeff_Mul()
    if constant != 0 and (rule := _COMPLEMENTS.get((type(function), weight / constant))):
        return constant * rule(function.args[0])
    return total
