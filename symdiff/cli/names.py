"""What the names in a command's formulas stand for."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection

import sympy as sp

from symdiff.cli.functions import ONLY_FUNCTIONS
from symdiff.cli.limits import FormulaError
from symdiff.tensor.nodes import Expr

GREEK = re.compile("[Α-ΡΣ-Ωα-ω]")
_CONSTANTS = {"e": sp.E, "pi": sp.pi, "Pi": sp.pi, "PI": sp.pi}
_NOT_FINITE = {"inf", "infinity", "oo", "zoo", "nan"}


def spell(letter: re.Match[str]) -> str:
    """The name of a Greek letter, as in LaTeX."""
    words = unicodedata.name(letter[0]).split()
    name = words[-1].lower().replace("lamda", "lambda")
    return name.capitalize() if "CAPITAL" in words else name


def key(name: str) -> str:
    """One spelling for each name: λ and lambda are the same."""
    return GREEK.sub(spell, name)


def natural_order(name: str) -> list[str | int]:
    """Sorts x2 before x10."""
    parts = re.split("([0-9]{1,100})", key(name))
    return [int(part) if position % 2 else part.lower() for position, part in enumerate(parts)]


class Names:
    """The meanings that options declared, and a symbol for each other name that has been met."""

    def __init__(self) -> None:
        self.declared: dict[str, Expr] = {}
        self.undeclared: dict[str, sp.Symbol] = {}
        self.used: set[str] = set()

    def declare(self, name: str, meaning: Expr) -> None:
        if key(name) in self.declared:
            raise FormulaError(f"{name} is given twice among --state and --param.")
        self.declared[key(name)] = meaning

    def meaning(self, name: str) -> Expr:
        spelt = key(name)
        self.used.add(spelt)
        if spelt in self.declared:
            return self.declared[spelt]
        if spelt in _CONSTANTS:
            return _CONSTANTS[spelt]
        if name.lower() in _NOT_FINITE:
            raise FormulaError(f"{name} is not a finite number.")
        if name.lower() in ONLY_FUNCTIONS:
            raise FormulaError(f"{name} needs an argument in round brackets, as in {name}(x).")
        return self.undeclared.setdefault(spelt, sp.Symbol(name, real=True))

    def refuse_run_together(self) -> None:
        """Beside x and y, an undeclared xy is more likely a product than a third variable."""
        known = {symbol.name for symbol in self.undeclared.values()} | self.declared.keys() | {"pi", "π"}
        for symbol in self.undeclared.values():
            reading = _other_reading(symbol.name, known)
            if reading:
                raise FormulaError(f"{symbol} could mean {reading}. Write that, or name it in --state or --param.")


def _other_reading(name: str, known: Collection[str]) -> str | None:
    if len(name) > 1 and all(letter in known for letter in name):
        return "*".join(name)
    for cut in range(1, len(name)):
        head, tail = name[:cut], name[cut:]
        if head in known and tail in known:
            return f"{head}*{tail}"
        if head in ONLY_FUNCTIONS and (tail in known or tail in "xyz"):
            return f"{head}({tail})"
    return None
