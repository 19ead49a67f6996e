"""Split typed or pasted mathematics into tokens of Python's grammar, or say what to type instead."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from symdiff.cli.functions import ONLY_FUNCTIONS
from symdiff.cli.limits import MAX_DEPTH, MAX_LENGTH, TOO_DEEP, FormulaError

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_FRACTIONS = "¼-¾⅐-⅞"
_NOT_IN_NAMES = f"{_RAISED}{_FRACTIONS}ʰ-˿ᴬ-ᵡⁱⁿ"  # raised letters count as letters in Unicode
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    rf"""
      (?P<space>[\s\u200b-\u200d\u2060\u2061\ufeff]+)
    | (?P<number>(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+−]?[0-9]+)?|[{_FRACTIONS}])
    | (?P<raised>[⁺⁻]?(?:[{_RAISED}]+|[ˣʸⁿ]))
    | (?:(?:np|numpy|math|sp|sympy|jnp|torch)\.)?(?P<name>[^\W\d{_NOT_IN_NAMES}][^\W{_NOT_IN_NAMES}]*(?:\[[0-9]+\])?)
    | (?P<sign>\*\*|<=|>=|\.[*/^]|.)
    """,
    re.VERBOSE | re.DOTALL,
)

# Python's `~` binds as a root sign does, and has no other use here.
_OPERATORS = {
    spelling: python
    for python, spellings in {
        "+": "+",
        "-": "- − – ‐ ‑",
        "*": "* .* · ⋅ ∙ × ∗",
        "/": "/ ./ ÷ ∕ ⁄",
        "**": "** ^ .^",
        "~": "√",
        ",": ",",
        "<": "<",
        ">": ">",
        "<=": "<= ≤",
        ">=": ">= ≥",
    }.items()
    for spelling in spellings.split()
}
_CLOSERS = {"(": ")", "[": "]", "|": "|"}
_ADVICE = {
    "\\$": "LaTeX is not read. Write plain text, such as log(1 + x^2)/2.",
    "{}": "Group with round brackets, as in e^(-x), and write a subscript as x1 or x_1.",
    "=": "Give the right side of a definition alone. Comparisons are <, <=, > and >=.",
    "!": "Write factorial(n).",
    "%": "Write mod(a, b).",
    "&": "Write And(a, b).",
    ";": "Write a matrix row by row, as in [[0, 1], [-1, 0]].",
    "‖∥": "Write a norm out, as in sqrt(x^2 + y^2).",
    "∑": "Write the sum out term by term, or use Sum from Python.",
    "∞": "Every number must be finite.",
    "'\"‘’“”′": "A formula holds no quotes or primes.",
}


class Token(NamedTuple):
    kind: str
    """One of name, number, operator, open and close."""
    value: str
    start: int

    @property
    def ends_operand(self) -> bool:
        return self.kind in ("name", "number", "close")


def tokenise(text: str) -> list[Token]:
    """The tokens of `text`, with brackets balanced and no operator left out. A bar becomes `abs(` or `)`."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    tokens: list[Token] = []
    brackets: list[str] = []
    for match in _TOKEN.finditer(text):
        kind, start = str(match.lastgroup), match.start()
        plain = unicodedata.normalize("NFKC", match[kind]).replace("−", "-").replace("⁄", "/")
        if kind in ("name", "number"):
            tokens.append(Token(kind, plain, start))
        elif kind == "raised":
            tokens += _power(plain, start)
        elif kind == "sign":
            tokens += _sign(match[kind], start, brackets, follows_operand=bool(tokens) and tokens[-1].ends_operand)
    if brackets:
        raise FormulaError(f"a {brackets[-1]} is never closed. Add its {_CLOSERS[brackets[-1]]}.")
    if not tokens:
        raise FormulaError("it is empty.")
    _check_neighbours(tokens, text)
    return tokens


def _power(exponent: str, start: int) -> Iterator[Token]:
    yield Token("operator", "**", start)
    yield Token("open", "(", start)
    if exponent[0] in "+-":
        yield Token("operator", exponent[0], start)
    yield Token("number" if exponent[-1].isdigit() else "name", exponent.lstrip("+-"), start)
    yield Token("close", ")", start)


def _sign(sign: str, start: int, brackets: list[str], *, follows_operand: bool) -> list[Token]:
    """The tokens of an operator or a bracket. `brackets` holds those that are open, and is kept up to date."""
    if sign in _OPERATORS:
        return [Token("operator", _OPERATORS[sign], start)]
    if brackets and sign == _CLOSERS[brackets[-1]] and (sign != "|" or follows_operand):
        brackets.pop()
        return [Token("close", "]" if sign == "]" else ")", start)]
    if sign in _CLOSERS:
        brackets.append(sign)
        if len(brackets) > MAX_DEPTH:
            raise FormulaError(TOO_DEEP)
        return [Token("name", "abs", start), Token("open", "(", start)] if sign == "|" else [Token("open", sign, start)]
    if sign in ")]":
        cause = f"comes before the {brackets[-1]} is closed" if brackets else "closes nothing"
        raise FormulaError(f"the {sign} at character {start + 1} {cause}.")
    advice = next((advice for signs, advice in _ADVICE.items() if sign in signs), "Leave it out, or retype it.")
    raise FormulaError(f"{sign!r} at character {start + 1} is not understood. {advice}")


def _check_neighbours(tokens: list[Token], text: str) -> None:
    gaps = []
    for before, after in pairwise(tokens):
        is_call = before.kind == "name" and after.value == "("
        starts_operand = after.kind in ("name", "number", "open") or after.value == "~"
        if before.kind == "close" and text[before.start] not in ")]|" and after.value == "**":
            raise FormulaError("a power of a raised power is ambiguous. Use ^ and brackets, as in (x^2)^3 or e^(x^2).")
        if before.kind == "name" and before.value.lower() in ONLY_FUNCTIONS and not is_call:
            example = f"{before.value}(x)^2" if after.value == "**" else f"{before.value}(x)"
            raise FormulaError(f"{before.value} needs its argument next, in round brackets, as in {example}.")
        if before.kind == "name" and after.value == "[":
            raise FormulaError(f"square brackets after {before.value} may hold only a number, as in x[0].")
        if before.ends_operand and starts_operand and not is_call:
            gaps.append(after.start)
    if gaps:
        raise FormulaError(_missing_operator(text, gaps))


def _missing_operator(text: str, gaps: list[int]) -> str:
    pieces = [text[start:end].strip() for start, end in pairwise([0, *gaps, len(text)])]
    if pieces[0][-1] in "0123456789." and pieces[1][0] in "0123456789.":
        return f"two numbers meet at character {gaps[0] + 1}. Put an operator between them, or a comma in a list."
    whole = "*".join(pieces)
    example = whole if len(whole) <= 200 else f"...{pieces[0][-20:]}*{pieces[1][:20]}..."
    return f"multiplication needs a *. Write {example}"
