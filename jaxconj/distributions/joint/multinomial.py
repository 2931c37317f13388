"""The multinomial and Dirichlet-multinomial distributions, with categories on the last axis."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import Shape
from jaxconj.batch.supports import COUNT, POSITIVE, PROBABILITY
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.discrete.beta_binomial import BetaBinomial
from jaxconj.distributions.joint.dirichlet import SIMPLEX_SLACK, Dirichlet
from jaxconj.special import count_draws, dirichlet_multinomial, gamma_draws, noise


def _log_prob(trials: Array, counts: Array, log_mass: Callable[[Array], Array]) -> Array:
    eps = float(jnp.finfo(counts.dtype).eps)
    outside = ((counts < 0) | (jnp.floor(counts) < counts)).any(-1)
    outside |= jnp.abs(counts.sum(-1) - trials) > 0.5 + 4 * eps * trials
    return jnp.where(outside, -jnp.inf, log_mass(jnp.where(outside[..., None], 0, counts)))


class Multinomial(Distribution):
    """The counts by category of `trials` draws with these `shares`, which sum to 1."""

    trials: Array
    shares: Array

    def __init__(self, trials: Numbers, shares: Numbers) -> None:
        fields = Fields(trials=(trials, COUNT), shares=(shares, PROBABILITY.vectors))
        total = fields.values[1].sum(-1)
        fields.require("the sum of shares", total, abs(total - 1) <= SIMPLEX_SLACK, "1")
        self._store(*fields.finish())

    @property
    def event_shape(self) -> Shape:
        return self.shares.shape[-1:]

    def _mean(self) -> Array:
        return self.trials[..., None] * self.shares

    def _variance(self) -> Array:
        return self._mean() * (1 - self.shares)

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        return _log_prob(
            own.trials, value, partial(dirichlet_multinomial.log_multinomial_mass, own.shares)
        )

    def _sample(self, seed: Array) -> Array:
        return count_draws.multinomial(seed, self.trials, self.shares)


class DirichletMultinomial(Distribution):
    """The counts by category of `trials` draws that share one Dirichlet(alpha) set of shares."""

    trials: Array
    alpha: Array

    def __init__(self, trials: Numbers, alpha: Numbers) -> None:
        self._store(*Fields(trials=(trials, COUNT), alpha=(alpha, POSITIVE.vectors)).finish())

    @property
    def event_shape(self) -> Shape:
        return self.alpha.shape[-1:]

    @property
    def marginals(self) -> BetaBinomial:
        """Each category's count, with the category as the last batch axis."""
        shares = Dirichlet._unchecked(self.alpha).marginals
        trials = jnp.broadcast_to(self.trials[..., None], self.alpha.shape)
        return BetaBinomial._unchecked(trials, shares.alpha, shares.beta)

    def _mean(self) -> Array:
        return self.marginals._mean()

    def _variance(self) -> Array:
        return self.marginals._variance()

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        return _log_prob(own.trials, value, partial(dirichlet_multinomial.log_mass, own.alpha))

    def _sample(self, seed: Array) -> Array:
        first, second = noise.split(seed)
        shares = gamma_draws.dirichlet(first, self.alpha)
        return count_draws.multinomial(second, self.trials, shares)
