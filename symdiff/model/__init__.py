"""Diffusions: what the user wrote, and everything derived from it."""

from symdiff.model.diffusion import Diffusion
from symdiff.model.exact import ExactForm, ExplicitForm, exact_form

__all__ = ["Diffusion", "ExactForm", "ExplicitForm", "exact_form"]
