"""Run a scheme on symbols, to learn what one step computes."""

from __future__ import annotations

import functools
from typing import NamedTuple

import sympy as sp

from symdiff.compiler import commutation, reversal
from symdiff.compiler.formulas import Fault, Held
from symdiff.compiler.freeze import MOST_WRITTEN_OUT
from symdiff.compiler.guards import outside_domain
from symdiff.errors import ModelError
from symdiff.model.derived import Derived
from symdiff.model.sigma import Sigma
from symdiff.schemes import Scheme
from symdiff.tensor.fields import Field, full_box, summed
from symdiff.tensor.functions import Greatest
from symdiff.tensor.nodes import Array, Expr, Hidden, Peak, substitute
from symdiff.tensor.program import named, temporary

STEP_SIZE = Hidden("step_size", positive=True)
UNIFORM = Hidden("uniform", positive=True)


class Carried(NamedTuple):
    """Rows that a chain keeps from step to step. They start as `initial`, or else as the runtime sets them."""

    name: str
    array: Array
    initial: Array | None
    following: Array


class Step(NamedTuple):
    """One step. The first of `carried` is the state."""

    noise: Array
    carried: list[Carried]
    fault: Expr
    accepted: Expr | None
    needs_uniform: bool


def stored(field: Field) -> Array:
    """A temporary that holds a field."""
    return temporary(full_box(field.shape), field.statements())


def elements(array: Array, *, listed: bool) -> Field:
    return Field(array.dimensions, array.at, listed=listed)


def trace(scheme: Scheme, exact: Derived) -> Step:
    tracer = _Tracer(exact, remembers=scheme.rejects)
    return tracer.finish(scheme.step(tracer, tracer.x, STEP_SIZE, tracer))


class _Tracer:
    """Both the `Sde` and the `Noise` of a scheme.

    If it `remembers`, what is needed at both x and a proposal is kept in the chain's rows, and so is computed once.
    """

    def __init__(self, exact: Derived, *, remembers: bool) -> None:
        self._exact = exact
        self._model = model = exact.for_kernels
        self._remembers = remembers
        self._noise = Array("noise", [model.sigma.noise_dim])
        self._points: dict[Field, Array] = {}
        self._remembered: dict[str, tuple[Array, Field]] = {}
        self._carried: list[Carried] = []
        self._must_be_finite: list[Expr] = []
        self._accepted: Expr | None = None
        self._needs_uniform = False
        is_short = model.symbols.listed and model.dim <= MOST_WRITTEN_OUT
        self.x = Field([model.dim], lambda i: Held(model.state.at(i)), listed=is_short)

    def finish(self, following: Field) -> Step:
        carried = [Carried("x", self._model.state, None, stored(following)), *self._carried]
        faults = [Fault(named(value)) for value in self._must_be_finite]
        for rows in carried:
            if rows.name == "x" or rows.initial is not None:
                faults.append(_fault(rows.following))
        if self._model.log_density is not None and not self._remembers:
            faults.append(outside_domain(self._model.log_density))
        return Step(self._noise, carried, sp.Add(*faults), self._accepted, self._needs_uniform)

    def normal(self) -> Field:
        return elements(self._noise, listed=False)

    def previous_normal(self) -> Field:
        previous = Array("previous normals", self._noise.dimensions)
        self._carried.append(Carried("previous", previous, None, stored(self.normal())))
        return elements(previous, listed=False)

    def uniform(self) -> Expr:
        self._needs_uniform = True
        return UNIFORM

    def _moved(self, field: Field, point: Field) -> Field:
        """A function of the state, at a point."""
        if point is self.x:
            return field
        return field.map(lambda entry: substitute(entry, {self._model.state: self._points[point]}))

    def _evaluated(self, name: str, field: Field, point: Field) -> Field:
        if not self._remembers:
            return self._moved(field, point)
        if point is not self.x:
            return _kept(self._moved(field, point))
        rows = Array(f"remembered {name}", field.shape)
        self._remembered[name] = rows, field
        return elements(rows, listed=field.listed)

    @functools.cached_property
    def _log_density(self) -> Field:
        return Field([1], lambda i: self._model.log_density, listed=True)

    def drift(self, point: Field) -> Field:
        return self._evaluated("drift", self._model.drift, point)

    def score(self, point: Field) -> Field:
        return self._evaluated("score", self._model.score, point)

    def log_density(self, point: Field) -> Expr:
        return self._evaluated("log_density", self._log_density, point)(0)

    def diffuse(self, point: Field, normals: Field) -> Field:
        sigma = self._sigma(point)
        if self._model.sigma.depends_on(self._model.state):
            # The normals are scaled while σ is still being computed, which shortens the wait of a lone chain.
            normals = normals.map(Held)
        return sigma.times(normals)

    def _sigma(self, point: Field) -> Sigma:
        return self._model.sigma.map(lambda entries: self._moved(entries, point))

    def norm(self, vector: Field) -> Expr:
        """Scaled by the largest entry, so that the squares cannot overflow."""
        if vector.listed and vector.shape[0] > MOST_WRITTEN_OUT:
            vector = elements(stored(vector), listed=False)
        if vector.listed:
            largest = Greatest(*map(sp.Abs, vector.entries()))
        else:
            (loop,) = vector.box_at(next(vector.positions()))
            largest = Peak.over(loop, sp.Abs(vector(loop.index)))
        scale = named(Greatest(largest, 1))
        scaled = vector.map(lambda entry: Held(entry / scale))
        return scale * sp.sqrt(named(scaled.dot(scaled)))

    def noise_curvature(self, normals: Field) -> Field:
        return commutation.curvature(self._model, normals)

    def propose(self, vector: Field) -> Field:
        array = stored(vector)
        point = elements(array, listed=vector.listed)
        self._points[point] = array
        return point

    def log_reversal_ratio(self, proposal: Field, h: Expr, normals: Field) -> Expr:
        """Named, because SymPy corrupts a sum over cases that it finds in a condition."""
        sigma = self._model.sigma
        if reversal.is_preconditioned_langevin(self._model):
            return named(reversal.by_momentum(sigma, self.score(self.x) + self.score(proposal), h, normals))
        start = elements(self._model.state, listed=False)
        there = named(reversal.log_normal(sigma, self.diffuse(self.x, sp.sqrt(h) * normals), h))
        self._must_be_finite.append(there)
        back = reversal.log_normal(self._sigma(proposal), start - proposal - h * self.drift(proposal), h)
        return named(back) - there

    def accept_if(self, condition: Expr, proposal: Field) -> Field:
        accepted = self._accepted = named(sp.Piecewise((1, condition), (0, True)))

        def choose(new: Expr, old: Expr) -> Expr:
            return sp.Piecewise((new, accepted > 0), (old, True))

        for name, (rows, field) in list(self._remembered.items()):
            following = self._evaluated(name, field, proposal).map(choose, elements(rows, listed=False))
            self._carried.append(Carried(name, rows, stored(field), stored(following)))
        return proposal.map(choose, self.x)

    def require_density(self) -> None:
        if self._model.log_density is None:
            raise ModelError(
                "the metropolis scheme needs a target density, but this model has only a drift. "
                "Build it with Diffusion.gibbs or Diffusion.from_density."
            )
        reversal.require_full_rank(self._exact)

    def require_constant_sigma(self) -> None:
        sigma, time = self._model.sigma, self._model.symbols.time
        if sigma.depends_on(self._model.state) or sigma.depends_on(time):
            raise ModelError(
                "the leimkuhler-matthews scheme needs a sigma that depends on neither the state nor time, and would "
                'sample the wrong law here. Use scheme="euler" or "metropolis".'
            )

    def require_commuting_noise(self) -> None:
        commutation.require(self._exact)


def _kept(field: Field) -> Field:
    return elements(stored(field), listed=field.listed)


def _fault(array: Array) -> Expr:
    is_written_out = len(array.statements) <= MOST_WRITTEN_OUT and not any(part.box for part in array.statements)
    return summed(array.dimensions[0], lambda i: Fault(array.at(i)), listed=is_written_out)
