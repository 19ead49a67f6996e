"""Small kernels that expose the SIMD library to NumPy."""

import numpy as np

from symdiff.backends.cache import load

HEADER = """
from symdiff.backends.cache import kernel
from symdiff.backends.simd import *
LANES, ONE = lanes("{dtype}", {width}), lanes("{dtype}", 1)
"""


def module(dtype, width, body):
    return load((HEADER + body).format(dtype=dtype, width=width))


def elementwise(dtype, width, expressions):
    """Compile expressions in x and y into one kernel, and return `evaluate(expression, x, y)`."""
    branches = "".join(
        f"        if which == {k}:\n            out[i] = {expression}\n" for k, expression in enumerate(expressions)
    )
    apply = module(
        dtype,
        width,
        """
@kernel("void(int64, {dtype}[:, ::1])")
def apply(which, table):
    size = table.shape[1]
    xs, ys, out = rows(LANES, table, 0), rows(LANES, table, size), rows(LANES, table, 2 * size)
    for i in range(size // {width}):
        x, y = xs[i], ys[i]
"""
        + branches,
    ).apply

    def evaluate(expression, x, y=0):
        table = np.zeros((3, -(-len(x) // width) * width), dtype)
        table[0, : len(x)], table[1, : len(x)] = x, y
        apply(expressions.index(expression), table)
        return table[2, : len(x)]

    return evaluate


def same_bits(a, b):
    """Equality that tells the zeros apart and takes all NaNs as one."""
    return np.all(((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b)))
