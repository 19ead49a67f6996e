"""Statements in the loop form: a flat list of updates before `fuse`, and a tree of loops after it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from symdiff.loops.nodes import Buffer, Node, call, loads, number, product, total

_IDENTITIES = {"sum": 0.0, "product": 1.0, "maximum": -math.inf}


class Range(NamedTuple):
    """start <= index < stop. The limits may use the indices of enclosing loops."""

    start: Node
    stop: Node


@dataclasses.dataclass(frozen=True)
class Update:
    """For every point of the box, `target` becomes `value`, or takes it in by `combine`.

    In a list of updates, all that write a buffer come before any other that reads it.
    """

    target: Node
    value: Node
    box: tuple[Range, ...] = ()
    combine: str | None = None
    phase: str = ""
    rank: int | None = None
    """Set if this update alone makes each element that it writes: so many outer loops pick the element."""

    @property
    def buffer(self) -> Buffer:
        return self.target.value

    @property
    def reads(self) -> list[Node]:
        return loads(self.value)

    @property
    def is_recurrence(self) -> bool:
        return any(read.value is self.buffer for read in self.reads)

    def map(self, function: Callable[[Node], Node]) -> Update:
        return dataclasses.replace(self, target=function(self.target), value=function(self.value))


class Start(NamedTuple):
    """Begin to accumulate an element in a register."""

    target: Node
    combine: str


class Finish(NamedTuple):
    """The register now holds the element's value."""

    target: Node


@dataclasses.dataclass(frozen=True)
class Loop:
    """Its iterations are independent, but for what they accumulate, unless the body is a recurrence."""

    depth: int
    start: Node
    stop: Node
    body: tuple[Item, ...]
    step: int = 1
    in_runs: bool = False
    """Whether consecutive iterations go in the lanes of a vector."""

    @property
    def is_innermost(self) -> bool:
        return not any(isinstance(item, Loop) for item in self.body)


Item = Update | Start | Finish | Loop


def identity(combine: str) -> Node:
    return number(_IDENTITIES[combine])


def combined(combine: str, left: Node, right: Node) -> Node:
    if combine == "maximum":
        return call("maximum", left, right)
    return total(left, right) if combine == "sum" else product(left, right)


def updates_in(items: Iterable[Item]) -> Iterator[Update]:
    for item in items:
        if isinstance(item, Loop):
            yield from updates_in(item.body)
        elif isinstance(item, Update):
            yield item


def rewrite_loops(items: Iterable[Item], rule: Callable[[Loop], list[Loop]]) -> tuple[Item, ...]:
    """Replace each loop by those that the rule gives, innermost first."""
    result: list[Item] = []
    for item in items:
        if isinstance(item, Loop):
            result += rule(dataclasses.replace(item, body=rewrite_loops(item.body, rule)))
        else:
            result.append(item)
    return tuple(result)
