"""The exceptions that symdiff raises."""

from __future__ import annotations

from typing import Any


class SymdiffError(Exception):
    """The base of every error that symdiff raises."""


class ModelError(SymdiffError, ValueError):
    """A model is malformed, or outside the class that an operation supports."""


class ArgumentError(SymdiffError, ValueError):
    """An argument has a value that cannot be used."""


class ArgumentTypeError(SymdiffError, TypeError):
    """An argument has a type that cannot be used."""


class MissingExtraError(SymdiffError, ImportError):
    """An optional dependency is not installed."""


class DivergenceError(SymdiffError):
    """A chain left the finite numbers.

    Attributes
    ----------
    run : Run
        The partial result.
    """

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run
