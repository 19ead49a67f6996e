"""The double sum of the Stein kernel over an inverse multiquadric, with one point of each pair in a SIMD lane."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import config

from symdiff.backends import simd
from symdiff.backends.cache import load

# A row of `points` holds a weight, x, b and m. `block` holds `width` such rows, transposed.
_SOURCE = """
from symdiff.backends.cache import kernel
from symdiff.backends.simd import lane_sum, lanes, rows, splat, sqrt

LANES, ONE = lanes("float64", {width}), lanes("float64", 1)


@kernel("float64(float64[:, ::1], float64[:, ::1], float64[:, ::1], int64)")
def against_block(points, block, scratch, d):
    y, z = rows(LANES, block, 0), rows(LANES, scratch, 0)
    zero = splat(LANES, 0.0)
    at_b, at_m = 1 + d, 1 + 2 * d
    total = zero
    for i in range(points.shape[0]):
        x = rows(ONE, points, i * points.shape[1])
        square, drifts, cross, trace, quintic = zero, zero, zero, zero, zero
        for r in range(d):
            z[r] = x[1 + r] - y[1 + r]
            square = square + z[r] * z[r]
            drifts = drifts + x[at_b + r] * y[at_b + r]
{products}
        k2 = 1.0 / (1.0 + square)
        total = total + x[0] * sqrt(k2) * (4.0 * drifts + k2 * (2.0 * cross + trace - 3.0 * k2 * quintic))
    return lane_sum(total * y[0])
"""
_PRODUCTS = {
    "diagonal": """\
        for r in range(d):
            both = x[at_m + r] * y[at_m + r]
            cross = cross + z[r] * (x[at_b + r] * y[at_m + r] - y[at_b + r] * x[at_m + r])
            trace, quintic = trace + both, quintic + both * z[r] * z[r]""",
    # In place of m, a row holds m·x and then tr(m·mᵀ).
    "constant": """\
        trace = y[at_m + d]
        for r in range(d):
            m_z = x[at_m + r] - y[at_m + r]
            cross, quintic = cross + m_z * (x[at_b + r] - y[at_b + r]), quintic + m_z * m_z""",
    "dense": """\
        for r in range(d):
            mx_z, my_z = zero, zero
            for c in range(d):
                mx, my = x[at_m + r * d + c], y[at_m + r * d + c]
                mx_z, my_z, trace = mx_z + mx * z[c], my_z + my * z[c], trace + mx * my
            cross, quintic = cross + (x[at_b + r] * my_z - y[at_b + r] * mx_z), quintic + mx_z * my_z""",
}
_WORK_A_CALL = 2e8
"""Multiplications. A call must be brief, since Ctrl-C is seen only between calls."""


def double_sum(points: np.ndarray, dim: int, kind: str, threads: int | None) -> float:
    """Σᵢⱼ wᵢwⱼ k₀(xᵢ, xⱼ). A row of `points` holds w, x, b and then m, in the form that `kind` names."""
    count, columns = points.shape
    width = simd.best_width("float64") // 2
    against_block = load(_SOURCE.format(width=width, products=_PRODUCTS[kind])).against_block
    stride = max(1, int(_WORK_A_CALL / (columns * width)))

    def blocks_from(first: int, step: int) -> list[float]:
        sums, scratch = [], np.empty((dim, width))
        for start in range(first * width, count, step * width):
            own, block = points[start : start + width], np.zeros((columns, width))
            block[:, : len(own)] = own.T
            sums.append(against_block(own, block, scratch, dim))
            for row in range(0, start, stride):
                if is_abandoned:
                    return sums
                sums.append(2 * against_block(points[row : min(row + stride, start)], block, scratch, dim))
        return sums

    is_abandoned = False
    workers = min(threads or config.NUMBA_NUM_THREADS, math.ceil(count / width))
    with ThreadPoolExecutor(workers, thread_name_prefix="symdiff") as pool:
        try:
            parts = [value for sums in pool.map(blocks_from, range(workers), [workers] * workers) for value in sums]
        finally:
            is_abandoned = True
    # An exact sum does not depend on how the blocks were shared out.
    return math.fsum(parts) if np.isfinite(parts).all() else math.nan
