"""Unchecked loads and stores of lanes, for use in kernels."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from symdiff.backends.simd.kinds import (
    Argument,
    common_kind,
    declare,
    dtype_of,
    implement,
    kind_of,
    llvm_type,
    primitive,
    width_of,
)
from symdiff.backends.simd.values import FLOAT32, INT32, Value, at_least, at_most, call

CACHE_LINE = 64


class Rows(types.Type):
    """A pointer to consecutive values of one kind. It does not keep its array alive."""

    def __init__(self, kind: types.Type) -> None:
        self.kind = kind
        super().__init__(f"rows({kind})")


@register_model(Rows)
class _RowsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, rows: Rows) -> None:
        super().__init__(manager, rows, llvm_type(dtype_of(rows.kind)).as_pointer())


def _alignment(kind: types.Type) -> int:
    return dtype_of(kind).bitwidth // 8


def _address(rows: Argument, offset: Value, kind: types.Type) -> ir.Value:
    return rows.builder.bitcast(rows.builder.gep(rows.ir, [offset.ir]), llvm_type(kind).as_pointer())


def load(rows: Argument, offset: Value, kind: types.Type) -> Value:
    return offset.new(rows.builder.load(_address(rows, offset, kind), align=_alignment(kind)))


def store(rows: Argument, offset: Value, kind: types.Type, value: Value) -> None:
    rows.builder.store(value.ir, _address(rows, offset, kind), align=_alignment(kind))


def _view(kind: types.TypeRef, array: types.Type, offset: types.Type) -> Rows | None:
    fits = isinstance(array, types.Array) and array.layout == "C" and array.dtype == dtype_of(kind.instance_type)
    return Rows(kind.instance_type) if fits and isinstance(offset, types.Integer) else None


@primitive(_view)
def rows(result: Rows, kind: Argument, array: Argument, offset: Argument) -> Value:
    """rows(KIND, array, offset): view a C-contiguous array, from `offset` elements in, as values of a kind."""
    data = array.context.make_array(array.type)(array.context, array.builder, array.ir).data
    return Value(array.builder, array.builder.gep(data, [offset.to(types.int64).ir]))


@primitive(lambda kind, count: Rows(kind.instance_type) if isinstance(count, types.IntegerLiteral) else None)
def stack_rows(result: Rows, kind: Argument, count: Argument) -> Value:
    """stack_rows(KIND, n): room for a literal number of values, unset, on the stack or in registers."""
    builder = count.builder
    with builder.goto_entry_block():
        room = builder.alloca(ir.ArrayType(llvm_type(result.kind), count.type.literal_value))
        room.align = CACHE_LINE
    return Value(builder, builder.bitcast(room, llvm_type(dtype_of(result.kind)).as_pointer()))


def _loaded(rows: types.Type, index: types.Type) -> types.Type | None:
    return rows.kind if isinstance(rows, Rows) and isinstance(index, types.Integer) else None


def _stored(rows: types.Type, index: types.Type, value: types.Type) -> types.Type | None:
    kind = _loaded(rows, index)
    fits = kind is not None and common_kind(value) is not None and width_of(value) in (1, width_of(kind))
    return types.void if fits else None


def _get_row(kind: types.Type, rows: Argument, index: Argument) -> Value:
    return load(rows, index.to(types.int64) * width_of(kind), kind)


def _set_row(result: types.Type, rows: Argument, index: Argument, value: Argument) -> None:
    kind = rows.type.kind
    store(rows, index.to(types.int64) * width_of(kind), kind, value.to(kind))


declare(operator.getitem, _loaded)
implement(operator.getitem, _get_row, Rows, types.Integer)
declare(operator.setitem, _stored)
implement(operator.setitem, _set_row, Rows, types.Integer, types.Any)


def _first_lanes(count: Value, width: int) -> Value:
    # Narrow integers make the comparison take half as many registers.
    count = at_least(at_most(count, width), 0).cast("trunc", INT32)
    return count.constant(0).counting(width) < count


def _whole_or_tail(count: Value, width: int, whole: Callable[[], Any], tail: Callable[[Value], Any]) -> Any:
    """Emit `whole()` for a run that fills the vector, and `tail(mask)` for one that does not."""
    builder = count.builder
    with builder.if_else((count >= width).ir, likely=True) as (if_whole, if_tail):
        with if_whole:
            first, first_block = whole(), builder.block
        with if_tail:
            second, second_block = tail(_first_lanes(count, width)), builder.block
    if first is None:
        return None
    result = builder.phi(first.ir.type)
    result.add_incoming(first.ir, first_block)
    result.add_incoming(second.ir, second_block)
    return count.new(result)


def _run_of(kind: types.TypeRef, rows: types.Type, *integers: types.Type) -> types.Type | None:
    return kind.instance_type if rows == Rows(dtype_of(kind.instance_type)) else None


def _zeros(builder: ir.IRBuilder, kind: types.Type) -> Value:
    return Value(builder, ir.Constant(llvm_type(kind), None))


def _load_run(kind: types.Type, rows: Argument, start: Value, count: Value) -> Value:
    zeros = _zeros(rows.builder, kind)

    def tail(mask: Value) -> Value:
        if zeros.width == 1:
            return zeros
        arguments = _address(rows, start, kind), INT32(_alignment(kind)), mask.ir, zeros.ir
        return call(rows.builder, f"llvm.masked.load.{zeros.suffix}.p0", zeros.ir.type, *arguments)

    return _whole_or_tail(count, zeros.width, lambda: load(rows, start, kind), tail)


@primitive(_run_of)
def load_run(result: types.Type, kind: Argument, rows: Argument, start: Argument, count: Argument) -> Value:
    """load_run(KIND, r, start, count): up to `count` scalars from r[start] on, then zeros."""
    return _load_run(result, rows, start.to(types.int64), count.to(types.int64))


def _run_stored(rows: types.Type, start: types.Type, count: types.Type, value: types.Type) -> types.Type | None:
    return types.void if isinstance(rows, Rows) and width_of(rows.kind) == 1 and common_kind(value) else None


@primitive(_run_stored)
def store_run(result: types.Type, rows: Argument, start: Argument, count: Argument, value: Argument) -> None:
    """store_run(r, start, count, v): write up to `count` lanes from r[start] on. A scalar is one lane."""
    kind = kind_of(rows.type.kind, width_of(value.type))
    run, offset = value.to(kind), start.to(types.int64)

    def tail(mask: Value) -> None:
        if run.width > 1:
            arguments = run.ir, _address(rows, offset, kind), INT32(_alignment(kind)), mask.ir
            call(rows.builder, f"llvm.masked.store.{run.suffix}.p0", ir.VoidType(), *arguments)

    _whole_or_tail(count.to(types.int64), run.width, lambda: store(rows, offset, kind, run), tail)


@primitive(_run_of)
def gather_run(
    result: types.Type, kind: Argument, rows: Argument, start: Argument, stride: Argument, count: Argument
) -> Value:
    """gather_run(KIND, r, start, stride, count): up to `count` of r[start], r[start + stride], ..., then zeros."""
    builder, width = rows.builder, width_of(result)
    first, step, length = (argument.to(types.int64) for argument in (start, stride, count))
    if width == 1:
        return _load_run(result, rows, first, length)
    zeros = _zeros(builder, result)
    base = first.new(builder.ptrtoint(builder.gep(rows.ir, [first.ir]), first.element))
    addresses = base + first.constant(0).counting(width) * (step * _alignment(result))
    pointers = addresses.cast("inttoptr", rows.ir.type)
    arguments = pointers.ir, INT32(_alignment(result)), _first_lanes(length, width).ir, zeros.ir
    return call(builder, f"llvm.masked.gather.{zeros.suffix}.v{width}p0", zeros.ir.type, *arguments)


@primitive(lambda kind, count: kind_of(types.boolean, width_of(kind.instance_type)))
def first_lanes(result: types.Type, kind: Argument, count: Argument) -> Value:
    """first_lanes(KIND, count): the mask of the first `count` lanes."""
    return _first_lanes(count.to(types.int64), width_of(result))


@primitive(lambda kind, start: kind.instance_type)
def lane_numbers(result: types.Type, kind: Argument, start: Argument) -> Value:
    """lane_numbers(KIND, start): start, start + 1, ... as floats."""
    numbers = start.to(types.float64).counting(width_of(result))
    return numbers.with_precision(FLOAT32) if dtype_of(result) == types.float32 else numbers
