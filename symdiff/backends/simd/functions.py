"""The mathematical functions that kernels call, on vectors and scalars alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core import types

from symdiff.backends.simd import exponential, logarithmic, operators, special, trigonometric, values
from symdiff.backends.simd.kinds import Argument, common_kind, primitive
from symdiff.backends.simd.routines import through_libm
from symdiff.backends.simd.values import Value, intrinsic, select


def _lanewise(name: str, algorithm: Callable[..., Value]) -> Any:
    def emit(kind: types.Type, *arguments: Argument) -> Value:
        return algorithm(*(argument.to(kind) for argument in arguments))

    emit.__name__ = name
    return primitive(common_kind)(emit)


def _from_libm(name: str) -> Any:
    return _lanewise(name, partial(through_libm, name))


fma = _lanewise("fma", values.fma)
sqrt = _lanewise("sqrt", values.sqrt)
absolute = _lanewise("absolute", abs)
sign = _lanewise("sign", lambda x: select(x > 0, 1, select(x < 0, -1, x)))
minimum = _lanewise("minimum", operators.minimum)
maximum = _lanewise("maximum", operators.maximum)
floor = _lanewise("floor", partial(intrinsic, "floor"))
ceil = _lanewise("ceil", partial(intrinsic, "ceil"))

exp = _lanewise("exp", exponential.exp)
expm1 = _lanewise("expm1", exponential.expm1)
sinh = _lanewise("sinh", exponential.sinh)
cosh = _lanewise("cosh", exponential.cosh)
tanh = _lanewise("tanh", exponential.tanh)
sigmoid = _lanewise("sigmoid", exponential.sigmoid)

log = _lanewise("log", logarithmic.log)
log1p = _lanewise("log1p", logarithmic.log1p)
softplus = _lanewise("softplus", logarithmic.softplus)
log_cosh = _lanewise("log_cosh", logarithmic.log_cosh)
power = _lanewise("power", logarithmic.power)

sin = _lanewise("sin", trigonometric.sin)
cos = _lanewise("cos", trigonometric.cos)
tan = _lanewise("tan", trigonometric.tan)
sinpi = _lanewise("sinpi", trigonometric.sinpi)
cospi = _lanewise("cospi", trigonometric.cospi)
atan = _lanewise("atan", trigonometric.atan)

erf = _lanewise("erf", special.erf)
erfc = _lanewise("erfc", special.erfc)
erfcx = _lanewise("erfcx", special.erfcx)
log_erfc = _lanewise("log_erfc", special.log_erfc)
digamma = _lanewise("digamma", special.digamma)
trigamma = _lanewise("trigamma", special.trigamma)

asin = _from_libm("asin")
acos = _from_libm("acos")
atan2 = _from_libm("atan2")
asinh = _from_libm("asinh")
acosh = _from_libm("acosh")
atanh = _from_libm("atanh")
lgamma = _from_libm("lgamma")
gamma = _from_libm("tgamma")
