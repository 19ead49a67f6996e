"""Numba's types for vectors and masks, and the way to give Numba a function on them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from symdiff.backends.simd.values import BIT, FLOAT32, FLOAT64, Value, shaped

SCALARS = (types.Float, types.Integer, types.Boolean)


class Lanes(types.Type):
    """A vector of floats."""

    def __init__(self, dtype: types.Float, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


class Mask(types.Type):
    """A truth value for each lane."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"mask{width}")


@register_model(Lanes)
@register_model(Mask)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes | Mask) -> None:
        super().__init__(manager, kind, llvm_type(kind))


def lanes(dtype: str, width: int) -> types.Type:
    """Return the kind of value that holds `width` floats. At width 1 it is Numba's own scalar type."""
    if dtype not in ("float64", "float32") or width < 1 or width & (width - 1):
        raise ValueError(f"Lanes hold float64 or float32 and number a power of two, but got {width} of {dtype}.")
    return kind_of(getattr(types, dtype), width)


def kind_of(dtype: types.Type, width: int) -> types.Type:
    if width == 1:
        return dtype
    return Mask(width) if dtype == types.boolean else Lanes(dtype, width)


def width_of(kind: types.Type) -> int:
    return kind.width if isinstance(kind, Lanes | Mask) else 1


def dtype_of(kind: types.Type) -> types.Type:
    return types.boolean if isinstance(kind, Mask) else kind.dtype if isinstance(kind, Lanes) else kind


def llvm_type(kind: types.Type) -> ir.Type:
    element = {types.float64: FLOAT64, types.float32: FLOAT32, types.boolean: BIT}[dtype_of(kind)]
    return shaped(element, width_of(kind))


def common_kind(*operands: types.Type) -> types.Type | None:
    """Return the kind that arithmetic on these operands gives, or None if they do not go together.

    Scalars take the type of the vectors. Among scalars alone float32 wins, as it would if it were a vector, so that
    the same source gives the same bits at every width.
    """
    vectors = {operand for operand in operands if not isinstance(operand, SCALARS)}
    if not vectors:
        return types.float32 if types.float32 in operands else types.float64
    kind = vectors.pop()
    return kind if isinstance(kind, Lanes) and not vectors else None


def common_mask(*operands: types.Type) -> types.Type | None:
    """Return the kind that logic on these operands gives, or None if they do not go together."""
    vectors = {operand for operand in operands if not isinstance(operand, types.Boolean)}
    if not vectors:
        return types.boolean
    kind = vectors.pop()
    return kind if isinstance(kind, Mask) and not vectors else None


@dataclass(frozen=True)
class Argument:
    """An argument of a primitive, at the place where it is called."""

    context: Any
    builder: ir.IRBuilder
    type: types.Type
    ir: ir.Value

    def to(self, kind: types.Type) -> Value:
        """Cast and broadcast to `kind`."""
        if isinstance(self.type, Lanes):
            return Value(self.builder, self.ir).with_precision(llvm_type(kind.dtype))
        if isinstance(self.type, Mask):
            return Value(self.builder, self.ir)
        scalar = self.context.cast(self.builder, self.ir, self.type, dtype_of(kind))
        return Value(self.builder, scalar).broadcast(width_of(kind))


def declare(key: Any, typer: Callable[..., Any]) -> None:
    """Tell Numba that `key` returns the type that `typer` gives for the arguments' types, unless that is None."""

    class Template(AbstractTemplate):
        def generic(self, arguments: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> Any:
            result = None if keywords else typer(*arguments)
            return None if result is None else result(*arguments)

    Template.key = key
    infer_global(key, types.Function(Template))


def implement(key: Any, emit: Callable[..., Any], *pattern: Any) -> None:
    """Tell Numba to compile `key`, for arguments that fit `pattern`, by `emit(result_type, *arguments)`."""

    @lower_builtin(key, *pattern)
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        arguments = [Argument(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
        result = emit(signature.return_type, *arguments)
        if isinstance(result, tuple):
            return context.make_tuple(builder, signature.return_type, [value.ir for value in result])
        return context.get_dummy_value() if result is None else result.ir


def primitive(typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(result_type, *arguments)` into a function of `arguments` that kernels can call.

    It emits LLVM in place, which is far quicker than having Numba compile a Python body.
    """

    def register(emit: Callable[..., Any]) -> Any:
        def stub(*arguments: Any) -> None:
            raise TypeError(f"{emit.__name__} can be called only from compiled code.")

        stub.__name__, stub.__qualname__, stub.__doc__ = emit.__name__, emit.__name__, emit.__doc__
        declare(stub, typer)
        implement(stub, emit, types.VarArg(types.Any))
        return stub

    return register
