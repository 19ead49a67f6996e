"""Small kernels that expose the device library. Importing this module does not import Numba."""

import functools
import os
import sys
import warnings

import numpy as np

BINARY = ("power", "atan2", "minimum", "maximum")


def choose_the_simulator():
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    # The simulator spins while its threads queue for one lock, so each turn at the lock can cost a whole interval.
    sys.setswitchinterval(1e-5)
    warnings.filterwarnings("ignore", "overflow|invalid value|divide by zero")  # a device would say nothing


def function_names():
    """All that the CPU's library offers, since a kernel may call any of it. A kernel takes fma from `cuda`."""
    from symdiff.backends import simd

    return sorted(set(simd.__all__) & set(vars(simd.functions)) - {"fma"})


def load(source):
    from symdiff.backends import cache

    return cache.load(source)


@functools.cache
def functions_module(dtype):
    """Its kernel applies the function numbered `which`."""
    lines = [
        "from symdiff.backends.cuda import library",
        f'SIGNATURE = "void(int64, {dtype}[::1], {dtype}[::1], {dtype}[::1])"',
        "def apply(which, x, y, out):",
        "    for i in range(len(x)):",
    ]
    for number, name in enumerate(function_names()):
        arguments = "x[i], y[i]" if name in BINARY else "x[i]"
        lines += [f"        if which == {number}:", f"            out[i] = library.{name}({arguments})"]
    return load("\n".join(lines))


@functools.cache
def _compiled(module, name):
    from numba import cuda

    return cuda.jit(module.SIGNATURE)(getattr(module, name))


def _launch(module, name, *arguments):
    """Run one thread, and return the last argument."""
    from numba import cuda

    arguments = [cuda.to_device(value) if isinstance(value, np.ndarray) else value for value in arguments]
    _compiled(module, name)[1, 1](*arguments)
    return arguments[-1].copy_to_host()


def apply(name, x, y=None):
    y = x if y is None else y
    return _launch(functions_module(x.dtype.name), "apply", function_names().index(name), x, y, np.empty_like(x))


_DRAW = """
from numba import {dtype}, uint64
from symdiff.backends.cuda.noise import normal_pair_{dtype} as normal_pair, uniform_{dtype} as uniform
SIGNATURE = "void(uint64, uint64, int64, {dtype}[:, :, ::1])"
def draw(seed, first_chain, first, out):
    for i in range(out.shape[0]):
        for column in range(out.shape[2]):
            chain = first_chain + uint64(column)
            out[i, 0, column], out[i, 1, column] = normal_pair({dtype}, seed, chain, first + i)
            out[i, 2, column] = uniform({dtype}, seed, chain, first + i)
"""


def draw(dtype, seed, first_chain, first, count, chains):
    """Return the two normals and the uniform, with shape (count, 3, chains)."""
    table = np.empty((count, 3, chains), dtype)
    return _launch(load(_DRAW.format(dtype=dtype)), "draw", np.uint64(seed), np.uint64(first_chain), first, table)
