"""Jump rates between cells. They are nonnegative, and leave the target at the cell centres exactly invariant.

Diffusion is split into nonnegative parts along lattice directions (Selling's decomposition). Each edge is then fitted
exponentially to the density and to the flow through it (Scharfetter and Gummel). A stream's flow is the difference
of one function at the corners, so that none of it is lost.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np
import sympy as sp
from scipy import sparse
from scipy.special import exprel

from symdiff.errors import ModelError
from symdiff.model.exact import ExplicitForm
from symdiff.tensor.continuity import find_jump
from symdiff.tensor.derivatives import by_symbol
from symdiff.tensor.evaluation import Evaluation
from symdiff.tensor.nodes import Expr
from symdiff.theory.grid.axes import Grid
from symdiff.theory.numerics.rewriting import overflow_safe

_STEEPEST = 5
"""The most by which log p at a corner may exceed that of a cell beside it."""


class JumpProcess:
    """Mass moves at `velocity` and with the stream, and diffuses towards exp(`log_density`)."""

    def __init__(self, model: ExplicitForm, log_density: Expr | None) -> None:
        self.x = x = model.x
        safe = functools.partial(overflow_safe, x=x)
        axes = range(len(x))
        self.log_density = safe(0 if model.log_density is None else log_density)
        self.covariance = model.covariance.applyfunc(safe)
        self.stream = safe(model.stream[0, -1])
        # Halving the cells divides the error by 4, but only by 2 in a direction without noise.
        self.refinement_gain = 1 if sp.simplify(model.covariance.det()) == 0 else 3
        self.velocity = [sp.S.Zero] * len(x)
        if model.log_density is None:
            if any(find_jump(entry, symbol) is not None for entry in model.covariance for symbol in x):
                raise ModelError("the grid needs a continuous σ. Simulate this model with sd.compile instead.")
            divergence = [sum(by_symbol(model.covariance[i, j], x[j]) for j in axes) for i in axes]
            self.velocity = [safe(model.drift[i] - divergence[i] / 2) for i in axes]
        has_varying_noise = len(x) == 1 and model.log_density is None and model.covariance.has(*x)
        self._drift_on_line = safe(model.drift[0]) if has_varying_noise else None
        self._must_be_defined = [self.log_density, *map(safe, model.sigma), *self.velocity]

    def evaluation(self, places: list[np.ndarray]) -> Evaluation:
        return Evaluation(self.x, np.meshgrid(*places, indexing="ij", sparse=True))

    def is_defined(self, values: Evaluation) -> np.ndarray:
        return np.all([np.abs(values(expr)) < 1e200 for expr in self._must_be_defined], axis=0)

    def is_undefined(self, values: Evaluation) -> np.ndarray:
        """Unlike `~is_defined`, this does not count an overflow."""
        return np.any([np.isnan(values(expr)) for expr in self._must_be_defined], axis=0)

    def rates(self, grid: Grid) -> tuple[sparse.csr_array, np.ndarray]:
        """The generator, whose rows sum to 0, and which cells are in the model's domain."""
        with np.errstate(all="ignore"):
            values = self.evaluation(grid.centres)
            inside = self.is_defined(values)
            if self._drift_on_line is not None:
                return self._matching_moments(grid, values, inside), inside
            log_density = np.where(inside, values(self.log_density), -np.inf)
            log_mass = (log_density + np.log(grid.volumes)).ravel()
            # One sparse matrix carries both: conductance as the real part, and outward flow as the imaginary part.
            edges = (self._conductances(grid, values, inside) + 1j * self._flows(grid, log_density)).tocoo()
            source, target = edges.coords
            diffusive, flow = edges.data.real / exprel(log_mass[source] - log_mass[target]), edges.data.imag
            rates = np.where(np.abs(flow) < 50 * diffusive, diffusive / exprel(-flow / diffusive), np.maximum(flow, 0))
        rates = np.where(inside.ravel()[source] & inside.ravel()[target], rates, 0)
        if not np.isfinite(rates).all():
            raise ModelError(
                "the coefficients are not finite on the grid. Simulate this model with sd.compile instead."
            )
        jumps = sparse.csr_array((rates, (source, target)), shape=edges.shape)
        return jumps - sparse.diags_array(jumps.sum(axis=1)), inside

    def _matching_moments(self, grid: Grid, values: Evaluation, inside: np.ndarray) -> sparse.csr_array:
        """On a line, jumps whose mean is exactly b. Fitted fluxes miss that beside a point where the noise vanishes."""
        drift, variance = values(self._drift_on_line), values(self.covariance[0, 0])
        gaps = np.diff(grid.centres[0])
        below, above = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
        # The least variance that keeps both rates positive is blended in smoothly, and vanishes as the square of a gap.
        carried = np.abs(drift) * np.where(drift > 0, above, below)
        variance = np.where(carried > 0, carried / np.tanh(carried / variance), variance)
        up = (variance + drift * below) / (above * (above + below))
        down = (variance - drift * above) / (below * (above + below))
        for end, rates, inward in (0, up, drift), (-1, down, -drift):
            # Where the variance falls to 0 across the last half cell, only the drift leads away from the wall.
            at_wall = self.evaluation([grid.faces[0][[end]]])(self.covariance[0, 0])[0]
            if not at_wall > 1e-3 * values(self.covariance[0, 0])[end]:
                rates[end] = max(inward[end], 0) / gaps[end]
        is_open = inside[1:] & inside[:-1]
        sideways = [np.where(is_open, np.maximum(rates, 0), 0) for rates in (down[1:], up[:-1])]
        jumps = sparse.diags_array(sideways, offsets=[-1, 1], format="csr")
        return jumps - sparse.diags_array(jumps.sum(axis=1))

    def _conductances(self, grid: Grid, values: Evaluation, inside: np.ndarray) -> sparse.csr_array:
        dim, size = len(self.x), inside.size
        widths = np.meshgrid(*grid.widths, indexing="ij")
        tensor = np.empty((size, dim, dim))
        for i, j in itertools.product(range(dim), repeat=2):
            tensor[:, i, j] = np.where(inside, values(self.covariance[i, j]) / (2 * widths[i] * widths[j]), 0).ravel()
        parts = [(tensor[:, 0, 0], np.ones((size, 1), int))] if dim == 1 else _selling(tensor, np.sqrt(grid.count))
        cells, total = np.indices(grid.shape).reshape(dim, -1), sparse.csr_array((size, size))
        for (weight, offset), sign in itertools.product(parts, (1, -1)):
            targets = cells + sign * offset.T
            (kept,) = np.nonzero((weight > 0) & ((targets >= 0) & (targets < grid.count)).all(axis=0))
            places = kept, np.ravel_multi_index(tuple(targets[:, kept]), grid.shape)
            total += sparse.csr_array((weight[kept] / 2, places), shape=total.shape)
        return total + total.T

    def _flows(self, grid: Grid, log_density: np.ndarray) -> sparse.csr_array:
        """The flow from each cell to its neighbours, as a share of the cell's own mass."""
        numbers = np.arange(log_density.size).reshape(grid.shape)
        total = sparse.csr_array((numbers.size, numbers.size))
        for axis in range(len(self.x)):
            lower, upper = (np.delete(numbers, end, axis) for end in (-1, 0))
            for source, target, sign in (lower, upper, 1), (upper, lower, -1):
                flow = self._through_faces(grid, axis, log_density, log_density.ravel()[source])
                share = np.where(np.isfinite(flow), sign * flow / grid.volumes.ravel()[source], 0)
                total += sparse.csr_array((share.ravel(), (source.ravel(), target.ravel())), shape=total.shape)
        return total

    def _through_faces(self, grid: Grid, axis: int, log_density: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The flow through the inner faces normal to an axis, over exp(reference)."""
        if self.stream == 0:
            places = [grid.faces[axis][1:-1] if other == axis else grid.centres[other] for other in range(len(self.x))]
            widths = np.expand_dims(grid.widths[axis], tuple(other for other in range(len(self.x)) if other != axis))
            return self.evaluation(places)(self.velocity[axis]) * np.delete(grid.volumes / widths, 0, axis)
        padded = np.pad(log_density, 1, constant_values=-np.inf)
        around = np.array([padded[1:, 1:], padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]])
        corners = np.delete(np.minimum(around.mean(axis=0), around.min(axis=0) + _STEEPEST), [0, -1], axis)
        stream = np.delete(self.evaluation(grid.faces)(self.stream), [0, -1], axis)
        first, second = (
            np.nan_to_num(np.delete(stream, end, 1 - axis) * np.exp(np.delete(corners, end, 1 - axis) - reference))
            for end in (-1, 0)
        )
        return (second - first) / 2 * (-1) ** axis


def _selling(tensor: np.ndarray, longest: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each 2×2 tensor as Σ weight·e·eᵀ over three integer vectors. A weight is negative only if e got too long."""
    basis = np.tile(np.array([[[1, 0]], [[0, 1]], [[-1, -1]]]), (1, len(tensor), 1))
    triples = (0, 1, 2), (1, 2, 0), (2, 0, 1)

    def product(i: int, j: int) -> np.ndarray:
        return np.einsum("ni,nij,nj->n", basis[i], tensor, basis[j])

    has_changed = True
    while has_changed:
        has_changed = False
        for i, j, k in triples:
            acute = product(i, j) > 1e-12 * (product(i, i) + product(j, j))
            acute &= np.abs(basis[i] - basis[j]).max(axis=1) <= longest
            basis[k, acute] = basis[i, acute] - basis[j, acute]
            basis[i, acute] *= -1
            has_changed |= bool(acute.any())
    return [(-product(i, j), basis[k, :, ::-1] * [1, -1]) for i, j, k in triples]
