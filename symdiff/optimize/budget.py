"""How much work a search may do."""

from __future__ import annotations

import math
import time

from symdiff.model.parameters import Values
from symdiff.tensor.nodes import Element, Expr, Reduction, leaves
from symdiff.tensor.ranges import evaluate

# Costs are in multiplications inside a vectorised sum.
_DEFAULT_WORK = 2e10
_STEP_COST, _COORDINATE_COST, _FUNCTION_COST = 2000, 150, 30
_LEAST_DEFAULT_EVALUATIONS = 2000
_POLISHING_SHARE = 0.1


class Spent(Exception):
    """The budget does not cover the work that was asked for."""


class Budget:
    """Counts evaluations and time. Part of both is held back for polishing until `release_reserve`."""

    def __init__(self, evaluations: float, seconds: float, reserve: int) -> None:
        self.limit, self._seconds = evaluations, seconds
        self._reserve = int(min(reserve, evaluations / 2))
        self._time_reserve = _POLISHING_SHARE if reserve else 0.0
        self._start = math.inf
        self.used = 0

    def start_clock(self) -> None:
        self._start = time.perf_counter()

    def release_reserve(self) -> int:
        """Allow the rest to be used, and return the evaluations that were held back."""
        held, self._reserve, self._time_reserve = self._reserve, 0, 0
        return held

    @property
    def left(self) -> float:
        return self.limit - self._reserve - self.used

    def charge(self, evaluations: int) -> None:
        if evaluations > self.left or time.perf_counter() - self._start > self._seconds * (1 - self._time_reserve):
            raise Spent
        self.used += evaluations


def default_evaluations(objective: Expr, values: Values, dim: int) -> int:
    """A few seconds' worth. It comes from counting arithmetic, since a timing would differ from run to run."""
    seen: set[Expr] = set()

    def cost(node: Expr, repeats: float) -> float:
        if node.is_Atom or isinstance(node, Element) or node in seen:
            return 0
        seen.add(node)
        if isinstance(node, Reduction):
            body, _, start, stop = node.args
            # A range that depends on an outer index is taken to be as long as the state.
            is_known = leaves(stop - start) <= values.numbers.keys()
            return cost(body, repeats * (max(evaluate(stop - start, values.numbers), 1) if is_known else dim))
        is_slow = node.is_Function or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0))
        own = _FUNCTION_COST if is_slow else len(node.args) - 1
        return repeats * own + sum(cost(argument, repeats) for argument in node.args)

    step_cost = _STEP_COST + _COORDINATE_COST * dim + cost(objective, 1)
    return max(int(_DEFAULT_WORK / step_cost), _LEAST_DEFAULT_EVALUATIONS)
