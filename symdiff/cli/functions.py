"""The functions that a formula may call, and the arithmetic that keeps its numbers within the limits."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sympy as sp

from symdiff.cli.limits import MAX_DECADES, MAX_DIGITS, MAX_EXPONENT, OUT_OF_RANGE, FormulaError
from symdiff.tensor.functions import SUPPORTED, SYNONYMS
from symdiff.tensor.nodes import Expr

_LARGEST = sp.Integer(10) ** MAX_DECADES
_LONGEST = 10**MAX_DIGITS
_MOST_ARGUMENTS = 20
_HIGHEST_ORDER = 10
_BINARY = "atan2 beta binomial hypot kroneckerdelta mod polygamma"
# SymPy works these out term by term at whole and half numbers.
_COUNTING = {"gamma", "loggamma", "polygamma", "beta", "factorial", "binomial"}


class Function(NamedTuple):
    build: Callable[..., Expr]
    arguments: Sequence[int] = (1,)


def power(base: Expr, exponent: Expr) -> Expr:
    if base is sp.E:
        return _exp(exponent)
    _check_exponent(exponent.as_coeff_Add()[0] if exponent.free_symbols else exponent)
    return base**exponent


def _exp(exponent: Expr) -> Expr:
    for term in sp.Add.make_args(exponent):
        coefficient, rest = term.as_coeff_Mul()
        if isinstance(rest, sp.log):  # SymPy turns exp(n*log(a)) into a**n
            _check_exponent(coefficient)
    return sp.exp(exponent)


def _check_exponent(exponent: Expr) -> None:
    if abs(exponent.evalf()) > MAX_EXPONENT:
        raise FormulaError(f"the exponent {float(exponent):g} is too large. The limit is {MAX_EXPONENT}.")


def _table() -> dict[str, Function]:
    """By lower-case name: all that a model supports, and their names in other languages."""
    classes = {*SUPPORTED, *SYNONYMS} - {sp.Piecewise, sp.UnevaluatedExpr, sp.re, sp.im, sp.conjugate}
    table = {function.__name__.lower(): Function(function) for function in classes}
    table |= {name: Function(table[name].build, (2,)) for name in _BINARY.split()}
    table |= {
        "exp": Function(_exp),
        "exp2": Function(lambda x: power(sp.Integer(2), x)),
        "log": Function(sp.log, (1, 2)),
        "sqrt": Function(sp.sqrt),
        "cbrt": Function(lambda x: sp.sign(x) * sp.cbrt(abs(x))),
        "pow": Function(power, (2,)),
        "rational": Function(lambda top, bottom: top / bottom, (2,)),
        "max": Function(sp.Max, range(2, _MOST_ARGUMENTS + 1)),
        "min": Function(sp.Min, range(2, _MOST_ARGUMENTS + 1)),
        "sigmoid": Function(lambda x: 1 / (1 + _exp(-x))),
        "softplus": Function(lambda x: sp.log(1 + _exp(x))),
    }
    return table


_FUNCTIONS = _table()
_ALIASES = {
    "ln": "log",
    "fabs": "abs",
    "sgn": "sign",
    "ceil": "ceiling",
    "lgamma": "loggamma",
    "gammaln": "loggamma",
    "maximum": "max",
    "minimum": "min",
    "power": "pow",
    **{f"arc{name[1:]}": name for name in _FUNCTIONS if name.startswith("a") and name != "abs"},
}
# The rest, such as gamma, are names too.
ONLY_FUNCTIONS = {*_FUNCTIONS, *_ALIASES} - {"beta", "gamma", "power"}


def call(name: str, arguments: list[Expr]) -> Expr:
    key = "gamma" if name == "Γ" else _ALIASES.get(name.lower(), name.lower())
    if key not in _FUNCTIONS:
        close = difflib.get_close_matches(key, [*_FUNCTIONS, *_ALIASES], n=1, cutoff=0.7)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise FormulaError(f"{name} is not a known function. {hint}For a product, write {name}*(...).")
    build, counts = _FUNCTIONS[key]
    if len(arguments) not in counts:
        expected = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        product = f" For a product, write {name}*(...)." if key not in ONLY_FUNCTIONS else ""
        raise FormulaError(f"{name} takes {expected} argument{'s' * (counts[-1] > 1)}, not {len(arguments)}.{product}")
    if key in _COUNTING and any(argument.is_Rational and abs(argument) > MAX_EXPONENT for argument in arguments):
        raise FormulaError(f"a number inside {name} may be at most {MAX_EXPONENT} in size.")
    if key == "polygamma" and arguments[0] not in range(_HIGHEST_ORDER + 1):
        raise FormulaError(f"the order of polygamma must be a whole number from 0 to {_HIGHEST_ORDER}.")
    try:
        return build(*arguments)
    except FormulaError:
        raise
    except (ValueError, ZeroDivisionError):
        raise FormulaError(f"{name} is not defined at {', '.join(map(str, arguments))}.") from None


def checked(value: Expr) -> Expr:
    """`value`, if the numbers that SymPy worked out in making it are real and within the limits."""
    for number in value.atoms(sp.Rational):
        if max(abs(number.p), number.q) >= _LONGEST:
            raise FormulaError(f"it makes an exact number of more than {MAX_DIGITS} digits, which is the limit.")
    if value.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
        raise FormulaError("it divides by zero, or calls a function where that is infinite, as in log(0).")
    for factor in sp.Mul.make_args(value):
        if factor.is_Pow and factor.exp.is_Rational:
            _check_exponent(factor.exp)
    for term in sp.Add.make_args(value):
        _check_number(sp.Mul(*[factor for factor in sp.Mul.make_args(term) if factor.is_number]))
    return value


def _check_number(number: Expr) -> None:
    rounded = number if number.is_Rational else number.evalf()
    if not rounded.is_real:
        raise FormulaError(f"it makes the number {number}, which is not real.")
    if rounded != 0 and not 1 / _LARGEST <= abs(rounded) <= _LARGEST:
        raise FormulaError(f"a number in it {OUT_OF_RANGE}")
