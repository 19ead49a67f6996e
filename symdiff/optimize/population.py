"""The search: populations of chains that jump, diffuse and compete, started afresh at several scales."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symdiff.optimize import jumps
from symdiff.optimize.chains import Chains, Scales
from symdiff.optimize.descent import Descent
from symdiff.optimize.metric import lengths
from symdiff.optimize.objective import Objective

_ROUNDS_BETWEEN_DESCENTS = 4
_MOST_IDLE_ROUNDS = 12
_REPLACED_SHARE = 0.1
_BRIEF_DESCENT = 60
_RESOLUTION = 1e-8
"""A population that has shrunk by this factor has nothing to add to a descent."""
_MOST_GROWTH = 4


class Region(NamedTuple):
    """Where a population starts: within about `factor` times a length, around the start or the best point."""

    length: str
    factor: float
    is_around_best: bool
    keeps_best: bool = False


# Nothing tells the scale of a problem for certain, so restarts try in turn each length that might.
REGIONS = (
    Region("size", 1, False),
    Region("size", 10, True),
    Region("unit", 3, True),
    Region("size", 0.1, True, keeps_best=True),
    Region("travel", 2, False),
    Region("size", 100, False),
    Region("size", 1, True),
    Region("unit", 30, False),
)
_REGIONS_AT_GIVEN_SCALE = (Region("given", 1, False), Region("given", 1, True), Region("given", 0.1, True, True))


@dataclasses.dataclass
class Search:
    """`starts` has shape (n, d). `descends` allows the use of quasi-Newton descent."""

    objective: Objective
    chains: Chains
    random: np.random.Generator
    starts: np.ndarray
    scale: float | None
    count: int
    steps: int
    may_grow: bool
    descends: bool

    def restarts(self) -> Iterator[Iterator[None]]:
        """For each restart, an iterator that takes its rounds. There is no end to them."""
        self._descend(self.objective.best_x, self._length("size") / 100, 4 * _BRIEF_DESCENT)
        yield iter(())  # a descent that has run away already is then reported, before its length is used as a scale
        regions = REGIONS if self.scale is None else _REGIONS_AT_GIVEN_SCALE
        for number, region in enumerate(itertools.cycle(regions)):
            growth = min(2 ** (number // len(REGIONS)), _MOST_GROWTH) if self.may_grow else 1
            radius = region.factor * self._length(region.length)
            points = self._scatter(region, radius, growth * self.count)
            shares = self.random.dirichlet(16 * jumps.USUAL_SHARES) if number else jumps.USUAL_SHARES
            yield self._evolve(points, radius, shares)

    def _length(self, kind: str) -> float:
        travel = root_mean_square(self.objective.best_x - self.starts)
        size = max(root_mean_square(self.starts), travel) or 1.0
        return self.scale or {"size": size, "travel": travel or size, "unit": 1.0}[kind]

    def _scatter(self, region: Region, radius: float, count: int) -> np.ndarray:
        """Half of the cloud is round, and half has the shape of the metric, in case the units of x differ."""
        best = self.objective.best_x
        offsets = self.random.standard_normal((count, len(best)))
        shaped = self.chains.metric.stretch(offsets[::2])
        offsets[::2] = shaped / root_mean_square(shaped)
        offsets *= radius * jumps.log_uniform(self.random, 0.2, 2, count)[:, None]
        if region.keeps_best:
            offsets[0] = 0
        return offsets + (best if region.is_around_best else np.resize(self.starts, offsets.shape))

    def _evolve(self, points: np.ndarray, radius: float, shares: np.ndarray) -> Iterator[None]:
        values = self.objective(points)[0]
        progress = _Progress()
        settled_value = np.nan
        for round_number in itertools.count(1):
            order = values.argsort(kind="stable")
            points, values = points[order], values[order]
            scales, extent = self._measure(points, values, radius)
            if round_number > 1 and (progress.has_stalled(values[0], scales.spread) or extent < _RESOLUTION * radius):
                break
            self._advance(points, values, scales, radius, shares if round_number > 1 else None)
            if round_number % _ROUNDS_BETWEEN_DESCENTS == 0:
                leader = values.argmin()
                self._splice(points, values, leader)
                if self.descends and values[leader] != settled_value:
                    descent = self._descend(points[leader], extent / 1000, _BRIEF_DESCENT)
                    points[leader], values[leader] = descent.point, descent.value
                    settled_value = descent.value if descent.is_finished else np.nan
            yield
        self._descend(points[0], radius * 1e-6, 500 + 10 * points.shape[1])

    def _measure(self, points: np.ndarray, values: np.ndarray, radius: float) -> tuple[Scales, float]:
        """The scales of a sorted population, and the typical distance from its leader."""
        finite = values[np.isfinite(values)]
        spread = finite[len(finite) // 2] - finite[0] if len(finite) else 0.0
        offsets = points - points[0]
        extent = _middle(lengths(offsets))
        reach = _middle(lengths(self.chains.metric.shrink(offsets)))
        return Scales(spread, reach or radius, max(radius, extent)), extent

    def _advance(
        self, points: np.ndarray, values: np.ndarray, scales: Scales, radius: float, shares: np.ndarray | None
    ) -> None:
        """One round, in place. A member gives way only to its own chain's result, which keeps the population varied."""
        if shares is None:
            starts, has_stayed = points, np.ones(len(points), dtype=bool)
        else:
            kept = len(points) - int(_REPLACED_SHARE * len(points))
            points[kept:], values[kept:] = points[: len(points) - kept], values[: len(points) - kept]
            starts, has_stayed = jumps.jump(self.random, points, shares, radius)
        ends, end_values = self.chains.diffuse(self.random, starts, has_stayed, scales, self.steps)
        is_better = end_values < values
        points[is_better], values[is_better] = ends[is_better], end_values[is_better]

    def _splice(self, points: np.ndarray, values: np.ndarray, leader: np.intp) -> None:
        donors = self.random.permutation(points)[: max(len(points) * self.steps // 256, 1)]
        point, value = jumps.splice(self.objective, self.random, points[leader], donors[: len(points) // 2 + 1])
        if value < values[leader]:
            points[leader], values[leader] = point, value

    def _descend(self, point: np.ndarray, reach: float, evaluations: int) -> Descent:
        descent = Descent(self.objective, point.copy(), self.chains.metric.precondition, reach)
        return descent.run(evaluations if self.descends else 0)


class _Progress:
    """Tells when neither the leader nor the middle of a population is getting anywhere."""

    def __init__(self) -> None:
        self._best = self._middle = np.inf
        self._idle_rounds = 0

    def has_stalled(self, best: float, spread: float) -> bool:
        if best < self._best - spread / 1000 or best + spread < self._middle - spread / 4:
            self._idle_rounds, self._middle = 0, best + spread
        else:
            self._idle_rounds += 1
        self._best = best
        return self._idle_rounds >= _MOST_IDLE_ROUNDS or 0 < spread <= 1e-12 * abs(best)


def _middle(values: np.ndarray) -> float:
    return np.sort(values)[len(values) // 2]


def root_mean_square(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array))))
