"""The coordinates in which priors are searched.

The first location is measured from an origin, in a unit that suits the data. A concentration
becomes the spread log(1 + largest strength / concentration), which is logarithmic where groups
differ and puts complete pooling at a finite point. A row of a search's point holds a component's
covariate slopes, then its coordinates, and then one more number such as its log weight.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.jobs.groups import SHORT_CHUNKS, Groups
from jaxconj.batch.jobs.programs import program
from jaxconj.batch.record import Batch, Shape, namespace
from jaxconj.priors.fitting.observations import Observations

LEAST_SPREAD = 1e-6


class Shared(Batch):
    """A record that is the same for every group."""

    @property
    def batch_shape(self) -> Shape:
        return ()


class Frame(Shared):
    origin: Array
    unit: Array
    vague: Array  # The concentration of a vague prior.
    largest: Array
    kind: Any  # The type of the data.

    _static = ("kind",)

    @classmethod
    def of(cls, groups: Groups[Observations]) -> "Frame":
        xp, data = groups.xp, groups.batch.data
        glimpse, largest = groups.sample(SHORT_CHUNKS[-1]).batch.data, data._strength.max()

        def scales(data: Any) -> list[Array]:
            return [xp.asarray(x, largest.dtype) for x in data._scales()]

        found = groups.choose(
            (glimpse._size > 0).sum() > 100, lambda: scales(glimpse), lambda: scales(data)
        )
        return cls._unchecked(*found, largest, type(data))

    def hyperparameters(self, coordinates: Sequence[Array]) -> list[Array]:
        first, *rest = coordinates
        count = self.kind._concentrations
        concentrations = [self.largest / namespace(x).expm1(x) for x in rest[-count:]]
        return [self.origin + self.unit * first, *rest[:-count], *concentrations]

    def coordinates(self, hyperparameters: Sequence[Array]) -> Array:
        first, *rest = hyperparameters
        xp, count = namespace(first, self.largest), self.kind._concentrations
        spreads = [xp.log1p(self.largest / x) for x in rest[-count:]]
        return xp.stack([(first - self.origin) / self.unit, *rest[:-count], *spreads], -1)

    def strides(self, slopes: int, point: Array) -> Array:
        """A bold step in each number: 1, but the prior's width for a mean with no link."""
        xp = namespace(point, self.unit)
        if not self.kind._is_linear:
            return xp.ones_like(point)
        *others, concentration = self.hyperparameters(list(point.T[slopes:-1]))
        widths = xp.sqrt(self.kind._concentration_at(self.unit, *others) / concentration)
        is_linear = np.arange(point.shape[1]) <= slopes
        return xp.where(is_linear[None] & (widths > 1)[:, None], widths[:, None], 1)

    def prior(self, coordinates: Sequence[Array]) -> Any:
        return self.kind._prior_at(*self.hyperparameters(coordinates))

    def batched_prior(self, coordinates: Sequence[Array]) -> Any:
        return self.prior(namespace(*coordinates).broadcast_arrays(*coordinates))

    def log_marginal(self, data: Any, coordinates: Sequence[Array]) -> Array:
        prior = self.prior(coordinates)
        return data._log_marginal(prior._broadcast(data.batch_shape) if data._first_rank else prior)

    def scores(self, data: Any, coordinates: Sequence[Array]) -> list[Array]:
        """The slopes of each group's log marginal in the coordinates."""
        scores, count = list(data._scores(self.prior(coordinates))), self.kind._concentrations
        if len(scores) == 2:
            # A fused loop has one output, so a complex number lets both scores share their work.
            both = lax.optimization_barrier(lax.complex(*scores))
            scores = [both.real, both.imag]
        spreads = zip(scores[-count:], coordinates[-count:], strict=True)
        return [self.unit * scores[0], *scores[1:-count], *(x / jnp.expm1(-s) for x, s in spreads)]

    def quasi_score(self, data: Any, coordinates: Sequence[Array]) -> tuple[Array, Array]:
        score, steepness = data._quasi_score(self.prior(coordinates))
        return self.unit * score, self.unit * (self.unit * steepness)


def coordinates_of(row: Array, covariates: Sequence[Array]) -> list[Array]:
    """Each group's coordinates, from the numbers on the first axis of a point's row."""
    first, *rest = row[len(covariates) : -1]
    return [sum((slope * x for slope, x in zip(row, covariates, strict=False)), first), *rest]


def lifted(scores: Sequence[Array], covariates: Sequence[Array]) -> list[Array]:
    """Slopes in the coordinates, preceded by the slopes in the covariates' coefficients."""
    return [*(scores[0] * x for x in covariates), *scores]


@program
def total_log_marginal(rows: Observations, frame: Frame, row: Array) -> Array:
    values = frame.log_marginal(rows.data, coordinates_of(row, rows.covariates))
    return rows.weighted(lax.optimization_barrier(values)).sum()  # A fused sum has one core.
