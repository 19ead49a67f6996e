"""A whole kernel in the loop form: all that a back end needs in order to print it."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable

from symdiff.loops import integers
from symdiff.loops.contract import stored_buffers
from symdiff.loops.fuse import fuse
from symdiff.loops.initialise import initialise
from symdiff.loops.jam import jam
from symdiff.loops.nodes import CHAIN, STEP, Buffer, Node
from symdiff.loops.outline import outline
from symdiff.loops.runs import into_runs
from symdiff.loops.scans import scan
from symdiff.loops.statements import Item, Update

PHASES = ("call", "chain", "observe", "prepare", "move", "commit")
"""In the order in which they run.

call, chain : once in a call, and once for each chain: whatever the step does not change.
observe : the observables, the objective and the stop condition at the current state.
prepare : the first value of what a scheme remembers. No other phase may read its temporaries.
move : the next state, into temporaries.
commit : copy that into the rows of the chains that are still `alive`.
"""


@dataclasses.dataclass(frozen=True)
class Target:
    """What the passes and the printers need to know of a machine."""

    device: str
    dtype: str
    width: int = 1
    """The chains in a vector."""
    run_width: int = 1
    """The loop iterations in a vector, if `width` is 1."""
    rows: int = 1
    """The rows of a loop nest that the registers can hold at once."""


@dataclasses.dataclass(frozen=True)
class Body:
    """The loops of each phase, and the temporaries that need memory."""

    phases: dict[str, tuple[Item, ...]]
    stored: tuple[Buffer, ...]


@dataclasses.dataclass(frozen=True)
class Program:
    body: Body
    inputs: tuple[Buffer, ...]
    """The flat arrays that the kernel takes as arguments."""
    rows: tuple[Buffer, ...]
    """What a chain owns, in the order of its rows. The first is the point x."""

    @functools.cached_property
    def _boundaries(self) -> list[Node]:
        return list(itertools.accumulate(map(integers.size, self.rows), integers.plus, initial=integers.ZERO))

    def first_row(self, buffer: Buffer) -> Node:
        return self._boundaries[self.rows.index(buffer)]

    @property
    def row_count(self) -> Node:
        return self._boundaries[-1]


@dataclasses.dataclass(frozen=True)
class Stepper(Program):
    """A program that advances chains. Its nodes name results that the frame acts on."""

    noise: Buffer
    observables: tuple[Node, ...]
    best: tuple[Node, Buffer] | None
    """The objective, and the rows that hold its least value and then the point that gave it."""
    stop: Node | None
    fault: Node
    """Not finite if the move failed."""
    accepted: Node | None
    needs_uniform: bool
    scheduled: int | None
    """How many parameters the schedule holds, or None if the step size and parameters are constant."""


def optimise(updates: list[Update], target: Target, new_name: Callable[[], str]) -> Body:
    """Run the passes."""
    preparing = [update for update in updates if update.phase == "prepare"]
    stepping = [update for update in updates if update.phase != "prepare"]
    by_phase: dict[str, list[Update]] = {phase: [] for phase in PHASES}
    in_runs = target.run_width > 1
    for part in stepping, preparing:
        for update in outline(scan(initialise(part, in_runs=in_runs)), new_name):
            by_phase[_earliest_phase(update)].append(update)

    phases = {phase: fuse(members, in_runs=in_runs) for phase, members in by_phase.items()}
    stored = stored_buffers(item for items in phases.values() for item in items)
    if target.rows > 1:
        phases = {phase: jam(items, target.rows) for phase, items in phases.items()}
    if in_runs:
        phases = {phase: into_runs(items, target.run_width) for phase, items in phases.items()}
    return Body(phases, tuple(stored))


def _earliest_phase(update: Update) -> str:
    depends = update.buffer.depends
    if STEP in depends:
        return update.phase
    return "chain" if CHAIN in depends else "call"
