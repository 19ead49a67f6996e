"""Trace a scheme over a model, and turn the result into a kernel. `pipeline` lists the stages."""

from symdiff.compiler.evaluator import Evaluator
from symdiff.compiler.plan import Plan

__all__ = ["Evaluator", "Plan"]
