"""Where chains went, and how low they got."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from symdiff.errors import ArgumentError
from symdiff.model import Diffusion
from symdiff.plot import canvas, inputs
from symdiff.runtime import arguments

_GRID = 241
_LEVELS = 14
_MARGIN = 0.1
_MOST_DOTS = 100


def paths(
    model: Diffusion,
    runs: Any,
    *,
    start: Any = None,
    chains: int = 8,
    coordinates: Any = None,
    params: inputs.Params = None,
    ax: Any = None,
) -> Any:
    """Draw paths over the contours of the objective. A dot marks the end of each.

    Parameters
    ----------
    model : Diffusion
        It supplies f. A model given by its drift has no contours.
    runs : Run, array_like or dict
        A run with kept states, an array of shape (draws, d) or (chains, draws, d), or several by label.
    start : array_like, optional
        X₀, which a run does not keep.
    chains : int
        The most chains to draw from each run.
    coordinates : optional
        Two coordinates, by position, symbol or name, or one to draw against the step. By default, the first ones.
        For the contours, the others are held at the lowest state drawn.
    params : mapping, optional
        By default, those of the first run.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    most = arguments.whole_number("chains", chains, 1)
    series = {label: inputs.with_start(inputs.draws(model, run), start) for label, run in inputs.labelled(runs).items()}
    first = next(iter(series.values()))
    dim = first.points.shape[-1]
    shown = inputs.indices(model, coordinates, dim)
    f = None if model.objective is None else inputs.function(model, "objective", first, params)

    ax = canvas.axes(ax)
    for number, (label, path) in enumerate(series.items()):
        for chain, points in enumerate(path.points[:most]):
            across = path.steps if len(shown) == 1 else points[:, shown[0]]
            colour = f"C{chain if label is None else number}"
            _draw_path(ax, across, points[:, shown[-1]], colour, None if chain else label)
    if start is not None and len(shown) == 2:
        ax.plot(*first.points[:most, 0, shown].T, "k*", markersize=11, zorder=4)
    ax.margins(_MARGIN if len(shown) == 2 else 0.02, _MARGIN)
    if f is not None:
        visited = np.concatenate([path.points[:most].reshape(-1, dim) for path in series.values()])
        _draw_contours(ax, f, visited, shown)
    labels = ["step", *(canvas.coordinate_label(model, index) for index in shown)]
    ax.set(xlabel=labels[-2], ylabel=labels[-1])
    if None not in series:
        ax.legend()
    return ax


def _draw_path(ax: Any, across: np.ndarray, up: np.ndarray, colour: str, label: Any) -> None:
    is_short = len(up) <= _MOST_DOTS
    style = {"marker": ".", "markersize": 4, "linewidth": 1.2} if is_short else {"linewidth": 0.9, "alpha": 0.8}
    ax.plot(across, up, color=colour, label=None if label is None else canvas.verbatim(label), **style)
    last = np.flatnonzero(np.isfinite(up))[-1:]
    ax.plot(across[last], up[last], "o", color=colour, markeredgecolor="white", markersize=7, zorder=3)


def _draw_contours(ax: Any, f: Callable[[np.ndarray], np.ndarray], visited: np.ndarray, shown: list[int]) -> None:
    limits = ax.get_xlim(), ax.get_ylim()
    mesh = np.meshgrid(*[np.linspace(low, high, _GRID) for low, high in limits])
    lowest = visited[np.nan_to_num(f(visited), nan=np.inf).argmin()]
    heights = np.empty((_GRID, _GRID))
    for row in range(_GRID):  # the whole grid may not fit in memory if d is large
        points = np.tile(lowest, (_GRID, 1))
        points[:, shown] = np.stack([axis[row] for axis in mesh[-len(shown) :]], axis=-1)
        heights[row] = f(points)
    finite = np.ma.masked_invalid(heights)
    # Quantiles space the lines evenly on the page whatever f's growth, and squaring them adds lines near the minimum.
    shares = np.linspace(0, 1, _LEVELS) ** 2
    levels = np.unique(np.quantile(finite.compressed(), shares)) if finite.count() else np.empty(0)
    if len(levels) > 1:
        shades = [str(shade) for shade in np.linspace(0.7, 1, len(levels) - 1)]
        ax.contourf(*mesh, finite, levels, colors=shades, zorder=0)
        ax.contour(*mesh, finite, levels[1:-1], colors="0.6", linewidths=0.4, linestyles="solid", zorder=1)
    ax.set(xlim=limits[0], ylim=limits[1])


def best(
    model: Diffusion | None, runs: Any, *, f_min: float | None = None, params: inputs.Params = None, ax: Any = None
) -> Any:
    """Draw the least value of f so far against the step.

    For several chains, the line is their median and the band holds the middle 80%. Only kept states count.

    Parameters
    ----------
    model : Diffusion or None
        It supplies f. Results of `minimize` need none.
    runs : Run, array_like, OptimizeResult or dict
        As for `paths`. A result of `minimize` is drawn against its evaluations.
    f_min : float, optional
        The known minimum. If given, the gap to it is drawn on a logarithmic scale.
    params : mapping, optional
        By default, those of each run.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    given = inputs.labelled(runs)
    floor = arguments.real_array("f_min", 0 if f_min is None else f_min)
    if floor.ndim:
        raise ArgumentError(f"f_min must be one number, but has shape {floor.shape}.")
    records = {label: _records(model, run, params) for label, run in given.items()}

    ax = canvas.axes(ax)
    for label, (steps, values) in records.items():
        low, median, high = np.quantile(values - floor, [0.1, 0.5, 0.9], axis=0, method="nearest")
        (line,) = ax.step(steps, median, where="post", label=None if label is None else canvas.verbatim(label))
        if len(values) > 1:
            ax.fill_between(steps, low, high, step="post", color=line.get_color(), alpha=0.2, linewidth=0)
    has_search = any(map(inputs.is_search, given.values()))
    ax.set(xscale="log", xlabel="evaluations" if has_search else "step", ylabel="least $f$ so far")
    if f_min is not None:
        ax.set(yscale="log", ylabel=r"least $f - f_{\min}$ so far")
    if None not in given:
        ax.legend()
    return ax


def _records(model: Any, run: Any, params: inputs.Params) -> tuple[np.ndarray, np.ndarray]:
    """The steps, and each chain's least f up to them."""
    if inputs.is_search(run):
        counts, values = np.vstack([run.history, [run.nfev, run.fun]]).T
        return counts, values[None]
    path = inputs.draws(model, run)
    values = inputs.function(model, "objective", path, params)(path.points)
    return path.steps, np.fmin.accumulate(values, axis=1)
