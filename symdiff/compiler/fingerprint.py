"""Identify what a user asked to compile, alike in every process and release: saved runs hold this digest."""

from __future__ import annotations

import functools
import hashlib
import json
from typing import Any

import sympy as sp

from symdiff.tensor.numbers import exact

_UNORDERED = (sp.Add, sp.And, sp.Or, sp.Max, sp.Min)


def fingerprint(parts: dict[str, Any]) -> str:
    """A digest of named SymPy expressions and plain values. It ignores the order in which SymPy keeps terms."""

    @functools.cache
    def visit(expr: Any) -> str:
        if isinstance(expr, sp.Float | sp.Rational):
            number = exact(expr) if expr.is_Float else expr
            return f"{number.p:x}/{number.q:x}"
        if isinstance(expr, sp.MatrixBase):
            return _digest(["matrix", str(expr.shape), *map(visit, expr.flat())])
        if not isinstance(expr, sp.Basic) or not expr.args:
            return _digest([str(expr)])
        args = list(map(visit, expr.args))
        is_unordered = isinstance(expr, _UNORDERED) or (expr.is_Mul and not expr.is_Matrix)
        return _digest([type(expr).__name__, *(sorted(args) if is_unordered else args)])

    return _digest([[name, visit(parts[name])] for name in sorted(parts)])


def _digest(items: list[Any]) -> str:
    return hashlib.sha256(json.dumps(items).encode()).hexdigest()
