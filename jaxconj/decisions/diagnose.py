"""Checks of a screen's learnt prior against the data that it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxconj.batch.checks import InputError
from jaxconj.batch.jobs.column import Column, first_column, take
from jaxconj.decisions.screen import Screening, screen
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.fittable import MeanData
from jaxconj.likelihoods.reference import Jeffreys
from jaxconj.priors.fitting.fit import Fit
from jaxconj.priors.fitting.learn import FitStatus

MOST_CHECKED, REPLICATES = 20_000, 99
MOST_SPLIT = 2**16  # Groups that stand for those that are too many for memory.
UNCHECKED = ("prior", "weights", "truncation")
LEAST_JUDGED = 30  # Leaders; with fewer their standard error is too rough.
SURE = 3.3  # Standard errors, which chance exceeds once in 1,000 times.
# The least misfit, trend and relative overstatement that are worth a warning.
MISFIT, TREND, OVERSTATED = 0.02, 0.03, 0.1


class Split(NamedTuple):
    """The leading groups' mean effect as half the data claim it, and as the rest show it."""

    groups: int
    claimed: float
    realised: float
    se: float


class Alternative(NamedTuple):
    """How the list changes under another prior."""

    gained: int
    lost: int


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A screen and its checks; `print` it for a report."""

    screening: Screening
    rank_shares: np.ndarray
    trend: float
    split: Split | None
    alternatives: dict[str, Alternative]
    robust: np.ndarray
    warnings: list[str]

    def __repr__(self) -> str:
        tenths = " ".join(f"{share:.0%}" for share in self.rank_shares)
        lines = [
            f"Ranks:     {tenths} of groups in the tenths of their predictive",
            f"Trend:     correlation {self.trend:.3f} of rank with log size",
        ]
        if self.split is not None:
            groups, claimed, realised, se = self.split
            lines.append(
                f"Split:     the {groups:,} leaders of one half claim {claimed:.3g}, "
                f"and realise {realised:.3g} (se {se:.2g}) in the other"
            )
        changes = (f"{name} +{x.gained:,} -{x.lost:,}" for name, x in self.alternatives.items())
        listed = ", ".join(changes) or "no other"
        lines.append(f"Priors:    {listed}; {self.robust.sum():,} selected under all")
        return "\n".join([*lines, *(f"Warning:   {text}" for text in self.warnings)])


@jax.jit
def _replicates(key: jax.Array, prior: Distribution, data: Data) -> tuple[jax.Array, jax.Array]:
    predicted, outcome = data._outcome(prior)
    return predicted.sample(key, REPLICATES), outcome


def _ranks(
    prior: Distribution, data: Data, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Some groups' ranks among draws from their predictive, scaled to (0, 1), and their sizes."""
    sizes = np.ravel(data._size)
    rows = rng.permutation(np.flatnonzero(sizes > 0))[:MOST_CHECKED]
    flat = (x._broadcast(data.batch_shape)._flatten() for x in (prior, data))
    chosen = jax.tree.map(lambda x: np.asarray(x)[rows], list(flat))
    draws, outcome = map(np.asarray, _replicates(jax.random.key(rng.integers(2**31)), *chosen))
    ranks = (draws < outcome).sum(0) + rng.random(len(rows)) * ((draws == outcome).sum(0) + 1)
    return ranks / (REPLICATES + 1), sizes[rows]


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if len(first) > 2 and np.ptp(second) else 0.0


def _split(data: MeanData, options: dict[str, Any], rng: np.random.Generator) -> Split | None:
    """An effect is a group's distance from its prior mean, on the side that is claimed."""
    halves = None if data._is_extreme() else data._halves(rng)
    if (
        halves is None
        or (usable := np.asarray((halves[0]._size > 0) & (halves[1]._size > 0))).sum() < 2
    ):
        return None
    result = screen(halves[0], **options)
    assert result.fit is not None
    leaders = usable & np.asarray(result.selected)
    if leaders.sum() < 2:
        errors = np.asarray(result.error_prob)
        leaders = usable & (errors <= np.sort(errors[usable])[max(1, usable.sum() // 10)])
    baseline = np.asarray(result.fit.prior.mean)
    claimed, realised = (
        (np.asarray(x) - baseline)[leaders] for x in (result.mean, halves[1]._estimate)
    )
    gaps = np.sign(claimed) * (realised - claimed)
    size, se = abs(claimed).mean(), gaps.std(ddof=1) / np.sqrt(len(gaps))
    return Split(len(gaps), float(size), float(size + gaps.mean()), float(se))


def _rescaled(data: MeanData, factor: float, prior: Any) -> Distribution:
    if isinstance(prior, Mixture):
        return prior._map(partial(_rescaled, data, factor))
    if not isinstance(prior, data._families):
        return prior
    *others, concentration = data._hyperparameters(prior)
    return data._prior_at(*others, concentration * factor)


def _list(result: Screening) -> Any:
    return result.selected if isinstance(result.selected, Column) else np.asarray(result.selected)


def _other_lists(
    data: MeanData, fit: Fit, options: dict[str, Any]
) -> Iterator[tuple[str, np.ndarray]]:
    claim = {key: x for key, x in options.items() if key in ("above", "below", "null", "fdr")}
    priors: dict[str, Any] = {
        "wider": _rescaled(data, 0.5, fit.prior),
        "narrower": _rescaled(data, 2, fit.prior),
    }
    if fit.status != FitStatus.CONVERGED and fit.components == 1:  # A limit is its own multiple.
        priors.clear()
    if claim.get("null") is None:
        priors["Jeffreys"] = Jeffreys()
    for name, other in priors.items():
        yield name, _list(screen(data, prior=other, **claim))


def _warnings(
    data: MeanData, ranks: np.ndarray, trend: float, split: Split | None, has_strata: bool
) -> Iterator[str]:
    count = len(ranks)
    misfit = abs(np.sort(ranks) - (np.arange(count) + 0.5) / count).max()
    # A stratum's mean is learnt from its own few groups, which draws their ranks to the middle.
    if not has_strata and misfit > max(MISFIT, 1.95 / np.sqrt(count)):
        yield f"the prior's predictive is off by {misfit:.1%}; try more components, or covariates"
    if abs(trend) > max(TREND, SURE / np.sqrt(count)):
        name, way = data._size_name, "rises" if trend > 0 else "falls"
        yield f"the mean {way} with {name}; add log({name}) as a covariate"
    if (
        split
        and split.groups >= LEAST_JUDGED
        and split.claimed - split.realised > max(OVERSTATED * split.claimed, SURE * split.se)
    ):
        yield "the leaders' effects are overstated; try covariates or strata"


def some_groups(data: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A seeded sample of a flat batch, with the options that go with it."""
    (count,) = data.batch_shape
    rows = np.random.default_rng(0).choice(count, min(count, MOST_SPLIT), replace=False)
    own = {name: take(options[name], rows) for name in ("prior", "covariates") if name in options}
    return take(data, rows), options | own


def diagnose(data: Data, *, seed: int = 0, **options: Any) -> Diagnosis:
    """`screen(data, **options)` with checks of the prior that it learns. It runs on the host."""
    for name in UNCHECKED:
        if options.get(name) is not None:
            raise InputError("cannot be used in a diagnosis", name)
    result, rng = screen(data, **options), np.random.default_rng(seed)
    assert result.fit is not None
    assert isinstance(data, MeanData)
    part, given = data, options | {"prior": result.fit.prior}
    if first_column(data) is not None:
        part, given = some_groups(part, given)
    ranks, sizes = _ranks(given.pop("prior"), part, rng)
    trend, split = _correlation(ranks, np.log(sizes)), _split(part, given, rng)
    selected, lists = _list(result), dict(_other_lists(data, result.fit, options))
    return Diagnosis(
        result,
        np.histogram(ranks, 10, (0, 1))[0] / len(ranks),
        trend,
        split,
        {
            name: Alternative(int((x & ~selected).sum()), int((selected & ~x).sum()))
            for name, x in lists.items()
        },
        reduce(and_, lists.values(), selected),
        list(_warnings(data, ranks, trend, split, options.get("strata") is not None)),
    )
