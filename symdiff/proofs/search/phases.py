"""The angles on which the sines and cosines of an expression depend."""

from __future__ import annotations

import math

from symdiff.proofs.checker.algebra import Poly
from symdiff.proofs.checker.calculus import all_atoms


def phases_of(poly: Poly) -> list[Poly]:
    """Expressions such that each sine and cosine that goes round for ever is of a whole multiple of one of them."""
    scales: dict[Poly, list] = {}
    for atom in all_atoms(poly):
        if atom.kind in ("sin", "cos") and any(x.hi == math.inf and x.kind != "parameter" for x in atom.variables):
            varying = Poly({m: c for m, c in atom.arg.terms.items() if any(a.variables for a, _ in m)})
            scale = varying.terms[max(varying.terms)]
            scales.setdefault(varying / scale, []).append((abs(scale), atom.arg))
    phases = []
    for shape, members in scales.items():
        unit = members[0][0]
        for scale, _ in members:
            unit = unit.gcd(scale)
        # An argument itself is the best phase: its sine is then known exactly at quarter turns.
        phases.append(next((arg for scale, arg in members if scale == unit), shape * unit))
    return phases
