"""The theory as working tools: stationary means, the backward, forward and Poisson equations, and error bounds."""

from symdiff.theory.backward import semigroup
from symdiff.theory.forward import evolve_density
from symdiff.theory.poisson_equation import poisson
from symdiff.theory.stationary import expectation

__all__ = ["evolve_density", "expectation", "poisson", "semigroup"]
