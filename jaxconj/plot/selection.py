"""Plots of what a screen selects: its most convincing groups, and how many at each rate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxconj.batch.checks import InputError, Numbers, numbers, require
from jaxconj.batch.jobs.column import slices, take
from jaxconj.decisions.leaders import most_convincing
from jaxconj.decisions.screen import Screening
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.fittable import MeanData
from jaxconj.plot import axes
from jaxconj.plot.axes import BLUE, GREY, INK, ORANGE, PALE
from jaxconj.plot.population import quantity
from jaxconj.plot.reading import Screened

MOST_ROWS = 200
LEVELS = 400


def draw_intervals(
    ax: Axes | None, screened: Screened, rows: np.ndarray, ends: list[float], is_null: bool
) -> Axes:
    """One line for each of those rows, from the top down, as yet without labels."""
    names = ("mean", "lower", "upper", "selected")
    mean, lower, upper, selected = (take(screened.column(name), rows) for name in names)
    groups, places = take(screened.data, rows), np.arange(len(rows))
    ax = axes.styled(ax, quantity(groups).capitalize(), "")
    shown = np.concatenate([mean, lower, upper, ends])
    shown = shown[np.isfinite(shown)] if len(rows) else np.zeros(1)
    low, high = shown.min(), shown.max()
    for label, colour, which in ("Selected", ORANGE, selected), ("Not selected", BLUE, ~selected):
        if which.any():
            ax.hlines(places[which], lower[which], upper[which], color=colour, linewidth=1.6)
            ax.plot(mean[which], places[which], "o", color=colour, markersize=4.5, label=label)
    if isinstance(groups, MeanData) and len(rows):
        with np.errstate(invalid="ignore"):  # A row that the caller chose may have no data.
            raw = np.where(groups._size > 0, groups._estimate, np.nan)
        near = raw[abs(raw - mean) <= 2 * (high - low)]
        low, high = np.min([low, *near]), np.max([high, *near])
        label = f"Raw {quantity(groups)}"
        if len(near) < np.isfinite(raw).sum():
            label += " (some outside)"
        ax.plot(raw, places, "x", color=GREY, markersize=5, label=label, zorder=1.5)
    axes.set_range(ax, "x", low, high)
    ax.locator_params(axis="x", nbins=3)  # Long labels leave little room.
    axes.mark_claim(ax, "x", ends, is_null)
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=PALE, alpha=0.4, linewidth=0.6)
    return axes.add_legend(ax) if len(rows) else ax


def top_groups(
    data: Data,
    result: Screening,
    *,
    above: Numbers = None,
    below: Numbers = None,
    null: Numbers = None,
    weights: Numbers = None,
    count: int = 15,
    labels: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The `count` most convincing groups, with their intervals and raw estimates.

    `labels` names every group; by default they go by their index. The options before `count` are
    those that `screen` was given.
    """
    screened, ends = Screened(result, data, weights), axes.claim_ends(above, below, null)
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_ROWS:
        raise InputError(f"is {count!r}, but must be a whole number from 1 to {MOST_ROWS}", "count")
    names = range(screened.count) if labels is None else getattr(labels, "iloc", labels)
    if labels is not None and len(labels) != screened.count:
        raise InputError(f"has {len(labels):,} items, for {screened.count:,} groups", "labels")
    side = "above" if below is None else "below"
    claim = side if result.log_bayes_factor is None else "null"
    rows = most_convincing(int(count), screened.column, screened.counted, claim)
    ax = draw_intervals(ax, screened, rows, ends, null is not None)
    axes.label_rows(ax, [axes.drawable(names[row], row) for row in rows.tolist()])
    return ax


def discoveries(
    result: Screening, *, fdr: Numbers = 0.05, weights: Numbers = None, ax: Axes | None = None
) -> Axes:
    """How many groups each false discovery rate selects, up to four times `fdr`, counted exactly.

    With `weights`, a row counts as the groups that it stands for.
    """
    screened, fdr = Screened(result, None, weights), numbers("fdr", fdr)
    if fdr.shape:
        raise InputError("must be a single number", "fdr")
    require("fdr", fdr, 0 < fdr < 1, "between 0 and 1")
    q_values, most = screened.column("q_value"), min(4 * fdr, (1 + fdr) / 2)
    # In the q-values' own precision, as the screen compared them.
    levels = np.unique(np.append(np.linspace(0, most, LEVELS + 1), fdr).astype(q_values.dtype))
    counts = np.zeros(len(levels))
    for part in slices(screened.count):
        q = take(q_values, part)
        kept = q <= levels[-1]
        counted = None if weights is None else take(screened.weights, part)[kept]
        counts += np.bincount(np.searchsorted(levels, q[kept]), counted, len(levels))
    counts = np.cumsum(counts)
    chosen = counts[np.searchsorted(levels, fdr.astype(levels.dtype))]

    name = "Groups selected" + ", by weight" * (weights is not None)
    ax = axes.styled(ax, "False discovery rate", name)
    ax.step(levels, counts, where="post", color=BLUE, linewidth=2, label="Selected")
    ax.fill_between(
        levels, levels * counts, color=PALE, linewidth=0, label="Expected false, at most"
    )
    ax.vlines(fdr, 0, chosen, color=INK, linestyle=(0, (4, 3)), linewidth=0.9)
    label = f"{chosen:,.0f} at {axes.percent(fdr)}"
    ax.plot(fdr, chosen, "o", color=ORANGE, markersize=7, label=label, clip_on=False, zorder=3)
    ax.set(xlim=(0, most), ylim=(0, 1.05 * max(counts[-1], 1)))
    ax.xaxis.set_major_locator(MaxNLocator(axes.MOST_TICKS, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(axes.percent)
    ax.yaxis.set_major_locator(MaxNLocator(axes.MOST_TICKS, steps=[1, 2, 5, 10], integer=True))
    ax.yaxis.set_major_formatter(axes.number)
    return axes.add_legend(ax)
