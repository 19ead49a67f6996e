"""The fixed part of a kernel: the loop over steps, with its averages, samples, stopping and faults.

It keeps the contract of `launch`. A device supplies the rest through `Dialect`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Protocol

from symdiff.backends.launch import DIVERGED, RUNNING, STOPPED
from symdiff.backends.printer import Printer
from symdiff.backends.writer import Writer
from symdiff.loops import integers
from symdiff.loops.nodes import STEP, Buffer, Node
from symdiff.loops.program import Program, Stepper
from symdiff.loops.statements import updates_in

ARGUMENTS = (
    "state, totals, ended, samples, noise, schedule, scratch, "
    "seed, first_chain, first_step, last_step, burn_in, save_every, step_size"
)
_MOST_LOCAL_ROWS = 64
_MOST_LOCAL_BUFFERS = 12


class Dialect(Protocol):
    """What differs between devices. It writes with `writer` and `printer`."""

    writer: Writer
    printer: Printer
    has_lanes: bool
    """Whether chains share a vector, so that one that has ended must be masked."""

    def chains(self) -> contextlib.AbstractContextManager[None]:
        """A block that runs for each chain or vector of them, and in which `continue` skips the rest."""

    def rows(self, array: str, first_row: str, *, is_double: bool = False) -> str:
        """A view, indexed by row, of the current chains' part of an argument."""

    def local_rows(self, count: int) -> str:
        """Private memory, which the compiler may keep in registers."""

    def draw_normals(self, name: str) -> None:
        """Define `name` as the rows of the current step's normals, supplied or drawn."""


def argument_types(dtype: str, *, scratch: str) -> str:
    """The Numba types of `ARGUMENTS`."""
    blocks, doubles = f"{dtype}[:, :, ::1]", "float64[:, :, ::1]"
    arrays = f"{blocks}, {doubles}, {doubles}, {blocks}, {blocks}, float64[:, ::1], {scratch}"
    return f"{arrays}, uint64, uint64, int64, int64, int64, int64, float64"


def local_buffers(program: Program, candidates: list[Buffer]) -> list[Buffer]:
    """The buffers that are small enough for private memory."""
    rows = [buffer for buffer in candidates if buffer in program.rows]
    others = [buffer for buffer in candidates if buffer not in program.rows]
    small = [buffer for buffer in rows + others if 0 < integers.known_size(buffer) <= _MOST_LOCAL_ROWS]
    return small[:_MOST_LOCAL_BUFFERS]


def reads(program: Program, buffer: Buffer) -> bool:
    updates = (update for items in program.body.phases.values() for update in updates_in(items))
    return any(read.value is buffer for update in updates for read in update.reads)


class Frame:
    """Writes the body of `advance`."""

    def __init__(self, program: Stepper, dialect: Dialect, local: list[Buffer]) -> None:
        self._program = program
        self._dialect = dialect
        self._local_rows = [buffer for buffer in local if buffer in program.rows]
        self._writer, self._printer = dialect.writer, dialect.printer
        self._line, self._block = dialect.writer.line, dialect.writer.block
        self._dim = dialect.printer.integer(integers.size(program.rows[0]))

    def write(self) -> None:
        self._phase("call")
        self._line("first_save = -1")
        with self._block("if save_every > 0"):
            self._line("first_save = burn_in + (max(first_step - burn_in, 0) // save_every + 1) * save_every")
        with self._dialect.chains():
            self._line(f"status = {self._dialect.rows('ended', '0', is_double=True)}")
            self._line(f"alive = status[0] == {RUNNING}.0")
            with self._block("if not any_lane(alive)"):
                self._line("continue")
            with self._chain_rows():
                self._phase("chain")
                self._line("next_save, saved_rows = first_save, 0")
                with self._block("for step in range(first_step, last_step + 1)", STEP):
                    self._step()

    def _phase(self, name: str) -> None:
        self._printer.items(self._program.body.phases[name])

    def _masked(self, value: str, otherwise: str) -> str:
        return f"where(alive, {value}, {otherwise})" if self._dialect.has_lanes else value

    def _copy(self, target: str, source: str, count: str) -> None:
        with self._block(f"for row in range({count})"):
            self._line(f"{target} = {source}")

    @contextlib.contextmanager
    def _chain_rows(self) -> Iterator[None]:
        program, dialect = self._program, self._dialect
        if program.observables or program.accepted:
            self._line(f"sums = {dialect.rows('totals', '0', is_double=True)}")
        for buffer in program.rows:
            view = dialect.rows("state", self._printer.integer(program.first_row(buffer)))
            self._line(f"{buffer.name}{'_home' if buffer in self._local_rows else ''} = {view}")
        counts = {buffer.name: self._printer.integer(integers.size(buffer)) for buffer in self._local_rows}
        for name, count in counts.items():
            self._copy(f"{name}[row]", f"{name}_home[row]", count)
        yield
        for name, count in counts.items():
            self._copy(f"{name}_home[row]", f"{name}[row]", count)

    def _step(self) -> None:
        """Look at X[step], and then move to X[step + 1]. The two share what they can, such as f and its gradient."""
        program = self._program
        self._read_clock()
        self._phase("observe")
        self._record()
        if program.stop is not None:
            condition = self._printer.value(program.stop)
            with self._block("if step > first_step or step == 0"):
                self._end_chains(f"alive & {condition}", STOPPED, "step")
        with self._block("if step == last_step"):
            self._line("break")

        if program.body.phases["prepare"]:
            # What a scheme remembers of the model goes stale when a parameter changes.
            with self._block("if True" if program.scheduled else "if step == 0", STEP):
                self._phase("prepare")
        if reads(program, program.noise):
            self._dialect.draw_normals(program.noise.name)
        if program.needs_uniform:
            self._line("chance = uniform(LANES, seed, chain, step)")
        self._phase("move")
        self._end_chains(f"alive ^ (alive & is_finite({self._printer.value(program.fault)}))", DIVERGED, "step + 1")
        self._phase("commit")
        if program.accepted is not None:
            accepted = self._printer.value(program.accepted)
            with self._block("if step >= burn_in"):
                self._add_to_total(len(program.observables), accepted)

    def _read_clock(self) -> None:
        scheduled = self._program.scheduled
        if scheduled is None:
            self._line("time = float64(step) * step_size")
            return
        self._line(
            "now = min(step, last_step - 1) - first_step",
            "before = max(step - first_step - 1, 0)",
            "h = schedule[now, 0]",
            "time = schedule[now, 1] if step < last_step else schedule[now, 2]",
        )
        for position in range(scheduled):
            self._line(f"now{position} = schedule[now, {3 + position}]")
            self._line(f"before{position} = schedule[before, {3 + position}]")

    def _record(self) -> None:
        program = self._program
        values = [self._printer.value(observable) for observable in program.observables]
        if values:
            with self._block("if step > first_step and step > burn_in"):
                for row, value in enumerate(values):
                    self._add_to_total(row, value)
        with self._block("if step == next_save"):
            self._line(f"sample = {self._dialect.rows('samples', 'saved_rows')}")
            self._copy("sample[row]", "x[row]", self._dim)
            self._line("next_save += save_every", f"saved_rows += {self._dim}")
        if program.best is not None:
            self._keep_best(*program.best)

    def _add_to_total(self, row: int, value: str) -> None:
        self._line(f"sums[{row}] += {self._masked(f'convert(DOUBLES, {value})', '0.0')}")

    def _keep_best(self, objective: Node, best: Buffer) -> None:
        value = self._printer.value(objective)
        self._line(f"is_better = alive & ({value} < {best.name}[0])")
        with self._block("if step > first_step and any_lane(is_better)"):
            self._line(f"{best.name}[0] = where(is_better, {value}, {best.name}[0])")
            self._copy(f"{best.name}[1 + row]", f"where(is_better, x[row], {best.name}[1 + row])", self._dim)

    def _end_chains(self, which: str, code: int, step: str) -> None:
        self._line(f"ending = {which}")
        with self._block("if any_lane(ending)"):
            self._line(
                f"status[0] = where(ending, {code}.0, status[0])",
                f"status[1] = where(ending, float64({step}), status[1])",
                "alive = alive ^ ending",
            )
            with self._block("if not any_lane(alive)"):
                self._line("break")
