"""Where the checker gets its hints. It asks questions, and checks every answer before using it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from symdiff.proofs.checker import quadratic
from symdiff.proofs.checker.algebra import ZERO, Poly, Undecided, collect, total
from symdiff.proofs.checker.calculus import degree, is_state
from symdiff.proofs.checker.numbers import at_least
from symdiff.proofs.checker.rules import norm_squared, require, require_defined

Question = tuple[Hashable, ...]
Piece = tuple[Poly, Poly]


class Evidence:
    """A table of answers: the certificate of a verdict. A question that is not in it has no answer.

    The search is a subclass that fills the table as it is asked.
    """

    def __init__(self, answers: Mapping[Question, Any]) -> None:
        self.answers = dict(answers)
        self.used: dict[Question, Any] = {}
        self._bounds: dict[Question, Poly | None] = {}

    def answer(self, question: Question) -> Any:
        return self.answers.get(question)

    def ask(self, *question: Hashable) -> Any:
        answer = self.answer(question)
        if answer is not None:
            self.used[question] = answer
        return answer

    def upper(self, poly: Poly, sharp: bool = True) -> Poly | None:
        """A number, or an expression in the parameters, that `poly` never exceeds."""
        if all(x.kind == "parameter" for x in poly.variables):
            return poly
        question = "upper", poly, sharp
        proof = self.ask(*question)
        if question not in self._bounds:
            self._bounds[question] = None if proof is None else at_least(proof.bound(poly))
        return self._bounds[question]

    def lower(self, poly: Poly, sharp: bool = True) -> Poly | None:
        bound = self.upper(-poly, sharp)
        return None if bound is None else -bound

    def pieces(self, poly: Poly) -> tuple[list[Piece], Poly]:
        """Pairs (polynomial, factor), and what is left of `poly` after their products."""
        pieces = list(self.ask("pieces", poly) or ())
        require_defined((polynomial for polynomial, _ in pieces), ZERO)
        require_defined((factor for _, factor in pieces), poly)
        return pieces, poly - total(polynomial * factor for polynomial, factor in pieces)

    def top_eigenvalue(self, form: Poly) -> Poly:
        """A number m such that a quadratic form is at most m*|x|**2, over the states that it holds."""
        require(all(map(is_state, form.variables)) and degree(form) <= 2, "the expression is not a quadratic form")
        if () in collect(form, is_state):
            raise Undecided("a quadratic form has a constant term")
        if not form:
            return ZERO
        value = self.ask("top_eigenvalue", form)
        require(value is not None and not value.variables, "an eigenvalue was not found")
        require(not quadratic.maximum(form - value * norm_squared(form.states)), "an eigenvalue is too low")
        return value
