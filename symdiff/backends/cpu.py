"""Print a program for the CPU: one chain in each SIMD lane, or one chain at a time with its loops in vectors."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from symdiff.backends import frame, simd
from symdiff.backends.printer import Printer
from symdiff.backends.writer import Writer
from symdiff.loops import integers
from symdiff.loops.integers import ONE, ZERO, integer, operation, plus, times
from symdiff.loops.nodes import CHAIN, CONSTANT, STEP, Buffer, Node
from symdiff.loops.program import PHASES, Program, Stepper, Target

_NORMALS_AT_A_TIME = 512
"""How many a lone chain draws at once, so that drawing them fills vectors."""
_MOST_IN_A_LINE = 16


class Printed(NamedTuple):
    source: str
    scratch_size: Node


def choose_target(dtype: str, chains: int | None) -> Target:
    """The kind of kernel that is fastest for so many chains, or for very many."""
    register = simd.register_lanes(dtype)
    has_many_registers = register * (8 if dtype == "float64" else 4) != 32  # AVX2 has 16, the others 32
    if chains is not None and chains < min(register, 8):
        return Target("cpu", dtype, run_width=2 * register, rows=4)
    if chains is not None and chains <= 2 * register:
        return Target("cpu", dtype, width=register, rows=4)
    return Target("cpu", dtype, width=simd.best_width(dtype), rows=4 if has_many_registers else 2)


def print_stepper(program: Stepper, target: Target) -> Printed:
    """A module that defines `advance`."""
    types = frame.argument_types(target.dtype, scratch=f"{target.dtype}[::1]")
    moving = [buffer for buffer in program.body.stored if CHAIN in buffer.depends]
    local = frame.local_buffers(program, moving)
    cpu = _Cpu(program, target)
    with cpu.function("advance", frame.ARGUMENTS, types, local):
        frame.Frame(program, cpu, local).write()
    return cpu.printed()


def print_evaluator(program: Program, target: Target) -> Printed:
    """A module that defines `evaluate(state, scratch, time, *inputs)`, which fills each block's rows after its x."""
    cpu = _Cpu(program, target)
    with cpu.function("evaluate", "state, scratch, time", f"{target.dtype}[:, :, ::1], {target.dtype}[::1], float64"):
        cpu.printer.items(program.body.phases["call"])
        with cpu.writer.block("for block in range(state.shape[0])", CHAIN, STEP):
            for buffer in program.rows:
                cpu.writer.line(f"{buffer.name} = {cpu.rows('state', cpu.printer.integer(program.first_row(buffer)))}")
            for phase in PHASES[1:]:
                cpu.printer.items(program.body.phases[phase])
    return cpu.printed()


class _Cpu:
    """The `frame.Dialect` of the CPU."""

    def __init__(self, program: Program, target: Target) -> None:
        self._program, self._target = program, target
        self.has_lanes = target.width > 1
        self.writer = Writer()
        self.printer = Printer(self.writer, target.dtype, [*program.rows, *program.body.stored])
        self._scratch_size = ZERO

    @contextlib.contextmanager
    def function(self, name: str, arguments: str, types: str, local: list[Buffer] | None = None) -> Iterator[None]:
        program, local = self._program, local or []
        for buffer in program.inputs:
            arguments += f", {buffer.name}" if _is_used_as_it_is(buffer) else f", {buffer.name}_array"
            types += f", {buffer.element_type(self._target.dtype)}[::1]"
        self.writer.line(f'@kernel("void({types})")')
        with self.writer.block(f"def {name}({arguments})", CONSTANT):
            for buffer in program.inputs:
                if not _is_used_as_it_is(buffer):
                    self.writer.line(f"{buffer.name} = rows(REAL, {buffer.name}_array, 0)")
            for buffer in local:
                self.writer.line(f"{buffer.name} = {self.local_rows(int(integers.known_size(buffer)))}")
            if isinstance(program, Stepper):
                self._reserve_noise(integers.size(program.noise))
            others = [buffer for buffer in program.body.stored if buffer not in (*local, *program.rows)]
            # Vectors come first, where they stay aligned.
            for buffer in sorted(others, key=lambda buffer: CHAIN not in buffer.depends):
                self._reserve(buffer.name, integers.size(buffer), in_lanes=CHAIN in buffer.depends)
            yield

    def printed(self) -> Printed:
        target, body = self._target, self.writer.text()
        used = sorted({"lanes", *re.findall(r"\w+(?=\()", body)} & set(simd.__all__))
        header = [
            "from math import inf, nan\n",
            "from numba import float32, float64, uint64\n",
            "from symdiff.backends.cache import kernel",
            f"from symdiff.backends.simd import {', '.join(used)}\n",
            f"WIDTH = {target.width}",
            f'REAL = lanes("{target.dtype}", 1)',
            f'LANES = lanes("{target.dtype}", WIDTH)',
            'DOUBLES = lanes("float64", WIDTH)',
        ]
        if target.run_width > 1:
            header += [f"RUN_WIDTH = {target.run_width}", f'RUN = lanes("{target.dtype}", RUN_WIDTH)']
        return Printed("\n".join([*header, "\n", body]), self._scratch_size)

    @contextlib.contextmanager
    def chains(self) -> Iterator[None]:
        with self.writer.block("for block in range(state.shape[0])", CHAIN):
            self.writer.line("chain = first_chain + uint64(block * WIDTH)")
            self.writer.line("first_pair, drawn_until = 0, first_step")
            yield

    def rows(self, array: str, first_row: str, *, is_double: bool = False) -> str:
        row = f"block * {array}.shape[1]" if first_row == "0" else f"(block * {array}.shape[1] + {first_row})"
        return f"rows({'DOUBLES' if is_double else 'LANES'}, {array}, {row} * WIDTH)"

    def local_rows(self, count: int) -> str:
        return f"stack_rows(LANES, {count})"

    def _reserve(self, name: str, count: Node, *, in_lanes: bool) -> None:
        start = self.printer.integer(self._scratch_size)
        self.writer.line(f"{name} = rows({'LANES' if in_lanes else 'REAL'}, scratch, {start})")
        elements = times(count, integer(self._target.width if in_lanes else 1))
        if not self.has_lanes:
            # The next array starts on a cache line, so that its runs straddle none.
            lines = operation("//", plus(elements, integer(_MOST_IN_A_LINE - 1)), integer(_MOST_IN_A_LINE))
            elements = times(lines, integer(_MOST_IN_A_LINE))
        self._scratch_size = plus(self._scratch_size, elements)

    def _reserve_noise(self, noise_dim: Node) -> None:
        """Normals come in pairs, so steps are drawn in batches that waste none."""
        if self.has_lanes:
            batch, spare = plus(ONE, operation("%", noise_dim, integer(2))), 2
        else:
            batch = operation("max", operation("//", integer(_NORMALS_AT_A_TIME), noise_dim), ONE)
            spare = 2 + 2 * simd.FILL_MULTIPLE
        self.writer.line(f"noise_dim, batch = {self.printer.integer(noise_dim)}, {self.printer.integer(batch)}")
        self._reserve("drawn", plus(times(batch, noise_dim), integer(spare)), in_lanes=True)

    def draw_normals(self, name: str) -> None:
        line, block = self.writer.line, self.writer.block
        with block("if noise.shape[1] > 0"):
            line(f"{name} = {self.rows('noise', '(step - first_step) * noise_dim')}")
        with block("else"):
            with block("if step == drawn_until"):
                line(
                    "drawn_until = min(step - step % batch + batch, last_step)",
                    "first_pair = step * noise_dim >> 1",
                    "pairs = (drawn_until * noise_dim + 1 >> 1) - first_pair",
                )
                if self.has_lanes:
                    with block("for pair in range(pairs)"):
                        line(
                            "drawn[2 * pair], drawn[2 * pair + 1] = normal_pair(LANES, seed, chain, first_pair + pair)"
                        )
                else:
                    line(f"fill_normals(drawn, seed, chain, first_pair, pairs + -pairs % {simd.FILL_MULTIPLE})")
            line(f"{name} = rows(LANES, scratch, (step * noise_dim - 2 * first_pair) * WIDTH)")


def _is_used_as_it_is(buffer: Buffer) -> bool:
    """Data are read through `rows`, which skips Numba's handling of negative indices and can load runs."""
    return buffer.is_integer or buffer.is_double
