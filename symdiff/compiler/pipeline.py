"""From a traced step to the source of a kernel."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from symdiff.backends import devices
from symdiff.compiler.arguments import Arguments
from symdiff.compiler.freeze import Freezer
from symdiff.compiler.trace import STEP_SIZE, UNIFORM, Step
from symdiff.loops import integers
from symdiff.loops.nodes import CHAIN, EVERY_STEP, STEP, Buffer, Node, select, variable
from symdiff.loops.program import Stepper, Target, optimise
from symdiff.loops.statements import Range, Update
from symdiff.tensor.nodes import Expr, Hidden, substitute
from symdiff.tensor.symbols import Symbols


@dataclasses.dataclass(frozen=True)
class Request:
    """What a kernel must compute, in index notation."""

    symbols: Symbols
    step: Step
    observables: list[Expr]
    objective: Expr | None
    stop: Expr | None


class Variant(NamedTuple):
    """What, apart from the request, decides a kernel's source. Parameters are given by their stand-ins."""

    target: Target
    swept: tuple[Expr, ...] = ()
    scheduled: tuple[Expr, ...] = ()
    follows_schedule: bool = False


class Kernel(NamedTuple):
    program: Stepper
    source: str
    scratch_size: Node
    arguments: Arguments


def build(request: Request, variant: Variant) -> Kernel:
    freezer = Freezer(request.symbols.sizes)
    step = request.step
    carried = [freezer.bind(rows.array, rows.name) for rows in step.carried]
    noise = freezer.bind(step.noise, "w")
    swept = _bind_scalars(freezer, request.symbols, variant)

    def observed(expr: Expr) -> Node:
        # X[n] is judged by the parameters that led to it.
        earlier = {symbol: _before(symbol) for symbol in variant.scheduled}
        return freezer.result(substitute(expr, earlier), "observe")

    observables = tuple(map(observed, request.observables))
    best = None
    if request.objective is not None:
        rows = Buffer("best", (integers.plus(integers.ONE, *carried[0].shape),), EVERY_STEP)
        best = observed(request.objective), rows
    stop = None if request.stop is None else observed(request.stop)

    following = [freezer.array(rows.following, "move") for rows in step.carried]
    fault = freezer.result(step.fault, "move")
    accepted = None if step.accepted is None else freezer.result(step.accepted, "move")
    for buffer, source in zip(carried, following, strict=True):
        freezer.updates += _copy(freezer, buffer, source, "commit", is_masked=variant.target.width > 1)
    freezer.forget_temporaries()
    for buffer, (_, _, initial, _) in zip(carried, step.carried, strict=True):
        if initial is not None:
            source = freezer.array(initial, "prepare")
            freezer.updates += _copy(freezer, buffer, source, "prepare", is_masked=variant.target.width > 1)

    program = Stepper(
        body=optimise(freezer.updates, variant.target, freezer.new_name),
        inputs=freezer.arguments.buffers,
        rows=(*carried, *(best[1:] if best else ()), *swept),
        noise=noise,
        observables=observables,
        best=best,
        stop=stop,
        fault=fault,
        accepted=accepted,
        needs_uniform=step.needs_uniform,
        scheduled=len(variant.scheduled) if variant.follows_schedule else None,
    )
    source, scratch_size = devices.printer_for(variant.target.device).print_stepper(program, variant.target)
    return Kernel(program, source, scratch_size, freezer.arguments)


def _before(symbol: Expr) -> Expr:
    return Hidden(f"{symbol.name} before", **symbol.assumptions0)


def _bind_scalars(freezer: Freezer, symbols: Symbols, variant: Variant) -> list[Buffer]:
    """Tie the scalars that change within a run to the frame's variables. Return the rows of swept parameters."""
    bound = freezer.bound
    bound[STEP_SIZE] = variable("h", STEP) if variant.follows_schedule else variable("step_size")
    bound[UNIFORM] = variable("chance", CHAIN, STEP)
    bound[symbols.time] = variable("time", STEP)
    for position, symbol in enumerate(variant.scheduled):
        bound[symbol] = variable(f"now{position}", STEP)
        bound[_before(symbol)] = variable(f"before{position}", STEP)
    if not variant.swept:
        return []
    rows = Buffer("swept", (integers.integer(len(variant.swept)),), frozenset([CHAIN]))
    for position, symbol in enumerate(variant.swept):
        bound[symbol] = rows.at(integers.integer(position))
    return [rows]


def _copy(freezer: Freezer, rows: Buffer, source: Buffer, phase: str, *, is_masked: bool) -> list[Update]:
    """Copy a temporary into a chain's rows: entry by entry if it was made so, when it can stay in registers."""
    writers = [update for update in freezer.updates if update.buffer is source]
    if all(update.rank == 0 for update in writers):
        places = [(update.target.args, update.box) for update in writers]
    else:
        places = [((integers.index(0),), (Range(integers.ZERO, rows.shape[0]),))]
    copies = []
    for at, box in places:
        value = select(variable("alive", CHAIN, STEP), source.at(*at), rows.at(*at)) if is_masked else source.at(*at)
        copies.append(Update(rows.at(*at), value, box, phase=phase))
    return copies
