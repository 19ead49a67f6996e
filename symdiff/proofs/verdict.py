"""The answer to one claim about a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from symdiff.model.diffusion import Diffusion
from symdiff.model.exact import exact_form
from symdiff.proofs import display
from symdiff.proofs.checker.algebra import Undecided
from symdiff.proofs.checker.evidence import Evidence
from symdiff.proofs.claim import Certificate, Witness, open_source, outcome_of

MAIN_CONSTANTS = ("alpha", "beta", "constant")


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Whether a claim holds, and why. It is true only if the claim is proved.

    Attributes
    ----------
    claim : str
        The name of the claim, such as "dissipativity".
    status : {"proved", "refuted", "conditional", "unknown"}
    reason : str
        Why, in a sentence. For "unknown" it says what was tried.
    condition : SymPy boolean
        The parameters for which the claim is proved: true if proved, and false if refuted or unknown.
    alpha, beta : expression or None
        For dissipativity, 𝒜V ≤ −alpha·V + beta everywhere.
    constant : expression or None
        For growth, ‖b‖ + ‖σ‖_F ≤ constant·(1 + ‖x‖) everywhere.
    witness : Witness or None
        The escaping curve of a refutation, with `t`, `point` and `when`.
    lyapunov : expression or None
        The function that the claim is about, if it is not the default one.
    alternative : Verdict or None
        Where ‖x‖² is refuted, a proof of dissipativity for another quadratic `lyapunov`, if one was found.
    """

    claim: str
    status: str
    reason: str
    model: Diffusion
    params: dict[Any, Any] | None = None
    condition: sp.Basic = sp.false
    alpha: sp.Expr | None = None
    beta: sp.Expr | None = None
    constant: sp.Expr | None = None
    witness: Witness | None = None
    lyapunov: sp.Expr | None = None
    alternative: Verdict | None = None
    _other_constants: dict[str, sp.Expr] = field(default_factory=dict)
    _certificate: Certificate | None = None

    @property
    def constants(self) -> dict[str, sp.Expr]:
        """Every certified constant, by name."""
        main = {name: getattr(self, name) for name in MAIN_CONSTANTS}
        return {name: value for name, value in main.items() if value is not None} | self._other_constants

    def __bool__(self) -> bool:
        return self.status == "proved"

    def verify(self) -> bool:
        """Read the model afresh and rerun the checker on the certificate, with no search.

        Returns
        -------
        bool
            Whether that gives this very status, condition, witness and constants. An "unknown" has nothing to verify.
        """
        certificate = self._certificate
        if certificate is None:
            return False
        form, evidence = exact_form(self.model, self.params), Evidence(certificate.answers)
        try:
            source = open_source(self.model, form, evidence, certificate.unrolled, self.lyapunov)
            found = outcome_of(certificate.rule(source, *certificate.arguments), source)
        except Undecided:
            return False
        claimed = self.status, self.condition, self.constants, self.witness
        return claimed == (found.status, found.condition, found.constants, found.witness)

    def latex(self) -> str:
        """The verdict as a LaTeX `aligned` environment."""
        return display.verdict_latex(self)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def __str__(self) -> str:
        return display.verdict_text(self)

    __repr__ = __str__
