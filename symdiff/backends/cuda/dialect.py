"""Print a program for CUDA: one chain a thread.

The chain is the last index of every array, so the threads of a warp touch adjacent addresses. If the grid has fewer
threads than there are chains, a thread takes several in turn.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from symdiff.backends import frame
from symdiff.backends.printer import Printer
from symdiff.backends.writer import Writer
from symdiff.loops import integers
from symdiff.loops.nodes import CHAIN, CONSTANT, Buffer, Node
from symdiff.loops.program import Stepper, Target

_CALLED_NAME = re.compile(r"(?<![\w.])\w+(?=\()")
_DEFINED_IN_MODULE = {"LANES", "advance", "float32", "float64", "fma", "max", "min", "range", "uint64"}
_NOISE = {"normal_pair", "uniform"}


def choose_target(dtype: str, chains: int | None) -> Target:
    """One kind of kernel serves any number of chains."""
    return Target("cuda", dtype)


def print_stepper(program: Stepper, target: Target) -> tuple[str, Node]:
    """A module that defines `advance` and the `SIGNATURE` to compile it for, and the scratch rows of one thread."""
    dialect = _Cuda(program, target.dtype)
    arguments = ", ".join([frame.ARGUMENTS, *(buffer.name for buffer in program.inputs)])
    # Threads share no temporaries: each works out for itself even what is the same for all chains.
    local = frame.local_buffers(program, list(program.body.stored))
    with dialect.writer.block(f"def advance({arguments})", CONSTANT):
        dialect.writer.line("fma = cuda.fma", "thread = cuda.grid(1)")
        scratch_size = dialect.allocate(local)
        frame.Frame(program, dialect, local).write()
    return _module(dialect.writer.text(), program, target.dtype), scratch_size


def _module(function: str, program: Stepper, dtype: str) -> str:
    library = sorted(set(_CALLED_NAME.findall(function)) - _DEFINED_IN_MODULE - _NOISE)
    types = [frame.argument_types(dtype, scratch=f"{dtype}[:, ::1]")]
    types += [f"{buffer.element_type(dtype)}[::1]" for buffer in program.inputs]
    header = [
        "from math import inf, nan\n",
        "from numba import cuda, float32, float64, uint64\n",
        f"from symdiff.backends.cuda.library import {', '.join(library)}",
        f"from symdiff.backends.cuda.noise import normal_pair_{dtype} as normal_pair, uniform_{dtype} as uniform\n",
        f"LANES, DOUBLES = {dtype}, float64",
        f'SIGNATURE = "void({", ".join(types)})"',
    ]
    return "\n".join([*header, "\n", function])


class _Cuda:
    """The `frame.Dialect` of CUDA."""

    has_lanes = False

    def __init__(self, program: Stepper, dtype: str) -> None:
        self._program = program
        self.writer = Writer()
        self.printer = Printer(self.writer, dtype, [*program.rows, *program.body.stored])

    def allocate(self, local: list[Buffer]) -> Node:
        """Give memory to the `local` buffers, the temporaries and the normals. Return how much of it is scratch."""
        program, used = self._program, integers.ZERO
        private = [*local, *frame.local_buffers(program, [program.noise])]
        for buffer in dict.fromkeys([*private, *program.body.stored, program.noise]):
            if buffer in private:
                self.writer.line(f"{buffer.name} = {self.local_rows(int(integers.known_size(buffer)))}")
            elif buffer not in program.rows:
                self.writer.line(f"{buffer.name} = scratch[{self.printer.integer(used)} :, thread]")
                used = integers.plus(used, integers.size(buffer))
        return used

    @contextlib.contextmanager
    def chains(self) -> Iterator[None]:
        with self.writer.block("for column in range(thread, state.shape[2], cuda.gridsize(1))", CHAIN):
            self.writer.line("chain = first_chain + uint64(column)", "even = odd = LANES(0)")
            yield

    def rows(self, array: str, first_row: str, *, is_double: bool = False) -> str:
        return f"{array}[0, {first_row} :, column]"

    def local_rows(self, count: int) -> str:
        return f"cuda.local.array({count}, LANES)"

    def draw_normals(self, name: str) -> None:
        line, block = self.writer.line, self.writer.block
        count = self.printer.factor(integers.size(self._program.noise))
        with block("if noise.shape[1] > 0"), block(f"for row in range({count})"):
            line(f"{name}[row] = noise[0, (step - first_step) * {count} + row, column]")
        with block("else"), block(f"for row in range({count})"):
            line(f"position = step * {count} + row")
            # The second of a pair waits for its turn, which may come in the next step.
            with block("if position & 1 == 0 or (row == 0 and step == first_step)"):
                line("even, odd = normal_pair(LANES, seed, chain, position >> 1)")
            line(f"{name}[row] = odd if position & 1 else even")
