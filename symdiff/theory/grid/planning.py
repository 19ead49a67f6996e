"""Choose the box and the stretching of a grid, from coarse runs of the forward equation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from symdiff.errors import ModelError
from symdiff.tensor.evaluation import Evaluation
from symdiff.tensor.nodes import Expr
from symdiff.theory.barriers import holds_back
from symdiff.theory.grid.axes import Axis, Grid, Marginal
from symdiff.theory.grid.exponential import Exponential
from symdiff.theory.grid.jumps import JumpProcess
from symdiff.theory.numerics.quadrature import Integral, integrate
from symdiff.theory.problem import Problem, domain_limits, restricted

MAX_DIM = 2
SIZES = {1: [512 * 2**level for level in range(6)], 2: [40, 80, 160, 320]}
TARGET_ERROR = {1: 1e-5, 2: 1e-3}
QUIET_ERROR = 2e-3
BY_SIMULATION = "To estimate it by simulation, run sd.compile(model) with many chains and average over run.final."

_PILOT_SIZE = {1: 300, 2: 40}
_PILOT_TIMES = np.array([4.0**-5, 4.0**-4, 4.0**-3, 4.0**-2, *np.arange(1, 9) / 8])
_TAIL = 1e-8
_EDGE = 1e-7
_MAX_PILOTS = 10
_SUBCELLS = {1: 16, 2: 4}


@dataclasses.dataclass(frozen=True)
class Start:
    """An initial law: its marginals, its masses on any grid, and the ends of its range on the first axis."""

    marginals: list[Marginal]
    masses: Callable[[Grid], np.ndarray]
    extent: np.ndarray


class Planner:
    def __init__(self, problem: Problem) -> None:
        problem.require_values()
        self.x = problem.written_out.x
        self.dim = len(self.x)
        has_target = problem.written_out.log_density is not None
        self.process = JumpProcess(problem.written_out, problem.supported_log_density if has_target else None)
        self.domain = restricted(sp.S.Zero, domain_limits(*problem.written_out.inputs))
        """0 where the model is defined, and undefined elsewhere."""
        self._target = self._integral_of_target(problem)
        self._barriers, self._drift = list(map(float, problem.barriers)), problem.written_out.drift[0]

    def _integral_of_target(self, problem: Problem) -> Integral | None:
        if problem.written_out.log_density is None:
            return None
        integral = integrate(self.x, self.process.log_density, tolerance=1e-7)
        return integral if np.isfinite(integral.value) and integral.error < 1e-4 else None

    def averages(
        self, expr: Expr, grid: Grid, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Cell averages of a function, which may jump."""
        parts = _SUBCELLS[self.dim] * (2 if may_jump(expr) else 1)
        coordinates = (np.arange(grid.count * parts) + 0.5) / (grid.count * parts)
        places = [np.interp(coordinates, *_both(grid, axis)) for axis in range(self.dim)]
        with np.errstate(all="ignore"):
            values = transform(self.process.evaluation(places)(expr))
        return values.reshape([grid.count, parts] * self.dim).mean(axis=tuple(range(1, 2 * self.dim, 2)))

    def unseen_share_of_target(self, grid: Grid) -> float:
        """How much of p the grid misses, as it would a mode that is narrower than its cells."""
        if self._target is None:
            return 0.0
        log_density = self.process.evaluation(grid.centres)(self.process.log_density) - self._target.log_scale
        return abs(np.nansum(np.exp(log_density) * grid.volumes) / self._target.value - 1)

    def unseen_share_of(self, g: Expr, grid: Grid) -> float:
        """Compare the grid with quadrature, which finds a pole or a narrow feature of g, on one integral."""
        window, box = sp.S.Zero, sp.true
        for symbol, faces in zip(self.x, grid.faces, strict=True):
            width = faces[grid.count * 3 // 4] - faces[grid.count // 4]
            window -= ((symbol - faces[grid.count // 2]) / width) ** 2
            box &= (symbol > faces[0]) & (symbol < faces[-1])
        integral = integrate(self.x, window + sp.Piecewise((0, box)), g, tolerance=1e-3)
        if not np.isfinite(integral.value):
            return np.inf
        on_grid = np.nansum(self.averages(g * sp.exp(window), grid) * grid.volumes)
        return 0.0 if integral.log_scale == -np.inf else abs(on_grid * np.exp(-integral.log_scale) - integral.value) / 4

    def around(self, points: np.ndarray, time: float) -> Start:
        """The law that is uniform on some points."""
        values = Evaluation(self.x, points.T)
        if not self.process.is_defined(values).all():
            stray = points[~self.process.is_defined(values)][0]
            raise ModelError(f"the model is undefined at {stray.tolist()}.")
        noise = [np.sqrt(values(self.process.covariance[axis, axis]).max() * min(time, 1)) for axis in range(self.dim)]
        marginals = []
        for places, spread in zip(points.T, noise, strict=True):
            spread = spread or max(noise) or 1.0
            marginals.append(Marginal(np.array([places.min() - spread, places.max() + spread]), np.array([0.0, 1.0])))

        def masses(grid: Grid) -> np.ndarray:
            """Each point shared among the nearest centres, so that its mean is kept."""
            indices = np.clip(grid.indices(points), 0, grid.count - 1 - 1e-9)
            whole, total = indices.astype(int), np.zeros(grid.shape)
            for corner in np.ndindex(*[2] * self.dim):
                cell = whole + np.array(corner)[:, None]
                np.add.at(total, tuple(cell), np.prod(1 - np.abs(indices - cell), axis=0))
            return total

        return Start(marginals, masses, np.array([points[:, 0].min(), points[:, 0].max()]))

    def forward(self, grid: Grid, start: Start, times: Sequence[float], tolerance: float) -> Iterator[np.ndarray]:
        """The masses of the cells at increasing times."""
        generator, inside = self.process.rates(grid)
        masses = start.masses(grid) * inside
        if not masses.any():
            raise ModelError("the initial law has no mass where the model is defined.")
        masses, advance = masses.ravel() / masses.sum(), Exponential(generator.T, tolerance)
        for interval in np.diff(times, prepend=0):
            # The exact flow keeps masses nonnegative. Its approximation does so only to its tolerance.
            masses = np.maximum(advance(masses, interval), 0)
            yield masses.reshape(grid.shape)

    def axes(self, start: Start, horizon: float, weight: Callable[[Grid], np.ndarray] | None = None) -> list[Axis]:
        """Axes whose ends the process does not reach by the horizon, even where `weight` makes a rare visit count."""
        fixed = [[marginal] for marginal in start.marginals]
        if self._target is not None:
            fixed = [[*others, Marginal.of_integral(self._target, axis)] for axis, others in enumerate(fixed)]
        reaches = np.array([[marginal.quantile([_TAIL, 1 - _TAIL]) for marginal in marginals] for marginals in fixed])
        box = np.stack([reaches[:, :, 0].min(axis=1), reaches[:, :, 1].max(axis=1)], axis=1)
        centre = np.array([marginals[-1].quantile([0.5])[0] for marginals in fixed])
        walls = np.array([[self._wall(centre, axis, side) for side in (-1, 1)] for axis in range(self.dim)])
        walls[0] = np.clip(walls[0], *self._barriers_around(start))
        box += 0.05 * (box - centre[:, None])
        marginals = fixed
        for attempt in range(_MAX_PILOTS):
            box = np.clip(box, walls[:, :1], walls[:, 1:])
            axes = list(map(Axis, box, marginals, box == walls))
            if horizon == 0:
                return axes
            grid = Grid(axes, _PILOT_SIZE[self.dim])
            path = list(self.forward(grid, start, list(horizon * _PILOT_TIMES), 1e-8))
            weighted = path if weight is None else [masses * weight(grid) for masses in path]
            is_reached = np.any([_edge_shares(masses) > _EDGE for masses in weighted], axis=0) & (box != walls)
            marginals = [
                [*fixed[axis], *[grid.marginal(masses, axis, 2 / len(path)) for masses in path]]
                for axis in range(self.dim)
            ]
            if not is_reached.any():
                return list(map(Axis, box, marginals, box == walls))
            box += is_reached * (box - centre[:, None]) * 0.5 * 3**attempt
        raise ModelError(f"no grid is wide enough: the process may explode, or the mean be infinite. {BY_SIMULATION}")

    def _barriers_around(self, start: Start) -> tuple[float, float]:
        """The nearest points on either side that the process cannot pass, as 0 is for geometric Brownian motion."""
        x, (low, high) = self.x[0], start.extent
        below = [place for place in self._barriers if place < low and holds_back(x, self._drift, place, 1)]
        above = [place for place in self._barriers if place > high and holds_back(x, self._drift, place, -1)]
        return max(below, default=-np.inf), min(above, default=np.inf)

    def _wall(self, centre: np.ndarray, axis: int, side: int) -> float:
        """Where the model's domain ends, going from the centre along an axis."""

        def first_outside(places: np.ndarray) -> int | None:
            values = Evaluation(self.x, [places if other == axis else centre[other] for other in range(self.dim)])
            is_undefined = self.process.is_undefined(values)
            return int(np.argmax(is_undefined)) if is_undefined.any() else None

        places = centre[axis] + side * np.append(0, 2.0 ** np.arange(-40, 30, 0.25))
        if not (index := first_outside(places)):
            return side * np.inf
        for _ in range(6):
            places = np.linspace(places[index - 1], places[index], 500)
            index = first_outside(places) or 1
        return places[index - 1]


def may_jump(expr: Expr) -> bool:
    return expr.has(sp.Piecewise, sp.Heaviside, sp.sign, sp.floor, sp.ceiling)


def _both(grid: Grid, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates and places of the faces and centres of an axis."""
    return np.linspace(0, 1, 2 * grid.count + 1), np.sort(np.concatenate([grid.faces[axis], grid.centres[axis]]))


def _edge_shares(masses: np.ndarray) -> np.ndarray:
    edges = [[np.take(masses, end, axis).sum() for end in (0, -1)] for axis in range(masses.ndim)]
    return np.array(edges) / masses.sum()
