"""What the plots share: colours, scales, the claim's threshold and users' labels."""

import math
from typing import Any, Literal

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from jaxconj.batch.checks import InputError, Numbers

# These differ in lightness as well as hue, for colour-blind readers and for print.
INK, GREY, PALE, BLUE, ORANGE = "#1f2933", "#8793a1", "#cbd2d9", "#1f63b5", "#e07009"
LONGEST_LABEL = 20
MOST_TICKS = 5

Side = Literal["x", "y"]


def styled(ax: Axes | None, x_name: str, y_name: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Importing it picks a backend, which given Axes do not need.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=x_name, ylabel=y_name, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize="small")
    return ax


def add_legend(ax: Axes) -> Axes:
    """Above the plot, where it can hide nothing."""
    options = {"frameon": False, "fontsize": "small", "handlelength": 1.5, "columnspacing": 1.2}
    legend = ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0.2, **options
    )
    for line in legend.get_lines():
        line.set_markersize(6)
    return ax


def number(value: float, _position: Any = None) -> str:
    """A tick's label: 0.05, 25k, 3M or 1e-06."""
    for unit, suffix in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if unit <= abs(value) < 1e15:
            return f"{value / unit:.12g}{suffix}"
    return f"{value:.12g}"


def percent(share: float, _position: Any = None) -> str:
    return f"{100 * share:.6g}%"


def set_range(ax: Axes, side: Side, low: float, high: float, least: float | None = None) -> None:
    """Linear or, given the `least` value to tell from 0, logarithmic with a place for 0."""
    axis = getattr(ax, f"{side}axis")
    if least is None:
        margin = (high - low) / 50 or abs(high) / 10 or 1
        ax.set(**{f"{side}lim": (low - margin, high + margin)})
        axis.set_major_locator(MaxNLocator(MOST_TICKS, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(number)
        return
    powers = np.arange(math.floor(math.log10(least)), math.log10(high * 1.2))
    width = 10.0 ** powers[0] / 3
    getattr(ax, f"set_{side}scale")("asinh", linear_width=width)
    ax.set(**{f"{side}lim": (-width / 5, high * 1.2)})
    step = math.ceil(len(powers) / MOST_TICKS)
    axis.set_major_locator(FixedLocator([0, *10.0 ** powers[step - 1 :: step]]))
    axis.set_major_formatter(number)
    axis.set_minor_locator(NullLocator())
    axis.set_label_text(f"{axis.get_label_text()} (log scale)")


def claim_ends(above: Numbers, below: Numbers, null: Numbers) -> list[float]:
    """The threshold, or the null's one or two ends; nothing for a threshold that varies."""
    given = [x for x in (above, below, null) if x is not None]
    if len(given) > 1:
        raise InputError("give at most one of above, below and null")
    if not given or (null is None and np.shape(given[0])):
        return []
    return [float(x) for x in np.ravel(given[0])]


def mark_claim(ax: Axes, side: Side, ends: list[float], is_null: bool) -> None:
    """Those ends of the claim that the plot's range reaches."""
    line, band = (ax.axvline, ax.axvspan) if side == "x" else (ax.axhline, ax.axhspan)
    low, high = getattr(ax, f"get_{side}lim")()
    name = "Null" if is_null else "Threshold"
    for index, end in enumerate(x for x in ends if low <= x <= high):
        line(end, color=INK, linestyle=(0, (4, 3)), linewidth=0.9, label="_" * index + name)
    if len(ends) == 2:
        band(*np.clip(ends, low, high), color=INK, alpha=0.06, linewidth=0)


def printable(text: object, longest: int) -> str:
    """On one line, without control characters, and cut to a length."""
    whole = str(text)
    kept = whole if len(whole) <= longest else whole[: longest - 1] + "…"
    return "".join(c if c.isprintable() else " " for c in kept)


def drawable(label: object, row: int) -> str:
    """A label that the fonts in use can draw, with its row if that has cost it any letters."""
    properties = (font_manager.FontProperties(family=[x]) for x in rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(x)) for x in properties]
    text = printable(label, LONGEST_LABEL)
    kept = "".join(c if any(font.get_char_index(ord(c)) for font in fonts) else "?" for c in text)
    return kept if kept == text else f"{kept} [{row}]"


def label_rows(ax: Axes, labels: list[str]) -> None:
    ax.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
