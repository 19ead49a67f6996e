"""Choose a diffusion for an objective, and search for its global minimum."""

from symdiff.optimize.designer import design
from symdiff.optimize.minimizer import minimize

__all__ = ["design", "minimize"]
