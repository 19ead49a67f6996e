"""Look for a bound of an expression that holds a unit vector."""

from __future__ import annotations

from collections.abc import Callable

from symdiff.proofs.checker import sphere
from symdiff.proofs.checker.algebra import Poly, Undecided, as_poly
from symdiff.proofs.checker.calculus import is_parameter, substitute
from symdiff.proofs.checker.rules import Proof, coordinate
from symdiff.proofs.search import frames, linear
from symdiff.proofs.search.numeric import to_float
from symdiff.proofs.search.subdivide import Found

Bounder = Callable[[Poly], Found | None]

_MAX_TERMS_FOR_ANGLE = 60


class _Proofs(dict[Poly, Proof]):
    """Looks for each proof when the rule first asks for it."""

    def __init__(self, bounder: Bounder) -> None:
        self._bounder = bounder

    def __contains__(self, factor: object) -> bool:
        if isinstance(factor, Poly) and (found := self._bounder(factor)) is not None:
            self[factor] = found.proof
        return super().__contains__(factor)


def on_sphere(poly: Poly, bounder: Bounder) -> Found | None:
    v = sphere.directions_of(poly)
    generic = substitute(poly, {x: as_poly(2 * index + 3) for index, x in enumerate(v)})
    frame = min((frames.SAME, frames.simplest_frame(generic)), key=lambda f: len(sphere.groups(f.enter(poly))))
    inner = frame.enter(poly)
    results = [_by_forms(inner, len(v), bounder)]
    varying = [factor for factor in sphere.groups(inner).values() if factor.states]
    entangled = len({x for factor in varying for x in factor.states}) < sum(len(factor.states) for factor in varying)
    if len(v) == 2 and entangled and len(inner.terms) <= _MAX_TERMS_FOR_ANGLE:
        found = bounder(sphere.by_angle(inner))
        results.append(found and Found(sphere.Angle(found.proof), found.bound))
    return frame.wrap(min(filter(None, results), key=lambda found: to_float(found.bound), default=None))


def _by_forms(poly: Poly, dim: int, bounder: Bounder) -> Found | None:
    proofs = _Proofs(bounder)
    try:
        form, _ = sphere.Forms(proofs).majorant(poly)
    except Undecided:
        return None
    numeric = not any(map(is_parameter, form.variables))
    top = linear.top_eigenvalue(form, [coordinate(index) for index in range(dim)]) if numeric else None
    proof = sphere.Forms(dict(proofs), top)
    return Found(proof, proof.bound(poly))
