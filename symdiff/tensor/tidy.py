"""Tidy expressions for reading, at a cost that is bounded by their size."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import sympy as sp

from symdiff.tensor.nodes import Element, Expr, Reduction, Total, leaves, rebuild, rewrite, split_factors, walk

_MAX_NODES = 600
_MAX_TERMS = 300
_MAX_CANCEL_TERMS = 120
_MAX_CANCEL_DEGREE = 16
_MAX_CANCEL_ATOMS = 14


def _term_count(expr: Expr) -> int:
    """An upper bound on the number of terms after multiplying out, and over a common denominator."""

    @functools.cache
    def count(node: Expr) -> int:
        counts = list(map(count, node.args))
        if node.is_Add:
            terms = sum(counts)
        elif node.is_Mul:
            terms = math.prod(counts)
        elif node.is_Pow and node.exp.is_Rational:
            terms = math.comb(counts[0] + min(abs(int(node.exp)), _MAX_TERMS) - 1, counts[0] - 1) or counts[0]
        else:
            terms = 1 if max(counts, default=0) <= _MAX_TERMS else _MAX_TERMS + 1
        return min(terms, _MAX_TERMS + 1)

    return count(expr)


def expands_cheaply(expr: Expr) -> bool:
    return _term_count(expr) <= _MAX_TERMS


def cancelling_product(factor: Expr, expr: Expr) -> Expr:
    """factor * expr, multiplied into those terms of expr that have the factor's base in a denominator."""
    bases = {_primitive(power.as_base_exp()[0])[1] for power in sp.Mul.make_args(factor) if not power.is_number}

    def cancels(term: Expr) -> bool:
        powers = [power for power in sp.Mul.make_args(term) if power.is_Pow and power.exp.is_negative]
        return any(_primitive(power.base)[1] in bases for power in powers)

    merged, others = [], []
    for term in _distributed(expr, cancels):
        if cancels(term):
            merged.append(_merge_bases([*sp.Mul.make_args(factor), *sp.Mul.make_args(term)]))
        else:
            others.append(term)
    return sp.Add(*merged, factor * sp.Add(*others)) if merged else factor * expr


def _distributed(expr: Expr, wanted: Callable[[Expr], bool]) -> list[Expr]:
    """The terms of a sum, with brackets opened where that exposes a wanted term."""
    terms = []
    for term in sp.Add.make_args(expr):
        rest, bracket = split_factors(term, lambda factor: factor.is_Add and any(map(wanted, factor.args)))
        terms += [rest * inner for inner in bracket.args] if bracket.is_Add else [term]
    return terms


@functools.lru_cache(1024)
def _primitive(base: Expr) -> tuple[Expr, Expr]:
    return base.primitive() if base.is_Add else (sp.S.One, base)


def _merge_bases(factors: list[Expr]) -> Expr:
    """A product in which sums that differ by a rational factor are one base."""
    first_seen: dict[Expr, tuple[Expr, Expr]] = {}
    merged = []
    for factor in factors:
        base, exponent = factor.as_base_exp()
        content, primitive = _primitive(base)
        first_content, first_base = first_seen.setdefault(primitive, (content, base))
        merged += [(content / first_content) ** exponent, first_base**exponent]
    return sp.Mul(*merged)


def tidy(expr: Expr, state: Expr) -> Expr:
    """The shortest of a few equal forms, with like terms collected. A long expression is left as it is."""
    if len(list(itertools.islice(walk(expr), _MAX_NODES + 1))) > _MAX_NODES:
        return expr
    expr = rewrite(expr, lambda node: _neater(node, state))
    forms = [expr]
    if expands_cheaply(expr):
        expanded = _multiplied_out(expr)
        forms += [expanded, _cancelled(expanded)]
    collected = [_collected(form, state) for form in dict.fromkeys(forms)]
    return min([*[sp.Add(*map(_neater_product, sp.Add.make_args(form))) for form in collected], expr], key=_length)


def _neater(node: Expr, state: Expr) -> Expr:
    if isinstance(node, sp.Piecewise) and not any(value.has(sp.Piecewise) for value, _ in node.args):
        return sp.Piecewise(*[(tidy(value, state), condition) for value, condition in node.args])
    if isinstance(node, Total) and node.args[0].is_Add:
        loop, body = node.opened()
        varying, constant = sp.sift(body.args, lambda term: loop.index in leaves(term), binary=True)
        content, rest = _content(sp.Add(*varying))
        return content * Total.over(loop, rest) + Total.over(loop, sp.Add(*constant))
    if node.is_Pow and isinstance(node.base, sp.Heaviside) and node.exp.is_positive:
        return node.base
    if node.is_Pow and node.exp.is_Integer and _is_reversed_difference(node.base):
        return (-1) ** node.exp * (-node.base) ** node.exp
    return _neater_product(node)


def _is_reversed_difference(expr: Expr) -> bool:
    """True for one of x[i] - x[j] and x[j] - x[i], so that sums over pairs can meet."""
    is_pair = expr.is_Add and all(isinstance(term.as_coeff_Mul()[1], Element) for term in expr.args)
    return is_pair and expr.could_extract_minus_sign()


def _content(total: Expr) -> tuple[Expr, Expr]:
    """Take a number out of a sum, if that shortens it or clears it of minus signs."""
    content, rest = total.primitive()
    if content.q != 1 and _length(rest) >= _length(total):
        content, rest = sp.S.One, total
    return (-content, -rest) if all(term.as_coeff_Mul()[0] < 0 for term in sp.Add.make_args(rest)) else (content, rest)


def _positive_parts(powers: dict[Expr, Expr]) -> list[Expr]:
    return [base for base, exponent in powers.items() if isinstance(base, sp.Max) and exponent.is_positive]


def _neater_product(node: Expr) -> Expr:
    """Join the powers of one base, undo what the chain rule leaves of |u| and tanh, and gather the numbers."""
    if not node.is_Mul:
        return node
    number, rest = node.as_coeff_Mul()
    if isinstance(rest, sp.Piecewise):
        return sp.Piecewise(*[(number * value, condition) for value, condition in rest.args])
    powers: dict[Expr, Expr] = defaultdict(lambda: sp.S.Zero)
    for factor in sp.Mul.make_args(rest):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        powers[base] += exponent
    before = dict(powers)
    for base in [base for base, exponent in powers.items() if exponent == 1]:
        if isinstance(base, sp.sinh) and powers.get(sp.cosh(*base.args)) == -1:
            powers[base], powers[sp.cosh(*base.args)] = sp.S.Zero, sp.S.Zero
            powers[sp.tanh(*base.args)] += 1
        elif isinstance(base, sp.sign):
            (inner,) = base.args
            if powers.get(sp.Abs(inner)) == -1 or (powers.get(inner, sp.S.Zero) - 1).is_nonnegative:
                powers[base] -= 1
                powers[inner] -= 1
                powers[sp.Abs(inner)] += 1
        elif isinstance(base, sp.Heaviside):
            if any(other.args in ((0, base.args[0]), (base.args[0], 0)) for other in _positive_parts(powers)):
                powers[base] -= 1
        elif base.is_Add and len(powers) > 1 and powers[base] == 1 and (parts := _content(base))[0] != 1:
            number *= parts[0]
            powers[base] -= 1
            powers[parts[1]] += 1
    if powers == before and len(powers) == len(sp.Mul.make_args(rest)):
        return node
    return sp.Mul(number, *[base**exponent for base, exponent in powers.items()])


@functools.lru_cache(1 << 14)
def _length(expr: Expr) -> int:
    if isinstance(expr, Element) or not expr.args:
        return 1
    is_negation = expr.is_Mul and expr.args[0] == -1
    return sum(map(_length, expr.args)) + (-1 if is_negation else not (expr.is_Add or expr.is_Mul))


def _multiplied_out(expr: Expr) -> Expr:
    """Expand products and whole powers, also under sums, but neither denominators nor the arguments of functions."""
    if expr.is_Add:
        return sp.Add(*map(_multiplied_out, expr.args))
    if isinstance(expr, Total):
        loop, body = expr.opened()
        return sp.Add(*[Total.over(loop, term) for term in sp.Add.make_args(_multiplied_out(body))])
    if expr.is_Pow and expr.exp.is_Add:
        # s**(c - 1) becomes s**c / s, whose second factor can cancel.
        return sp.Mul(*[expr.base**part for part in expr.exp.args])
    if expr.is_Mul:
        factors = list(map(_multiplied_out, expr.args))
    elif expr.is_Pow and expr.exp.is_Integer and expr.exp > 0 and expr.base.is_Add:
        factors = [_multiplied_out(expr.base)] * int(expr.exp)
    else:
        return expr
    product = sp.S.One
    for factor in factors:
        product = sp.Add(*[left * right for left in sp.Add.make_args(product) for right in sp.Add.make_args(factor)])
    return product


def _denominators(term: Expr) -> list[Expr]:
    return [power.base for power in sp.Mul.make_args(term) if power.is_Pow and power.base.is_Add and power.exp != 0]


def _cancelled(expr: Expr) -> Expr:
    """Divide out each denominator as far as it goes, so that r/(1 + r) + 1/(1 + r) is 1."""
    groups = defaultdict(list)
    for term in sp.Add.make_args(expr):
        numerator, denominator = split_factors(term, lambda factor: bool(_denominators(factor)))
        groups[denominator].append(numerator)
    pending = {denominator: sp.Add(*numerators) for denominator, numerators in groups.items()}
    done = []
    for _ in range(_MAX_CANCEL_DEGREE * len(pending)):
        if not pending:
            break
        denominator = min(pending, key=lambda item: (_total_exponent(item), sp.default_sort_key(item)))
        numerator = pending.pop(denominator)
        for power in sp.Mul.make_args(denominator):
            if power.is_Pow and power.exp.is_negative and (division := _divide(numerator, power.base)):
                quotient, numerator = division
                reduced = denominator * power.base
                pending[reduced] = pending.get(reduced, sp.S.Zero) + quotient
        done.append((denominator, numerator))
    return sp.Add(*[term * key for key, value in [*done, *pending.items()] for term in sp.Add.make_args(value)])


def _total_exponent(product: Expr) -> Expr:
    exponents = [power.exp for power in sp.Mul.make_args(product) if power.is_Pow]
    return sum(exponent for exponent in exponents if exponent.is_Rational)


def _masked(*exprs: Expr) -> tuple[list[Expr], dict[Expr, Expr]] | None:
    """The expressions as small polynomials in new symbols, with the way back; None if they are too large."""
    masks: dict[Expr, Expr] = {}

    def mask(node: Expr) -> Expr:
        is_whole_power = node.is_Pow and node.exp.is_Integer and 0 < node.exp <= _MAX_CANCEL_DEGREE
        if node.is_Add or node.is_Mul or node.is_Rational or is_whole_power:
            return rebuild(node, mask)
        return masks.setdefault(node, sp.Symbol(f"m{len(masks):03}"))

    masked = list(map(mask, exprs))
    if not 0 < len(masks) <= _MAX_CANCEL_ATOMS or any(_term_count(expr) > _MAX_CANCEL_TERMS for expr in exprs):
        return None
    return masked, {symbol: node for node, symbol in masks.items()}


def _divide(numerator: Expr, divisor: Expr) -> tuple[Expr, Expr] | None:
    """Quotient and remainder, if that is shorter than the numerator."""
    if numerator == 0 or (masking := _masked(divisor, numerator)) is None:
        return None
    (divisor, dividend), atoms = masking
    quotients, remainder = sp.reduced(dividend, [divisor], *atoms)
    quotient, remainder = sp.Add(*quotients).xreplace(atoms), remainder.xreplace(atoms)
    return (quotient, remainder) if quotient != 0 and _length(remainder) < _length(numerator) else None


def _factored(coefficient: Expr) -> Expr:
    """A short product, with minus signs moved into brackets that have one: (1 - c)/2, not -(c - 1)/2."""
    if not coefficient.is_Add:
        return coefficient
    factors = sp.Mul.make_args(sp.factor_terms(coefficient, clear=True))
    if sum(factor.is_Add for factor in factors) != 1:
        return coefficient
    number = sp.Mul(*[factor for factor in factors if factor.is_Rational])
    bracket = next(factor for factor in factors if factor.is_Add)
    if number < 0 and any(term.as_coeff_Mul()[0] < 0 for term in bracket.args):
        number, bracket = -number, -bracket
    rest = [factor for factor in factors if not (factor.is_Rational or factor.is_Add)]
    return sp.Mul(*([] if number == 1 else [number]), *rest, bracket, evaluate=False)


def _collected(expr: Expr, state: Expr) -> Expr:
    """Gather the coefficient of each function of the state, then the functions that share a coefficient."""

    def varies(factor: Expr) -> bool:
        return state in leaves(factor) or (isinstance(factor, Reduction) and not factor.is_number)

    coefficients = defaultdict(list)
    for term in sp.Add.make_args(expr):
        coefficient, function = split_factors(term, varies)
        coefficients[function].append(coefficient)
    shared = defaultdict(list)
    for function, parts in coefficients.items():
        coefficient = sp.Add(*parts)
        numerator, denominator = split_factors(function, lambda factor: bool(_denominators(factor)))
        is_plain = denominator == 1 and (coefficient.is_number or function == 1)
        shared[(coefficient, denominator, function if is_plain else None)].append(numerator)
    terms = []
    for (coefficient, denominator, _), functions in shared.items():
        if functions == [1] and denominator == 1:
            terms.append(coefficient)
        else:
            terms.append(sp.Mul(*sp.Mul.make_args(_factored(coefficient)), sp.Add(*functions), denominator))
    return sp.Add(*terms)
