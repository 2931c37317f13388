"""Bayes' rule by quadrature, for a scalar prior that is not conjugate."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import leafwise
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.distributions.combined.truncated import Truncated
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.integrated import Chart, Integrated
from jaxconj.distributions.searched import Searched
from jaxconj.likelihoods.base import Data
from jaxconj.special.elementwise import Flag
from jaxconj.special.log_sums import log_sum
from jaxconj.special.tails import with_ends


class NumericalPosterior(Integrated, Searched):
    """A prior and all the data that it has been updated on. Each summary is an integral."""

    prior: ScalarDistribution
    data: Data

    @property
    def _domain(self) -> Domain:
        order = list(Domain)
        return max(self.prior._domain, self.data._domain or Domain.REAL, key=order.index)

    def _bounds(self) -> tuple[Any, Any]:
        return self.prior._bounds()

    def _untruncated(self) -> ScalarDistribution:
        """The prior up to a constant within its bounds, which is cheaper at every node."""
        return self.prior.base if isinstance(self.prior, Truncated) else self.prior

    def _log_kernel(self, x: Complemented) -> Array:
        return self._untruncated()._log_prob(x) + self.data._log_likelihood(x)

    def _log_kernel_beyond(self, x: Complemented, upper: Flag) -> Array:
        prior = self._untruncated()
        low, high = np.equal(prior._domain.value, self._domain.value).tolist()
        beyond = prior._log_tail(x, upper) + self.data._log_likelihood(x)
        return jnp.where(jnp.where(upper, high, low), beyond, -jnp.inf)

    def _likelihood(self) -> Any:
        """The likelihood, normalised; a group that cannot be gets a stand-in of about 1."""
        flat = self.data._update(self.data._reference(jeffreys=False)._broadcast(self.batch_shape))
        return flat._where(flat._is_proper(), 1)

    def _landmarks(self) -> tuple[Chart, list[Complemented]]:
        likelihood, prior = self._likelihood(), self._untruncated()
        peak = Complemented.at(likelihood._mean())
        centre, scale = peak.value, jnp.sqrt(likelihood._variance())
        if isinstance(prior, Normal | StudentT):
            middle = prior.loc
            centre, scale = (
                jnp.where(prior.scale < scale, middle, centre),
                jnp.minimum(prior.scale, scale),
            )
        else:
            middle = prior._quantile(Complemented.at(jnp.full_like(peak.value, 0.5)))
        return Chart(self._domain, centre, scale), [peak, Complemented.at(middle)]

    def _log_normaliser(self) -> Array:
        integral = log_sum(self._log_moments(self._origin(), (0,))[0])
        # A likelihood too narrow for the floats to resolve sees the prior at just two points.
        likelihood = self._likelihood()
        mean, sd = likelihood._mean(), jnp.sqrt(likelihood._variance())
        points = Complemented.at(jnp.stack([mean, mean - sd, mean + sd]))
        priors = self._untruncated()._broadcast(points.batch_shape)._log_prob(points)
        average, peak = log_sum(priors[1:]) - math.log(2), Complemented.at(mean)
        narrow = average + self.data._log_likelihood(peak) - likelihood._log_prob(peak)
        eps, (low, high) = float(jnp.finfo(mean.dtype).eps), self._bounds()
        smooth = jnp.abs(priors[1:] - priors[:1]).max(0) ** 4 < eps * jnp.abs(mean) / sd
        inside = (low < mean - 10 * sd) & (mean + 10 * sd < high) & (jnp.abs(mean) > 100 * sd)
        return jnp.where(smooth & inside, narrow, integral)

    def _log_evidence(self) -> Array:
        evidence = leafwise(NumericalPosterior._log_normaliser, self)
        if isinstance(self.prior, Truncated):
            evidence -= self.prior._log_share()
        return jnp.where((self.data._size == 0) & ~jnp.isnan(evidence), 0, evidence)

    def _mean(self) -> Array:
        return jnp.where(
            self.data._size == 0, self.prior._mean(), leafwise(Integrated._integrated_mean, self)
        )

    def _variance(self) -> Array:
        return jnp.where(
            self.data._size == 0,
            self.prior._variance(),
            leafwise(Integrated._integrated_variance, self),
        )

    def _log_prob(self, x: Complemented) -> Array:
        own, value = self._beside(x)
        x = x._broadcast(value.shape)
        prior = self.prior._log_prob(x)
        inside = (
            prior
            + own.data._log_likelihood(x)
            - jnp.broadcast_to(self._log_evidence(), value.shape)
        )
        return jnp.where(prior == -jnp.inf, prior, inside)

    def _log_odds(self, x: Complemented) -> Array:
        below, above = self._log_moments(x, (0,))[0]
        return below - above

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        own, value = self._beside(x)
        odds, (low, high) = leafwise(NumericalPosterior._log_odds, self, x), own._bounds()
        upper = jnp.broadcast_to(upper, value.shape)
        return with_ends(
            jax.nn.log_sigmoid(jnp.where(upper, -odds, odds)), value <= low, value >= high, upper
        )

    def _bracket(self, p: Complemented) -> tuple[Array, Array, Array]:
        own, _ = self._beside(p)
        mean = jnp.broadcast_to(self._integrated_mean(), own.batch_shape)
        return *own._bounds(), mean
