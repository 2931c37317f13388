"""Plots of all the groups: the prior over their raw estimates, and how far each is shrunk."""

from typing import Any

import jax
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.jobs.column import take
from jaxconj.decisions.screen import Screening
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.fittable import CountData, MeanData
from jaxconj.likelihoods.pairing import Prior, paired
from jaxconj.likelihoods.reference import Reference
from jaxconj.plot import axes
from jaxconj.plot.axes import BLUE, GREY, INK, ORANGE, PALE
from jaxconj.plot.reading import Sample, Screened, flat

DRAWS = (32, 2**13)  # Replicates and groups. One shape for any screen compiles once.
FEW = 60  # So few groups are shown one by one.
MOST_DOTS = 3000
SKEWED = 12  # Rates that reach so many times their median get a log scale.
TALL = 0.3  # A bin with a larger share would flatten the rest on a linear scale.


def quantity(data: Data) -> str:
    """What a group's parameter is called."""
    if isinstance(data, CountData):
        return "rate"
    return "mean" if isinstance(data, MeanData) else "value"


def _screened(data: Data, result: Screening, weights: Numbers) -> Screened:
    screened = Screened(result, data, weights)
    if not isinstance(data, MeanData):
        raise TypeError(
            f"this plot needs binomial, Poisson or normal data, not {type(data).__name__}"
        )
    return screened


def _set_range(ax: Axes, side: axes.Side, data: Data, raw: Any, shown: Any, ends: Any) -> None:
    """To hold the bulk of the raw estimates, all that is `shown`, and the claim if it is near."""
    low, first, third, high = np.quantile(raw, [0.002, 0.25, 0.75, 0.998], method="nearest")
    if isinstance(data, CountData) and raw.any():
        middle, most = np.median(shown), max(np.quantile(raw[raw > 0], 0.99), shown.max())
        if most > SKEWED * middle > 0:
            least = min(np.quantile(raw[raw > 0], 0.01), max(shown.min(), middle / 30))
            axes.set_range(ax, side, 0, most, max(least, most * 1e-12))
            return
    if len(np.unique(raw)) > FEW and third > first:
        low, high = max(low, first - 4 * (third - first)), min(high, third + 4 * (third - first))
    low, high = min(low, shown.min()), max(high, shown.max())
    near = [x for x in ends if low - (high - low) <= x <= high + (high - low)]
    axes.set_range(ax, side, min([low, *near]), max([high, *near]))


def _not_far(means: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """Without the few posterior means that would squeeze all the rest into a line."""
    low, high = np.nanquantile([means, raw], [0.01, 0.99], method="nearest")
    reach = 5 * (high - low) or np.inf
    return means[(low - reach <= means) & (means <= high + reach)]


@jax.jit
def _replicated(key: Array, truths: Array, data: MeanData) -> Array:
    """The raw estimates that these groups might show if such were their parameters."""
    point = Point._unchecked(truths, 1 - truths, len(data._parameter_shape))
    outcomes = data._outcome(point)[0].sample(key)
    return outcomes / data._size[None] if isinstance(data, CountData) else outcomes


def _simulated(screened: Screened, sample: Sample, prior: Distribution) -> tuple[Any, Any]:
    """True means from the prior, and raw estimates of them at the groups' own sizes."""
    rows = sample.drawn(DRAWS[1])
    data, (first, second) = take(screened.data, rows), jax.random.split(jax.random.key(0))
    if isinstance(prior, Point):
        prior = prior._with_rank(data._parameter.rank)
    if prior.batch_shape:
        prior = take(flat("prior", prior, screened.shape), rows)
    prior = paired(prior, data)[0]  # type: ignore[assignment]
    truths = np.asarray(prior.sample(first, DRAWS[:1] if prior.batch_shape else DRAWS))
    estimates = np.asarray(_replicated(second, truths, data))
    return (truths[..., 0] if data._parameter_shape else truths).ravel(), estimates.ravel()


def _binned(name: str, values: Any, edges: Any, shares: Any = None) -> tuple[np.ndarray, str]:
    """Each bin's share, and a name that owns up to what no bin holds."""
    counts = np.histogram(values, edges, weights=shares)[0]
    heights = counts / len(values) if shares is None else counts
    missing = 1 - heights.sum()
    return heights, f"{name} ({missing:.0%} outside)" if missing >= 0.01 else name


def _edges(ax: Axes, data: Data, count: int) -> np.ndarray:
    """Of bins that look equally wide, within the values that the parameter can take."""
    scale = ax.xaxis.get_transform()
    low, high = np.clip(ax.get_xlim(), *(data._domain or Domain.REAL).value)
    left, right = scale.transform([low, high])
    edges = scale.inverted().transform(np.linspace(left, right, count + 1))
    return np.concatenate([[low], edges[1:-1], [high]])


def prior(
    data: Data,
    result: Screening,
    *,
    above: Numbers = None,
    below: Numbers = None,
    null: Numbers = None,
    prior: Prior | None = None,
    weights: Numbers = None,
    truncation: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The prior over a histogram of the raw estimates, with the histogram that it predicts.

    Noise makes raw estimates wider than the prior, so it is the prediction that should match
    them. Priors that vary by group are averaged. The options are those that `screen` was given;
    with `truncation` no prediction is drawn.
    """
    screened, ends = _screened(data, result, weights), axes.claim_ends(above, below, null)
    if prior is None:
        if result.fit is None:
            raise InputError("must be given here too, as this screen did not learn one", "prior")
        prior = result.fit.prior
    sample, name = screened.sample(), quantity(data)
    raw, typical = (take(screened.data, x)._estimate for x in (sample.rows, sample.drawn(DRAWS[1])))
    mean, lower, upper = (take(screened.column(x), sample.rows) for x in ("mean", "lower", "upper"))
    shown = np.quantile(_not_far(mean, raw), [0.002, 0.5, 0.998])
    truths = predicted = None
    if not isinstance(prior, Reference):
        truths, predicted = _simulated(screened, sample, prior)
        # A vague prior, or one far from the data, may widen the range only so much.
        reach = max(np.ptp([*shown, *np.quantile(typical, [0.01, 0.99])]), np.median(upper - lower))
        bulk = np.nanquantile(truths, [0.005, 0.995], method="nearest")
        shown = np.append(shown, bulk.clip(shown[0] - reach, shown[-1] + reach))

    ax = axes.styled(ax, name.capitalize(), "Share of groups")
    _set_range(ax, "x", data, typical, shown, ends)
    edges = _edges(ax, data, 70 if len(raw) > 2000 else 35)
    heights, label = _binned(f"Raw {name}s", raw, edges, sample.shares)
    if len(raw) <= FEW and weights is None:
        rug = {"transform": ax.get_xaxis_transform(), "markersize": 16, "markeredgewidth": 3}
        ax.plot(raw, np.full(len(raw), 0.04), "|", color=GREY, label=label, **rug)  # type: ignore[arg-type]
        tallest = 0.0
    else:
        ax.stairs(heights, edges, fill=True, color=PALE, linewidth=0, label=label)
        tallest = heights.max()
    if truths is not None and truncation is None:
        heights, label = _binned(f"Predicted raw {name}s", predicted, edges)
        ax.stairs(heights, edges, baseline=None, color=INK, linewidth=0.9, label=label)
        tallest = max(tallest, heights.max())
    if truths is not None:
        heights, label = _binned("Prior", truths, edges)
        ax.plot((edges[1:] + edges[:-1]) / 2, heights, color=BLUE, linewidth=2, label=label)
        tallest = max(tallest, heights.max())

    if tallest > TALL:
        ax.set_yscale("function", functions=(lambda y: np.sign(y) * abs(y) ** 0.5, np.square))
        ax.yaxis.set_major_locator(FixedLocator([0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1]))
        ax.set_ylabel("Share (square-root scale)")
    ax.set_ylim(0, 1.05 * tallest or 1)
    ax.yaxis.set_major_formatter(axes.percent)
    axes.mark_claim(ax, "x", ends, null is not None)
    return axes.add_legend(ax)


def shrinkage(
    data: Data,
    result: Screening,
    *,
    above: Numbers = None,
    below: Numbers = None,
    null: Numbers = None,
    weights: Numbers = None,
    ax: Axes | None = None,
) -> Axes:
    """Each group's raw estimate and posterior mean, against how much data it has.

    Of more than 3,000 groups a sample is drawn. The options are those that `screen` was given.
    """
    screened, ends = _screened(data, result, weights), axes.claim_ends(above, below, null)
    sample, name = screened.sample(), quantity(data)
    rows = sample.rows
    if len(rows) > MOST_DOTS:
        rng = np.random.default_rng(0)
        rows = rng.choice(rows, MOST_DOTS, replace=False, p=sample.shares / sample.shares.sum())
    groups = take(screened.data, rows)
    size, raw = groups._size, groups._estimate
    mean, selected = (take(screened.column(x), rows) for x in ("mean", "selected"))

    size_name = groups._size_name.capitalize()
    ax = axes.styled(ax, f"{size_name} (log scale)", name.capitalize())
    ax.set(xscale="log", xlim=(size.min() / 1.3, size.max() * 1.3))
    decades = np.log10(size.max()) - np.log10(size.min())
    ax.xaxis.set_major_locator(LogLocator(subs=[1] if decades > 2 else [1, 2, 5], numticks=8))
    ax.xaxis.set_major_formatter(axes.number)
    ax.xaxis.set_minor_formatter(NullFormatter())
    _set_range(ax, "y", data, raw, _not_far(mean, raw), ends)

    if few := len(rows) <= FEW:
        ax.vlines(size, raw, mean, color=PALE, linewidth=1)
    for label, colour, heights, which in [
        (f"Raw {name}", GREY if few else PALE, raw, np.ones_like(selected)),
        ("Posterior mean", BLUE, mean, ~selected),
        ("Selected", ORANGE, mean, selected),
    ]:
        if which.any():
            if hidden := np.count_nonzero(
                np.clip(heights, *ax.get_ylim())[which] != heights[which]
            ):
                label += f" ({hidden:,} outside)"
            dots = {"markersize": 5 if few else 2.2, "markeredgewidth": 0, "rasterized": not few}
            ax.plot(size[which], heights[which], "o", color=colour, label=label, **dots)  # type: ignore[arg-type]
    axes.mark_claim(ax, "y", ends, null is not None)
    return axes.add_legend(ax)
