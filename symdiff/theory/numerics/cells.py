"""Integrate factor × exp(log weight) on boxes, and bound each box's error. All sizes are kept as logarithms."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import chebyshev

from symdiff.tensor.evaluation import Evaluation, size
from symdiff.tensor.nodes import Expr
from symdiff.theory.numerics.enclosure import HUGE, Anatomy, Enclosure, magnitude

# Clenshaw–Curtis: the ends are nodes, so a kink near the edge of a box is seen.
ORDER = 13
_ABSCISSAE = chebyshev.chebpts2(ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_ABSCISSAE, ORDER - 1))
NODES = (_ABSCISSAE + 1) / 2
WEIGHTS = np.array([0 if degree % 2 else 1 / (1 - degree**2) for degree in range(ORDER)]) @ _TO_COEFFICIENTS
_GAP = np.diff(NODES).max() / 2
_NUMBERS_AT_ONCE = 8_000_000
_POINTS_AT_ONCE = 50_000
_UNBOUNDED = 1e250
_ROUGH = 1e-2
_VAST = 1e6


@dataclasses.dataclass
class Cells:
    """Boxes, with the logarithms of their integrals' positive part, negative part and error."""

    low: np.ndarray
    high: np.ndarray
    positive: np.ndarray
    negative: np.ndarray
    error: np.ndarray
    undefined: np.ndarray
    """The weight of the nodes at which the factor is not a finite number."""
    axis: np.ndarray
    """The axis to cut next."""

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, chosen: np.ndarray) -> Cells:
        return Cells(**{name: values[chosen] for name, values in vars(self).items()})

    def __add__(self, other: Cells) -> Cells:
        return Cells(**{name: np.concatenate([values, vars(other)[name]]) for name, values in vars(self).items()})

    @property
    def mass(self) -> np.ndarray:
        return np.logaddexp(self.positive, self.negative)


class Integrand:
    """factor × exp(log_weight), taken as 0 where the weight is undefined."""

    def __init__(self, x: Sequence[Expr], log_weight: Expr, factor: Expr) -> None:
        self.x, self.log_weight, self.factor = x, log_weight, factor
        self.size = size(log_weight, factor)
        self._anatomy = Anatomy(x, [log_weight, factor])

    def lattice(self, low: np.ndarray, high: np.ndarray) -> Evaluation:
        """An evaluation at the nodes of boxes, of shape (boxes, ORDER, ..., ORDER)."""
        dim = len(self.x)
        nodes = low[:, :, None] * (1 - NODES) + high[:, :, None] * NODES
        shapes = [[-1, *[ORDER if other == axis else 1 for other in range(dim)]] for axis in range(dim)]
        return Evaluation(self.x, [nodes[:, axis].reshape(shapes[axis]) for axis in range(dim)])

    def measure(self, low: np.ndarray, high: np.ndarray, negligible: float) -> tuple[Cells, int]:
        """Measure boxes, and count those sampled. A box whose mass is surely below exp(negligible) is only bounded."""
        bound = self._bound(Enclosure(self._anatomy, low, high, {}, _GAP)) + np.log(high - low).sum(axis=1)
        nothing = np.full(len(low), -np.inf)
        cells = Cells(low, high, nothing, nothing, bound, nothing, np.argmax(high - low, axis=1))
        needed = bound > negligible
        if not needed.any():
            return cells, 0
        return cells[~needed] + self._sampled(low[needed], high[needed]), int(needed.sum())

    def _bound(self, enclosure: Enclosure) -> np.ndarray:
        """The logarithm of a bound on the integrand."""
        ceiling = enclosure(self.log_weight)[1]
        bound = np.minimum(ceiling, HUGE) + np.log(np.fmin(magnitude(enclosure(self.factor))[1], HUGE))
        return np.where(np.isnan(bound), -np.inf, bound)

    def _sampled(self, low: np.ndarray, high: np.ndarray) -> Cells:
        points = min(_POINTS_AT_ONCE, _NUMBERS_AT_ONCE // (self.size + 1))
        step = max(1, points // ORDER ** len(self.x))
        parts = [self._rule(low[at : at + step], high[at : at + step]) for at in range(0, len(low), step)]
        cells = functools.reduce(Cells.__add__, [cells for cells, _, _ in parts])
        top = np.concatenate([top for _, top, _ in parts])
        ranges = np.concatenate([ranges for _, _, ranges in parts], axis=-1)
        sampled = {
            node: (least, greatest) for node, (least, greatest) in zip(self._anatomy.watched, ranges, strict=True)
        }

        enclosure = Enclosure(self._anatomy, low, high, sampled, _GAP)
        ceiling = enclosure(self.log_weight)[1]
        hidden = enclosure.hides_a_feature() | (top == -np.inf)
        # Beside a pole no interval is finite, and only the samples can tell whether it is integrable.
        has_pole = np.maximum(ceiling, magnitude(enclosure(self.factor))[1]) > _UNBOUNDED
        is_tiny = (high - low < 1e-9 * np.maximum(np.abs(high), 1e-6)).any(axis=1)
        suspect = (hidden | (ceiling > top + 1)) & ~(has_pole & is_tiny)
        unseen = self._bound(enclosure) + np.log(high - low).sum(axis=1)
        cells.axis = np.where(hidden & suspect & (unseen > cells.error + 5), np.argmax(high - low, axis=1), cells.axis)
        cells.error = np.where(suspect, np.maximum(cells.error, unseen), cells.error)
        # Intervals say little of a box that runs from 0 to far away, so such a side is cut first.
        from_zero = np.where(low * high == 0, high - low, 0)
        is_vast = (from_zero.max(axis=1) > _VAST) & (cells.error > cells.mass + np.log(_ROUGH))
        cells.axis = np.where(is_vast, np.argmax(from_zero, axis=1), cells.axis)
        return cells

    def _rule(self, low: np.ndarray, high: np.ndarray) -> tuple[Cells, np.ndarray, np.ndarray]:
        """The cells as their samples show them, their greatest log weights, and the range of each watched node."""
        dim, count = len(self.x), len(low)
        values = self.lattice(low, high)
        log_weight = values(self.log_weight)
        log_weight = np.where(log_weight < np.inf, log_weight, -np.inf)
        top = log_weight.reshape(count, -1).max(axis=1)
        shift = np.maximum(top, -HUGE)
        weight = np.exp(log_weight - shift.reshape(-1, *[1] * dim))
        factor = values.compact(self.factor)
        is_finite = np.isfinite(factor)
        undefined = np.zeros(count) if is_finite.all() else _average(weight * ~is_finite)
        factor = np.where(is_finite, factor, 0)
        samples = factor * weight

        scale = shift + np.log(high - low).sum(axis=1)
        signed, absolute = _average(samples), _average(np.abs(samples))
        tails = _tails(samples)
        if factor.ndim:
            # The factor may vanish at the only node that sees a spike of the weight.
            of_weight = _tails(weight)
            is_spike = of_weight.sum(axis=1) > _ROUGH * _average(weight)
            tails += of_weight * (is_spike * _range(np.abs(factor), count)[1])[:, None]
        error = tails.sum(axis=1)
        axis = np.argmax(tails, axis=1)
        rough = error >= _ROUGH * absolute
        if dim > 1 and rough.any():
            # The tails of a spike are alike on all axes, and the logarithm shows where it is steepest.
            floored = np.maximum(log_weight[rough], -HUGE)
            steps = np.stack([_average(np.abs(np.gradient(floored, axis=k))) for k in range(1, dim + 1)], axis=1)
            is_candidate = tails[rough] >= 1e-3 * tails[rough].max(axis=1, keepdims=True)
            axis[rough] = np.argmax(np.where(is_candidate, steps + 1e-9 * (high - low)[rough], -1), axis=1)
        positive, negative = (np.log(np.maximum(absolute + sign * signed, 0) / 2) + scale for sign in (1, -1))
        ranges = np.array([_range(values.compact(node), count) for node in self._anatomy.watched])
        return Cells(low, high, positive, negative, np.log(error) + scale, np.log(undefined) + scale, axis), top, ranges


def _average(samples: np.ndarray) -> np.ndarray:
    while samples.ndim > 1:
        samples = (samples.reshape(-1, ORDER) @ WEIGHTS).reshape(samples.shape[:-1])
    return samples


def _tails(samples: np.ndarray) -> np.ndarray:
    """The mean size of the last two Chebyshev coefficients along each axis, of shape (boxes, d)."""
    tails = []
    for axis in range(1, samples.ndim):
        lines = np.moveaxis(samples, axis, -1)
        coefficients = np.abs(lines.reshape(-1, ORDER) @ _TO_COEFFICIENTS[-2:].T)
        tails.append(_average((coefficients[:, 0] + coefficients[:, 1]).reshape(lines.shape[:-1])))
    return np.stack(tails, axis=1)


def _range(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.reshape(values, (count, -1)) if np.ndim(values) else np.full((count, 1), values)
    return rows.min(axis=1), rows.max(axis=1)
