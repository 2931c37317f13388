"""Counts in categories, with a Dirichlet prior on the shares."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape, namespace
from jaxconj.batch.rows import Rows, id_count
from jaxconj.batch.supports import COUNT, PROBABILITY
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.joint.dirichlet import Dirichlet
from jaxconj.distributions.joint.multinomial import DirichletMultinomial, Multinomial
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.fittable import TRACE_COUNT, FittableData
from jaxconj.likelihoods.reference import Flat, Jeffreys
from jaxconj.special import dirichlet_multinomial


class MultinomialData(FittableData):
    """`counts` with the category on the last axis.

    The marginal is their probability, given their sum.
    """

    counts: Array

    _families = (Dirichlet,)
    _parameter = PROBABILITY.vectors
    _proper_references = (Flat, Jeffreys)
    _first_rank = 1

    def __init__(self, counts: Numbers) -> None:
        self._store(*Fields(counts=(counts, COUNT.vectors)).finish())

    @classmethod
    def from_rows(
        cls,
        categories: Numbers,
        groups: Numbers = None,
        *,
        num_groups: int | None = None,
        num_categories: int | None = None,
    ) -> Self:
        """From categorical draws, each the index of its category."""
        rows = Rows(groups, num_groups, categories=(categories, COUNT))
        count = id_count("categories", rows.fields.values[0], num_categories)
        (categories,) = rows.columns
        rows.fields.require(
            "categories", categories, categories < count, f"under num_categories, {count}"
        )
        return cls._unchecked(*rows.finish(rows.tally(categories, count), ranks=[1]))

    @property
    def _size(self) -> Array:
        return self.counts.sum(-1)

    @property
    def _parameter_shape(self) -> Shape:
        return self.counts.shape[-1:]

    def _require_parameter(self, value: Array) -> None:
        Multinomial(0, value)

    def _update(self, prior: Dirichlet) -> Dirichlet:
        return Dirichlet._unchecked(prior.alpha + self.counts)

    def _log_marginal(self, prior: Dirichlet) -> Array:
        return dirichlet_multinomial.log_mass(prior.alpha, self.counts)

    def _log_likelihood(self, parameter: Complemented) -> Array:
        return dirichlet_multinomial.log_multinomial_mass(parameter.value, self.counts)

    def _reference(self, jeffreys: bool) -> Dirichlet:
        return Dirichlet._unchecked(
            jnp.full(self._parameter_shape, 0.5 if jeffreys else 1, self.counts.dtype)
        )

    @staticmethod
    def _predictive(prior: Dirichlet | Point, trials: Numbers) -> Distribution:
        if isinstance(prior, Point):
            return Multinomial(trials, prior.value)
        return DirichletMultinomial(trials, prior.alpha)

    @staticmethod
    def _prior_at(*hyperparameters: Array) -> Dirichlet:
        """From each category's log odds against the last, and the sum of alpha."""
        xp = namespace(*hyperparameters)
        *log_odds, size = xp.broadcast_arrays(*hyperparameters)
        odds = xp.exp(xp.stack([*log_odds, xp.zeros_like(size)], -1))
        return Dirichlet._unchecked(odds / odds.sum(-1, keepdims=True) * size[..., None])

    @staticmethod
    def _hyperparameters(prior: Dirichlet) -> list[Array]:
        xp, alpha = namespace(prior.alpha), prior.alpha
        return [*xp.moveaxis(xp.log(alpha[..., :-1] / alpha[..., -1:]), -1, 0), alpha.sum(-1)]

    def _scores(self, prior: Dirichlet) -> list[Array]:
        alpha = jnp.broadcast_to(prior.alpha, self.counts.shape)
        in_log_odds, in_size = dirichlet_multinomial.fitting_scores(alpha, self.counts)
        return [*jnp.moveaxis(in_log_odds[..., :-1], -1, 0), in_size]

    def _guess(self, weights: Array | float, concentration: Array) -> list[Array]:
        weights = weights * (concentration + 1) / (concentration + self._size)
        totals = (weights[:, None] * self.counts).sum(0) + TRACE_COUNT
        return [*self._hyperparameters(Dirichlet._unchecked(totals))[:-1], concentration]

    def _is_extreme(self) -> Array:
        return ((self.counts > 0).sum(-1) <= 1).all()

    def _is_unpooled(self) -> Array:
        most = self.counts.max(0)
        return self._is_extreme() & ((most > 0).sum() > 1) & (most.max() > 1)
