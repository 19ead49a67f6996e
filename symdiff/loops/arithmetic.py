"""Order sums and products into single instructions.

What changes least often is combined first, so that it moves out of the inner loops. Every fused multiply-add is
written out here, rather than left to the compiler, so that a formula rounds alike in every kernel.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from typing import NamedTuple

from symdiff.loops.nodes import CHAIN, CONSTANT, Node, make, number, transform

_LONGEST_CHAIN = 16
"""Longer sums are taken in parts, which do not wait on each other."""

Factors = tuple[Node, ...]


class _Term(NamedTuple):
    is_negative: bool
    factors: Factors


class Arithmetic:
    """Rewrites "sum" and "product" nodes, and remembers its work."""

    def __init__(self) -> None:
        self._done: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Node:
        return transform(root, self._rule, self._done)

    def _rule(self, node: Node, args: list[Node]) -> Node:
        if node.op not in ("sum", "product"):
            return node.with_args(args)
        terms = node.args if node.op == "sum" else [node]
        factors = [term.args if term.op == "product" else [term] for term in terms]
        return _sum([_term([self._done[factor] for factor in group]) for group in factors])


def _pace(node: Node) -> tuple[int, bool]:
    """Sorts first what changes least often."""
    return CONSTANT - 1 if node.op == "number" else node.level, CHAIN in node.depends


def _is_scaled(node: Node) -> bool:
    return node.op == "*" and _pace(node.args[0]) < _pace(node.args[1])


def _term(factors: list[Node]) -> _Term:
    # A sum that came out as coefficient * body gives its coefficient up to the product around it.
    factors = [part for factor in factors for part in (factor.args if _is_scaled(factor) else [factor])]
    constant = math.prod(factor.value for factor in factors if factor.op == "number")
    others = [factor for factor in factors if factor.op != "number"]
    if abs(constant) != 1 or not others:
        others.append(number(abs(constant)))
    return _Term(constant < 0, tuple(sorted(others, key=lambda factor: (_pace(factor), factor.height))))


def _split(factors: Factors) -> tuple[Factors, Factors]:
    """Sorted factors as a coefficient, and a body that holds those which change most often."""
    cut = [_pace(factor) for factor in factors].index(_pace(factors[-1]))
    return factors[:cut], factors[cut:]


def _operands(factors: Factors) -> tuple[Node, Node]:
    """The two sides of the last multiplication."""
    coefficient, body = _split(factors)
    return (_product(coefficient), _product(body)) if coefficient else (_product(body[:-1]), body[-1])


def _product(factors: Factors) -> Node:
    return factors[0] if len(factors) == 1 else make("*", *_operands(factors))


def _negated(node: Node) -> Node:
    return number(-node.value) if node.op == "number" else make("negative", node)


def _sum(terms: list[_Term]) -> Node:
    """Collect like terms, and terms with one coefficient."""
    constants = [term for term in terms if term.factors[-1].op == "number"]
    if len(constants) > 1:
        folded = sum(-value.value if is_negative else value.value for is_negative, (value,) in constants)
        terms = [_term([number(folded)]), *[term for term in terms if term not in constants]]
    coefficients: dict[Factors, list[_Term]] = defaultdict(list)
    for is_negative, factors in terms:
        coefficient, body = _split(factors)
        coefficients[body].append(_Term(is_negative, coefficient))

    bodies: dict[Factors, list[_Term]] = defaultdict(list)
    for body, parts in coefficients.items():
        is_negative, coefficient = parts[0]
        if len(parts) > 1:
            is_negative = False
            coefficient = (_sum([_Term(part.is_negative, part.factors or (number(1),)) for part in parts]),)
        bodies[coefficient].append(_Term(is_negative, body))

    collected = []
    for coefficient, parts in bodies.items():
        if coefficient and len(parts) > 1:
            inner = _chain(parts)
            collected.append(_term([*coefficient, inner]))
        else:
            collected += [_Term(part.is_negative, coefficient + part.factors) for part in parts]
    return _chain(collected)


def _opened(term: _Term) -> _Term:
    """A lone power as its last two factors, which the addition then multiplies for free."""
    is_power = len(term.factors) == 1 and term.factors[0].op == "*"
    return _term([number(-1 if term.is_negative else 1), *term.factors[0].args]) if is_power else term


def _chain(terms: list[_Term]) -> Node:
    def order(term: _Term) -> tuple[object, ...]:
        last = term.factors[-1]
        return _pace(last)[0], len(term.factors) > 1, last.height, term.is_negative

    terms = sorted(map(_opened, terms), key=order)
    if len(terms) > _LONGEST_CHAIN:
        parts = [_chain(terms[start : start + _LONGEST_CHAIN]) for start in range(0, len(terms), _LONGEST_CHAIN)]
        return _chain([_Term(False, (part,)) for part in parts])
    is_negative, factors = terms[0]
    if is_negative and len(factors) > 1:
        left, right = _operands(factors)
        first = make("*", _negated(left), right)
    else:
        first = _negated(factors[0]) if is_negative else _product(factors)
    return functools.reduce(_add, terms[1:], first)


def _add(so_far: Node, term: _Term) -> Node:
    if len(term.factors) == 1:
        return make("-" if term.is_negative else "+", so_far, term.factors[0])
    left, right = _operands(term.factors)
    return make("call", _negated(left) if term.is_negative else left, right, so_far, value="fma")
