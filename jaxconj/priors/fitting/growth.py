"""Adding components one at a time, each from the best of a fixed set of starts."""

from typing import Any

import numpy as np
from jax import Array

from jaxconj.batch.jobs.groups import CHUNK, are_many
from jaxconj.priors.fitting.ascent import MAX_STEPS, Ascent, unexplored
from jaxconj.priors.fitting.objective import outlier_gains
from jaxconj.priors.fitting.search import Mixing, Search

# Nats by which a second component, and each later one, must raise the log marginal to be chosen.
SECOND_GAIN, LATER_GAIN = 8.0, 4.0
# Steps from each start when the data choose the number of components, and when it is given.
TRIAL_STEPS, THOROUGH_STEPS = 6, 25
TRIAL_GAIN, THOROUGH_GAIN = 0.25, 0.002  # Nats that each of those steps must promise.
THOROUGH_SAMPLE = CHUNK // 4
# How many outliers are looked for, and by how much their spread exceeds the widest component's.
OUTLIERS, WIDER = np.array([2, 30, 400]), 4


def _start(search: Search, base: Mixing, now: Mixing, index: Array) -> Array:
    """A point with one more component: far to either side, or one split or given a core."""
    xp, point, spikes = search.groups.xp, now.ascent.point, search.form.spike_count
    location, columns = len(search.groups.batch.covariates), np.arange(point.shape[1])
    whole, flat = base.ascent.point[spikes], spikes * len(columns) + location
    steepness = abs(base.ascent.top.curvature[flat, flat]) / search.groups.batch.counted.sum()
    reach = xp.minimum(
        steepness**-0.5, 2 * search.frame.strides(location, whole[None])[0, location]
    )
    source = xp.maximum(index // 2 - 1, 0) + spikes
    old = point[source]
    narrower = reach * xp.exp(xp.clip(old[-2] - whole[-2], -6, 0) / 2)

    def moved(row: Array, distance: Any, spread: float, weight: Any) -> Array:
        row = xp.where(columns == location, row + distance, row)
        row = xp.where(columns == columns[-2], xp.maximum(row + spread, 0.1), row)
        return xp.where(columns == columns[-1], weight, row).astype(point.dtype)

    heaviest = xp.where(np.arange(len(point)) < now.used, point[:, -1], -np.inf).max()
    far = old, moved(whole, xp.where(index == 0, 2.5, -2.5) * reach, 0, heaviest - 3.5)
    split = tuple(moved(old, side * narrower, -1, old[-1] - 0.7) for side in (-0.7, 0.7))
    cored = moved(old, 0, -2, old[-1] - 0.3), moved(old, 0, 1.2, old[-1] - 1.4)
    kept, added = search.groups.select(
        index < 2, far, search.groups.select(index % 2 == 1, split, cored)
    )
    rows = np.arange(len(point))[:, None]
    return xp.where(rows == now.used, added[None], xp.where(rows == source, kept[None], point))


def _grow(search: Search, base: Mixing, choose: bool) -> Mixing:
    """Fill the point's rows or, if the data choose, as many as are worth it."""
    groups, xp, spikes = search.groups, search.groups.xp, search.form.spike_count
    slots = len(base.ascent.point)
    trial_steps, trial_gain = (
        (TRIAL_STEPS, TRIAL_GAIN) if choose else (THOROUGH_STEPS, THOROUGH_GAIN)
    )

    def add(state: tuple[Mixing, Array]) -> tuple[Mixing, Array]:
        now, starts = state[0], 2 * (state[0].used - spikes) + 2
        needed = xp.where(now.used == spikes + 1, SECOND_GAIN, LATER_GAIN) if choose else -np.inf

        def attempt(state: tuple[Array, Ascent]) -> tuple[Array, Ascent]:
            """Each start gets a few steps, and then the best gets all that it needs."""
            index, best = state
            last = index == starts
            worthwhile = best.top.value > now.ascent.top.value + needed / 4
            found = search.climb(
                xp.where(
                    last, best.point, _start(search, base, now, xp.minimum(index, starts - 1))
                ),
                now.used + 1,
                max_steps=xp.where(last, xp.where(worthwhile, MAX_STEPS, 0), trial_steps),
                enough=xp.where(last, 0, trial_gain).astype(best.point.dtype),
                promise=now.ascent.top.value + needed / 2,
            )
            return index + 1, groups.select(last | (found.top.value > best.top.value), found, best)

        first = xp.zeros((), int), unexplored(xp, now.ascent.point)
        best = groups.loop(lambda state: state[0] <= starts, attempt, first)[1]
        # A climb that has not ended counts only if it leaves no doubt.
        better = (
            best.top.value - now.ascent.top.value > xp.where(best.converged, 1, 10) * needed
        ) | (not choose)
        return groups.select(better, Mixing(best, now.used + 1), now), better

    start = base, groups.batch.data._admits_mixtures() | (not choose)
    return groups.loop(lambda state: state[1] & (state[0].used < slots), add, start)[0]


def _with_outliers(search: Search, rough: Mixing) -> Mixing:
    """One more component, a wide one, if there are outliers that the sample missed."""
    groups, xp, ((point, *_), used) = search.groups, search.groups.xp, rough
    if not are_many(groups.count) or search.form.truncation:
        return rough
    rows, columns = np.arange(len(point)), np.arange(point.shape[1])
    moving = (rows >= search.form.spike_count) & (rows < used)
    widest = point[xp.argmax(xp.where(moving, point[:, -2], -np.inf))]
    row = xp.where(columns == columns[-2], widest + WIDER, widest)
    point = xp.where((rows == used)[:, None], row[None], point)
    shares = (OUTLIERS / groups.count).astype(point.dtype)

    def tried() -> Mixing:
        gains = groups.total_in_blocks(
            outlier_gains, search.frame, search.form, point, used, shares
        )
        total = xp.log(xp.where(rows < used, xp.exp(point[:, -1]), 0).sum())
        is_new_weight = (rows == used)[:, None] & (columns == columns[-1])[None]
        start = xp.where(is_new_weight, total + xp.log(shares)[xp.argmax(gains)], point)
        wider = Mixing(rough.ascent._replace(point=start), used + 1)
        return groups.select(gains.max() > SECOND_GAIN, wider, rough)

    return groups.choose(
        (used < len(point)) & groups.batch.data._admits_mixtures(), tried, lambda: rough
    )


def grown(search: Search, slots: int, choose: bool) -> Mixing:
    """The sample's best prior with so many components or, if the data choose, at most so many."""
    sample = search.sample
    if slots == 1:
        return search.begin(slots)
    if choose or sample is search:
        return _with_outliers(search, _grow(sample, search.begin(slots), choose))
    smaller = search._replace(groups=search.groups.sample(THOROUGH_SAMPLE))
    (point, *_), used = _grow(smaller, smaller.begin(slots), choose)
    return Mixing(sample.climb(point, used), used)
