"""The functions that models may use, and the stable ones that symdiff rewrites them into."""

from __future__ import annotations

import functools
from collections.abc import Callable

import sympy as sp
from sympy.codegen import cfunctions

from symdiff.tensor.nodes import Expr

SUPPORTED = frozenset(
    getattr(sp, name)
    for group in (
        "exp log sin cos tan cot sec csc asin acos atan acot asec acsc atan2",
        "sinh cosh tanh coth sech csch asinh acosh atanh acoth asech acsch",
        "erf erfc gamma loggamma polygamma Abs sign Heaviside Max Min floor ceiling Mod Piecewise",
    )
    for name in group.split()
)

SYNONYMS: dict[type, Callable[..., Expr]] = {
    sp.re: lambda x: x,
    sp.im: lambda x: sp.S.Zero,
    sp.conjugate: lambda x: x,
    sp.UnevaluatedExpr: lambda x: x,
    sp.KroneckerDelta: lambda i, j: sp.Piecewise((1, sp.Eq(i, j)), (0, True)),
    sp.sinc: lambda x: sp.Piecewise((1, sp.Eq(x, 0)), (sp.sin(x) / x, True)),
    sp.factorial: lambda n: sp.gamma(n + 1),
    sp.binomial: lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)),
    sp.beta: lambda a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b),
    sp.frac: lambda x: x - sp.floor(x),
    cfunctions.log1p: lambda x: sp.log(1 + x),
    cfunctions.expm1: lambda x: sp.exp(x) - 1,
    cfunctions.log2: lambda x: sp.log(x) / sp.log(2),
    cfunctions.log10: lambda x: sp.log(x) / sp.log(10),
    cfunctions.exp2: lambda x: 2**x,
    cfunctions.hypot: lambda x, y: sp.sqrt(x**2 + y**2),
}


class Unknown(sp.Function):
    """A smooth function that the user left undefined, or a derivative of it. Only operators accept one."""

    is_real = True
    function: Expr
    orders: tuple[int, ...]

    @staticmethod
    @functools.cache
    def named(function: Expr, orders: tuple[int, ...]) -> type[Unknown]:
        return type(f"{function}{orders}", (Unknown,), {"function": function, "orders": orders})

    def fdiff(self, argindex: int = 1) -> Expr:
        orders = tuple(order + (position == argindex) for position, order in enumerate(self.orders, start=1))
        return self.named(self.function, orders)(*self.args)

    def written(self, args: list[Expr]) -> Expr:
        """The same derivative in SymPy's notation, at other arguments."""
        slots = [sp.Dummy("xi") for _ in args]
        derivative = self.function(*slots).diff(*zip(slots, self.orders, strict=True))
        return derivative.subs(list(zip(slots, args, strict=True)))


class Stable(sp.Function):
    """A function that exists only in compiled models."""

    is_real = True


class Softplus(Stable):
    """log(1 + exp(z))"""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[0])


class Sigmoid(Stable):
    """1/(1 + exp(-z))"""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * Sigmoid(-self.args[0])


class Tanh(Stable):
    """tanh, with a derivative that keeps its digits in the tails."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.cosh(self.args[0]) ** -2


class LogCosh(Stable):
    """log(cosh(z))"""

    is_nonnegative = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return Tanh(self.args[0])


class Erfc(Stable):
    """erfc, which SymPy would turn into 2 - erfc(z) for a negated argument."""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return -2 / sp.sqrt(sp.pi) * sp.exp(-(self.args[0] ** 2))


class LogErfc(Stable):
    """log(erfc(z))"""

    def fdiff(self, argindex: int = 1) -> Expr:
        return -2 / (sp.sqrt(sp.pi) * Erfcx(self.args[0]))


class Erfcx(Stable):
    """exp(z**2) * erfc(z)"""

    is_positive = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return 2 * self.args[0] * self - 2 / sp.sqrt(sp.pi)


class Cone(Stable):
    """u**p for u >= 0, taken as 0 at u = 0 whatever p is: a norm then has the subgradient 0 at its tip."""

    is_nonnegative = True

    def fdiff(self, argindex: int = 1) -> Expr:
        base, exponent = self.args
        return exponent * Cone(base, exponent - 1)


class Greatest(Stable):
    """A maximum that SymPy does not try to simplify."""


class Shift(Stable):
    """A value that cancels out of the expression around it, and so has no derivative."""


class Gated(Stable):
    """weight * value, but 0 where the weight is 0 even if the value is undefined there."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return self.args[2 - argindex]


class Clamp(Stable):
    """An index moved into 0 <= index < length, for reads in a branch that is not taken."""

    is_integer = True
