"""Climbing to the best prior.

The search scans concentrations, as the likelihood may have several peaks, and climbs from the
best. That is done on a sample of the groups; only the last steps use every group.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.jobs.groups import CHUNK, SHORT_CHUNKS, Groups, are_many
from jaxconj.batch.jobs.programs import program
from jaxconj.priors.fitting.ascent import Ascent, Quadratic, Region, ascend, polish, unexplored
from jaxconj.priors.fitting.frame import LEAST_SPREAD, Frame, total_log_marginal
from jaxconj.priors.fitting.objective import Form, expansion, null_preference, total_slopes
from jaxconj.priors.fitting.observations import Observations

SCAN_POINTS = 32
MIXTURE_GAIN = 1e-3  # Nats not worth a pass over many groups, as a mixture's ridges are long.


class Mixing(NamedTuple):
    """A climb in the first `used` rows of its point."""

    ascent: Ascent
    used: Array


@program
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
        many = are_many(self.groups.count)
        return self._replace(groups=self.groups.sample(CHUNK)) if many else self

    def region(self, point: Array, count: Array) -> Region:
        """Weights are relative to the first."""
        row, column = np.indices(point.shape)
        is_weight, moves = column == point.shape[1] - 1, row >= self.form.spike_count
        is_spread = (
            moves & ~is_weight & (column >= point.shape[1] - 1 - self.frame.kind._concentrations)
        )
        least = np.where(is_spread, LEAST_SPREAD, -np.inf).astype(point.dtype)
        return Region(
            (row < count) & np.where(is_weight, row > 0, moves),
            least,
            partial(self.frame.strides, len(self.groups.batch.covariates)),
        )

    def expand(self, point: Array, count: Array, curved: bool = True) -> Quadratic:
        total = self.groups.total_in_blocks(
            partial(expansion, curved=curved), self.frame, self.form, point, count
        )
        if not self.form.null_groups:
            return total
        return jax.tree.map(self.groups.xp.add, total, null_preference(self.form, point, count))

    def climb(self, point: Array, count: Array, held: Any = False, **limits: Any) -> Ascent:
        if len(point) > 1:
            self.groups.expect_many_totals()
        region = self.region(point, count)
        region = region._replace(free=region.free & self.groups.xp.logical_not(held))
        return ascend(self.groups, lambda x: self.expand(x, count), point, region, **limits)

    def begin(self, slots: int) -> Mixing:
        """The best single component beside the spikes, in a point with room for so many."""
        xp, spikes = self.groups.xp, self.form.spike_count
        row = first_row(self.groups, self.frame)
        point, count = xp.tile(row, (spikes + slots, 1)), xp.asarray(spikes + 1, int)
        if spikes:  # A slab that starts on a spike would stay there.
            point = point + (np.arange(len(row)) == len(row) - 2).astype(row.dtype)[None]
        return Mixing(self.sample.climb(point, count), count)

    def _polished(self, rough: Mixing, lone: bool) -> Ascent:
        """By Newton's steps with the sample's curvature. A lone component needs only its slopes."""
        groups, frame, ((point, top, converged), count) = self.groups, self.frame, rough

        def evaluate(point: Array) -> tuple[Array, Array]:
            if lone:
                return top.value, groups.total(total_slopes, frame, point)
            return self.expand(point, count, curved=False)[:2]

        scaled = top._replace(curvature=top.curvature * (groups.count / CHUNK))
        found = polish(
            groups, evaluate, Ascent(point, scaled, converged), self.region(point, count)
        )
        value = groups.total(total_log_marginal, frame, found.point[0]) if lone else found.top.value
        return found._replace(top=found.top._replace(value=value))

    def finish(self, rough: Mixing) -> Mixing:
        """From the sample's best point to that of all the groups."""
        groups, (ascent, count) = self.groups, rough
        if not are_many(groups.count):
            return rough
        near = unexplored(groups.xp, ascent.point)
        if not self.form.truncation:
            lone, mixed = (partial(self._polished, rough, x) for x in (True, False))
            near = lone() if len(ascent.point) == 1 else groups.choose(count == 1, lone, mixed)
        enough = groups.xp.where(count > 1, MIXTURE_GAIN, 0).astype(ascent.point.dtype)
        climbed = partial(self.climb, near.point, count, enough=enough)
        found = groups.choose(near.converged, lambda: near, climbed)
        return Mixing(found, count)
