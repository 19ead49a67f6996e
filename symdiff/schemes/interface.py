"""What a scheme may ask of a model. Vectors add, and multiply or divide by scalars."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

Scalar = Any
Vector = Any


class Noise(Protocol):
    def normal(self) -> Vector:
        """This step's standard normals, one for each column of σ."""

    def previous_normal(self) -> Vector:
        """Those of the step before, or zeros at the first step."""

    def uniform(self) -> Scalar:
        """This step's number in (0, 1)."""


class Sde(Protocol):
    """A model. A point is the scheme's `x`, or one that `propose` returned. Each `require` may refuse the model."""

    def drift(self, point: Vector) -> Vector: ...

    def diffuse(self, point: Vector, normals: Vector) -> Vector:
        """σ(point) normals."""

    def log_density(self, point: Vector) -> Scalar: ...

    def norm(self, vector: Vector) -> Scalar: ...

    def noise_curvature(self, normals: Vector) -> Vector:
        """The sum over j and k of (σⱼ·∇)σₖ (wⱼwₖ − δⱼₖ) at x, where σⱼ is column j and w the normals."""

    def propose(self, vector: Vector) -> Vector: ...

    def log_reversal_ratio(self, proposal: Vector, h: Scalar, normals: Vector) -> Scalar:
        """log q(x | proposal) − log q(proposal | x), for the Euler step that the normals drove."""

    def accept_if(self, condition: Any, proposal: Vector) -> Vector:
        """The proposal, or else x. The run reports how often the condition held."""

    def require_density(self) -> None: ...

    def require_constant_sigma(self) -> None: ...

    def require_commuting_noise(self) -> None: ...


@dataclasses.dataclass(frozen=True)
class Scheme:
    """A step, with its orders of convergence for smooth coefficients."""

    step: Callable[[Sde, Vector, Scalar, Noise], Vector]
    strong_order: float
    """Of the mean-square error of a path."""
    weak_order: float
    """Of the error in an expectation at a fixed time."""
    stationary_order: float
    """Of the bias in a long-run average, for a reversible model."""
    rejects: bool = False
