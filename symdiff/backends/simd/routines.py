"""Emit an algorithm once in a module, as an LLVM function, however often a kernel uses it."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

from llvmlite import ir
from numba.core import cgutils

from symdiff.backends.simd.values import FLOAT64, INT32, Value, any_lane, call, select

MOST_INLINED_CALLS = 16
"""Past this many uses, copies of a routine cost more in compile time and instruction cache than calls do."""


def call_routine(name: str, body: Callable[..., Value], *arguments: Value, inline: bool = True) -> Value:
    """Call the function `name`, which `body` defines on first use. `name` need not tell argument types apart."""
    caller = arguments[0].builder
    name = ".".join(["symdiff", name, *(argument.suffix for argument in arguments)])
    function = caller.module.globals.get(name)
    if function is None:
        function = _define(caller.module, name, body, [argument.ir.type for argument in arguments])
    function.calls += 1
    function.attributes.clear()
    function.attributes.add("alwaysinline" if inline and function.calls <= MOST_INLINED_CALLS else "noinline")
    return Value(caller, caller.call(function, [argument.ir for argument in arguments]))


def _define(module: ir.Module, name: str, body: Callable[..., Value], types: list[ir.Type]) -> ir.Function:
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), name)
    function.linkage = "internal"
    function.calls = 0
    builder = ir.IRBuilder(function.append_basic_block())
    result = body(*(Value(builder, argument) for argument in function.args)).ir
    builder.ret(result)
    # The type of the result is known only now.
    function.ftype.return_type = function.return_value.type = result.type
    return function


def routine(body: Callable[..., Value]) -> Callable[..., Value]:
    """Make each use of `body` a call to one shared function."""

    @wraps(body)
    def caller(*arguments: Value) -> Value:
        return call_routine(body.__name__, body, *arguments)

    return caller


def through_libm(name: str, *arguments: Value) -> Value:
    """Apply the C library's float64 function `name` lane by lane."""

    def on_scalars(*scalars: Value) -> Value:
        doubles = [scalar.with_precision(FLOAT64).ir for scalar in scalars]
        return call(scalars[0].builder, name, FLOAT64, *doubles).with_precision(scalars[0].element)

    def on_vectors(*vectors: Value) -> Value:
        first, builder = vectors[0], vectors[0].builder
        slots = [cgutils.alloca_once_value(builder, vector.ir) for vector in vectors]
        with cgutils.for_range(builder, INT32(first.width)) as loop:
            lanes = [builder.gep(builder.bitcast(slot, first.element.as_pointer()), [loop.index]) for slot in slots]
            builder.store(on_scalars(*(first.new(builder.load(lane)) for lane in lanes)).ir, lanes[0])
        return first.new(builder.load(slots[0]))

    if arguments[0].width == 1:
        return on_scalars(*arguments)
    return call_routine(f"libm.{name}", on_vectors, *arguments, inline=False)


def patched(usual: Value, is_rare: Value, rare: Callable[[], Value]) -> Value:
    """Replace the lanes where `is_rare`, computing their values only if there are any."""
    builder = usual.builder
    needed = any_lane(is_rare)
    usual_block = builder.block
    with builder.if_then(needed.ir, likely=False):
        mixed = select(is_rare, rare(), usual)
        rare_block = builder.block
    result = builder.phi(usual.ir.type)
    result.add_incoming(usual.ir, usual_block)
    result.add_incoming(mixed.ir, rare_block)
    return usual.new(result)
