"""Finding the best prior of one or more components.

The search scans concentrations, as the likelihood may have several peaks, and climbs from the
best. Components are then added one at a time, each from the best of a fixed set of starts. All
that is done on a sample of the groups; only the last climb uses every group.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.groups import CHUNK, SHORT_CHUNKS, Groups
from jaxconj.priors.fitting.ascent import (
    MAX_STEPS,
    Ascent,
    Quadratic,
    Region,
    ascend,
    polish,
    unexplored,
)
from jaxconj.priors.fitting.frame import LEAST_SPREAD, Frame, total_log_marginal
from jaxconj.priors.fitting.objective import (
    Form,
    expansion,
    log_weights_of,
    null_preference,
    outlier_gains,
    total_slopes,
)
from jaxconj.priors.fitting.observations import Observations

SCAN_POINTS = 32
# Nats by which a second component, and each later one, must raise the log marginal to be chosen.
# Chance gives one population the first about once in 200 times.
SECOND_GAIN, LATER_GAIN = 8.0, 4.0
# Steps from each start when the data choose the number of components, and when it is given.
TRIAL_STEPS, THOROUGH_STEPS = 6, 25
ROUGH_GAIN = 1.5  # Nats that a start's remaining steps must promise between them.
# How many outliers are looked for, and by how much their spread exceeds the widest component's.
OUTLIERS, WIDER = np.array([2, 30, 400]), 4


class Mixing(NamedTuple):
    """A climb in the first `used` rows of its point."""

    ascent: Ascent
    used: Array


@jax.jit
def _scan(rows: Observations, frame: Frame) -> Array:
    def candidate(spread: Array) -> tuple[Array, Array]:
        guess = rows.data._guess(rows.counted, frame.largest / jnp.expm1(spread))
        coordinates = frame.coordinates(guess)
        return coordinates, rows.weighted(frame.log_marginal(rows.data, list(coordinates))).sum()

    fractions = jnp.linspace(0, 1, SCAN_POINTS, dtype=frame.largest.dtype) ** 1.3
    widest = jnp.log1p(100 * frame.largest / frame.vague)
    table, values = jax.lax.map(candidate, LEAST_SPREAD + fractions * widest)
    return table[jnp.nanargmax(values)]


def first_row(groups: Groups[Observations], frame: Frame) -> Array:
    """A good single component, whose covariates have no effect."""
    xp, rows, glimpse = groups.xp, groups.batch, groups.sample(SHORT_CHUNKS[-1])
    plain = Observations(glimpse.batch.data, glimpse.batch.weights, (), None)
    coordinates = groups.choose(
        # A sample can miss the few groups that show the spread.
        plain.data._is_extreme() | ~plain.counted.any(),
        lambda: frame.coordinates(rows.data._guess(rows.counted, frame.largest)),
        lambda: type(groups)(plain, glimpse.chunk).total(_scan, frame),  # One chunk, so one term.
    )
    return xp.pad(coordinates, (len(rows.covariates), 1))


class Search(NamedTuple):
    groups: Groups[Observations]
    frame: Frame
    form: Form

    @property
    def sample(self) -> "Search":
        few = self.groups.count <= 2 * CHUNK
        return self if few else self._replace(groups=self.groups.sample(CHUNK))

    def region(self, point: Array, count: Array) -> Region:
        """Weights are relative to the first."""
        row, column = np.indices(point.shape)
        is_weight, moves = column == point.shape[1] - 1, row >= self.form.spike_count
        is_spread = (
            moves & ~is_weight & (column >= point.shape[1] - 1 - self.frame.kind._concentrations)
        )
        least = np.where(is_spread, LEAST_SPREAD, -np.inf).astype(point.dtype)
        return Region((row < count) & np.where(is_weight, row > 0, moves), least)

    def expand(self, point: Array, count: Array) -> Quadratic:
        total = self.groups.total_in_blocks(expansion, self.frame, self.form, point, count)
        if not self.form.null_groups:
            return total
        return jax.tree.map(self.groups.xp.add, total, null_preference(self.form, point, count))

    def climb(self, point: Array, count: Array, held: Any = False, **limits: Any) -> Ascent:
        free, least = self.region(point, count)
        region = Region(free & self.groups.xp.logical_not(held), least)
        return ascend(self.groups, lambda x: self.expand(x, count), point, region, **limits)

    def begin(self, slots: int) -> Mixing:
        """The best single component beside the spikes, in a point with room for so many."""
        xp, spikes = self.groups.xp, self.form.spike_count
        row = first_row(self.groups, self.frame)
        point, count = xp.tile(row, (spikes + slots, 1)), xp.asarray(spikes + 1, np.int32)
        if spikes:  # A slab that starts on a spike would stay there.
            point = point + (np.arange(len(row)) == len(row) - 2).astype(row.dtype)[None]
        return Mixing(self.sample.climb(point, count), count)

    def _start(self, base: Mixing, now: Mixing, index: Array) -> Array:
        """A point with one more component: far to either side, or one split or given a core."""
        xp, point, spikes = self.groups.xp, now.ascent.point, self.form.spike_count
        location, columns = len(self.groups.batch.covariates), np.arange(point.shape[1])
        whole, flat = base.ascent.point[spikes], spikes * len(columns) + location
        steepness = abs(base.ascent.top.curvature[flat, flat]) / self.groups.batch.counted.sum()
        reach = xp.minimum(steepness**-0.5, 2)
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
        kept, added = self.groups.select(
            index < 2, far, self.groups.select(index % 2, split, cored)
        )
        rows = np.arange(len(point))[:, None]
        return xp.where(rows == now.used, added[None], xp.where(rows == source, kept[None], point))

    def grow(self, base: Mixing, choose: bool) -> Mixing:
        """Fill the point's rows or, if the data choose, as many as are worth it."""
        groups, xp, spikes = self.groups, self.groups.xp, self.form.spike_count
        slots, trial_steps = len(base.ascent.point), TRIAL_STEPS if choose else THOROUGH_STEPS

        def add(state: tuple[Mixing, Array]) -> tuple[Mixing, Array]:
            now, starts = state[0], 2 * (state[0].used - spikes) + 2
            needed = (
                xp.where(now.used == spikes + 1, SECOND_GAIN, LATER_GAIN) if choose else -np.inf
            )

            def attempt(state: tuple[Array, Ascent]) -> tuple[Array, Ascent]:
                """Each start gets a few steps, and then the best gets all that it needs."""
                index, best = state
                last = index == starts
                worthwhile = best.top.value > now.ascent.top.value + needed / 4
                found = self.climb(
                    xp.where(
                        last, best.point, self._start(base, now, xp.minimum(index, starts - 1))
                    ),
                    now.used + 1,
                    max_steps=xp.where(last, xp.where(worthwhile, MAX_STEPS, 0), trial_steps),
                    enough=xp.where(last, 0, ROUGH_GAIN / trial_steps).astype(best.point.dtype),
                )
                return index + 1, groups.select(
                    last | (found.top.value > best.top.value), found, best
                )

            first = xp.zeros((), np.int32), unexplored(xp, now.ascent.point)
            best = groups.loop(lambda state: state[0] <= starts, attempt, first)[1]
            better = (best.top.value > now.ascent.top.value + needed) & best.converged | (
                not choose
            )
            return groups.select(better, Mixing(best, now.used + 1), now), better

        if slots == spikes + 1:
            return base
        start = base, xp.ones((), bool)
        return groups.loop(lambda state: state[1] & (state[0].used < slots), add, start)[0]

    def with_outliers(self, rough: Mixing) -> Mixing:
        """One more component, a wide one, if there are outliers that the sample missed."""
        groups, xp, ((point, *_), used) = self.groups, self.groups.xp, rough
        if groups.count <= 2 * CHUNK or self.form.truncation:
            return rough
        rows, columns = np.arange(len(point)), np.arange(point.shape[1])
        moving = (rows >= self.form.spike_count) & (rows < used)
        widest = point[xp.argmax(xp.where(moving, point[:, -2], -np.inf))]
        row = xp.where(columns == columns[-2], widest + WIDER, widest)
        point = xp.where((rows == used)[:, None], row[None], point)
        shares = (OUTLIERS / groups.count).astype(point.dtype)

        def tried() -> Mixing:
            gains = groups.total_in_blocks(
                outlier_gains, self.frame, self.form, point, used, shares
            )
            total = xp.log(xp.where(rows < used, xp.exp(point[:, -1]), 0).sum())
            is_new_weight = (rows == used)[:, None] & (columns == columns[-1])[None]
            start = xp.where(is_new_weight, total + xp.log(shares)[xp.argmax(gains)], point)
            wider = Mixing(rough.ascent._replace(point=start), used + 1)
            return groups.select(gains.max() > SECOND_GAIN, wider, rough)

        return groups.choose(used < len(point), tried, lambda: rough)

    def finish(self, rough: Mixing) -> Mixing:
        """From the sample's best point to that of all the groups."""
        groups, frame, (ascent, count) = self.groups, self.frame, rough
        if groups.count <= 2 * CHUNK:
            return rough

        def polished() -> Ascent:
            curvature = ascent.top.curvature * (groups.count / CHUNK)
            found = polish(
                groups,
                lambda point: groups.total(total_slopes, frame, point),
                ascent._replace(top=ascent.top._replace(curvature=curvature)),
                self.region(ascent.point, count),
            )
            value = groups.total(total_log_marginal, frame, found.point[0])
            return found._replace(top=found.top._replace(value=value))

        near = unexplored(groups.xp, ascent.point)
        if not self.form.truncation:
            near = groups.choose(count == 1, polished, lambda: near)
        found = groups.choose(near.converged, lambda: near, lambda: self.climb(near.point, count))
        return Mixing(found, count)
