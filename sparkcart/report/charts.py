"""Where the report's charts put their lines and ticks. The template draws them as SVG."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from sparkcart.report.evaluation import figure
from sparkcart.tree.fitted import Fitted

_MOST_POINTS = 600


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    def place(self, values: np.ndarray | float) -> np.ndarray:
        """From 0 at `low` to 1 at `high`."""
        scale: Callable = np.log if self.logarithmic else np.asarray
        return (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))


class Series(NamedTuple):
    style: str  # a CSS class: "main", "second", "guide", "band" or "chosen"
    title: str
    x: np.ndarray
    y: np.ndarray


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: list[Series]

    def points(self, series: Series) -> list[tuple[float, float]]:
        return list(zip(self.x.place(series.x).tolist(), self.y.place(series.y).tolist()))


def pruning_chart(fitted: Fitted) -> Chart:
    path = fitted.path
    kept = _thinned(np.log(path.leaves), fitted.step)
    leaves, risk, validated, error = (each[kept] for each in path[1:])
    series = [Series("second", "Training", leaves, risk)]
    if (known := np.isfinite(validated)).any():
        leaves, validated, error = leaves[known], validated[known], np.nan_to_num(error[known])
        band = np.concatenate([leaves, leaves[::-1]]), np.concatenate([validated + error, (validated - error)[::-1]])
        title = "Held out" if fitted.summary.pruning == "holdout" else "Validation"
        series = [Series("band", "± 1 standard error", *band), *series, Series("main", title, leaves, validated)]
    step = slice(fitted.step, fitted.step + 1)
    height = np.where(np.isfinite(path.validation_risk[step]), path.validation_risk[step], path.risk[step])
    series.append(Series("chosen", "Chosen", path.leaves[step], height))

    loss = "Expected cost" if fitted.summary.pruning_loss == "cost" else "Squared error of probabilities"
    loss = "Mean squared error" if fitted.grown.target.is_regression else loss
    most = max(int(path.leaves.max()), 2)
    steps = (1, 2, 5) if most <= 1000 else (1,)
    ticks = {float(n): f"{n:,}" for power in range(8) for each in steps if (n := each * 10**power) <= most}
    return Chart(Axis("Leaves", 1, most, ticks, logarithmic=True), _fitting(loss, series), series)


def gains_chart(tables: dict[str, pd.DataFrame], outcome: str) -> Chart:
    """`tables` are gains tables by title, the main one last. Labels of both signs give the running mean instead."""
    across = _shares("Share of rows, highest score first")
    signed = any("total" in table and not (table["gain"] >= 0).all() for table in tables.values())
    series = []
    for style, (title, table) in zip(("second", "main")[-len(tables) :], tables.items()):
        x, y = table["cumulativeShare"].to_numpy(), table["cumulativeMean" if signed else "cumulativeGain"].to_numpy()
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        if len(x):
            kept = _thinned(x, 0)
            series.append(Series(style, title, np.append(0, x[kept]), np.append(y[0] if signed else 0, y[kept])))
    chance = np.full(2, series[-1].y[-1]) if signed else np.arange(2)
    series.insert(0, Series("guide", "No model", np.arange(2), chance))
    return Chart(across, _fitting(f"Mean {outcome}", series) if signed else _shares(f"Share of {outcome}"), series)


def _thinned(along: np.ndarray, needed: int) -> np.ndarray:
    """Positions of as many points as a chart can tell apart, with both ends and `needed` among them."""
    cells = np.round((along - along.min()) / (np.ptp(along) or 1) * _MOST_POINTS)
    return np.union1d(np.unique(cells, return_index=True)[1], [0, needed, len(along) - 1])


def _shares(title: str) -> Axis:
    return Axis(title, 0, 1, {fifths / 5: f"{fifths / 5:.0%}" for fifths in range(6)})


def _fitting(title: str, series: list[Series]) -> Axis:
    """An axis of round ticks that holds every height."""
    heights = np.concatenate([each.y for each in series])
    low, high = float(heights.min()), float(heights.max())
    if high - low <= abs(high) * 1e-9:
        low, high = min(low, 0), max(high, 0) or 1
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times * 6 >= high - low)
    ticks = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
    return Axis(title, ticks[0], ticks[-1], {tick: _tick(tick, step) for tick in ticks})


def _tick(value: float, step: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if size / 10 <= step < size * 100 and value:
            return f"{value / size:,.9g}{letter}"
    return figure(value) if step >= 1e3 else f"{value:,.9g}"
