"""Posteriors that allow for doubt about the learnt prior itself.

The concentration is integrated on a grid that zooms in on its posterior. Its prior makes
(1 + concentration)**-0.5, the groups' spread as a share of the most there could be, uniform. Given
it, the mean has Jeffreys' prior and a nearly conjugate posterior, from the groups weighted by
their precision; that is exact both with complete pooling and with none.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.groups import Groups
from jaxconj.batch.record import Batch, Shape
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.fittable import FittableData

NODES, ZOOMS = 24, 2
LEAST_LOG_CONCENTRATION = -8.0
NEGLIGIBLE = 14.0  # Nats under the peak.


class Hyperposterior(Batch):
    """Shared by all groups. At each node: a weight, a concentration and the mean's posterior."""

    weights: Array
    concentrations: Array
    means: Distribution

    @property
    def batch_shape(self) -> Shape:
        return ()


@jax.jit
def _weighted_totals(data: FittableData, concentrations: Array) -> Array:
    return lax.map(lambda c: jnp.stack(jax.tree.leaves(data._weighted_total(c))), concentrations)


@jax.jit
def _given_concentrations(
    totals: FittableData, concentrations: Array
) -> tuple[Distribution, Distribution, Array]:
    """The mean's posterior, the prior at its centre, and the log factor that integrates it out."""
    means = totals._update(totals._reference(jeffreys=True)._broadcast(totals.batch_shape))
    priors, centre = totals._prior_about(means, concentrations)
    return (
        means,
        priors,
        totals._reference(jeffreys=True)._log_prob(centre) - means._log_prob(centre),
    )


@jax.jit
def _total_log_marginals(data: FittableData, priors: Distribution) -> Array:
    return lax.map(lambda prior: data._log_marginal(prior).sum(), priors)


def hyperposterior(groups: Groups[FittableData]) -> Hyperposterior:
    xp, data = groups.xp, groups.batch
    fractions = xp.linspace(0, 1, NODES, dtype=data._size.dtype)

    def zoom(state: tuple[Any, ...]) -> tuple[Any, ...]:
        zooms, low, high, _ = state
        logs = low + (high - low) * fractions
        concentrations = xp.exp(logs)
        totals = data._unchecked(*groups.total(_weighted_totals, concentrations).T)
        means, priors, factors = _given_concentrations(totals, concentrations)
        values = groups.total(_total_log_marginals, priors)
        values = values - values.max() + xp.asarray(factors) + logs - 1.5 * xp.log1p(concentrations)
        weights = xp.exp(values - values.max())
        kept, step = weights > math.exp(-NEGLIGIBLE), logs[1] - logs[0]
        low, high = xp.where(kept, logs, high).min() - step, xp.where(kept, logs, low).max() + step
        return zooms + 1, low, high, Hyperposterior(weights / weights.sum(), concentrations, means)

    # Past the size of all the groups together, only the prior's tail is left.
    most = xp.log1p(data._size.sum()) + 8
    blank = Hyperposterior(fractions, fractions, data._families[0]._unchecked(fractions, fractions))
    start = 0, xp.full_like(most, LEAST_LOG_CONCENTRATION), most, blank
    return groups.loop(lambda state: state[0] < ZOOMS, zoom, start)[-1]


@jax.jit
def averaged_posterior(data: FittableData, hyper: Hyperposterior) -> Distribution:
    """Each group's posterior over all nodes, as the conjugate one of that mean and variance."""
    nodes = jax.tree.map(lambda x: x.reshape(-1, *[1] * len(data.batch_shape)), hyper)
    return data._averaged_posterior(nodes.weights, nodes.concentrations, nodes.means)
