"""Exponential or gamma waiting times, with a gamma prior on the rate."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import Numbers
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import namespace
from jaxconj.batch.rows import Rows
from jaxconj.batch.supports import BINARY, COUNT, FINITE, NON_NEGATIVE, POSITIVE
from jaxconj.distributions.base import Distribution, Domain
from jaxconj.distributions.continuous.beta_prime import BetaPrime
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.predictive import predictive, with_design
from jaxconj.special import gamma_poisson


def _log_gamma(x: Any, like: Any) -> Any:
    if isinstance(x, Array):
        logs: Any = lax.lgamma(x.astype(like.dtype))
    else:
        values, places = np.unique(x, return_inverse=True)
        logs = np.array([math.lgamma(value) for value in values], like.dtype)[places]
    return namespace(like).broadcast_to(logs.reshape(x.shape), like.shape)


class WaitingTimeData(Data):
    """So many `events` in a `total_time` that includes the censored waits.

    Waits of a known `shape` other than 1 cannot be censored, and need `sum_log_time`. The marginal
    is the joint density of the completed waits, times the chance that the others last so long.
    """

    total_shape: Array
    total_time: Array
    log_constant: Array

    _families = (Gamma,)
    _parameter = POSITIVE
    _domain = Domain.POSITIVE

    def __init__(
        self, events: Numbers, total_time: Numbers, shape: Numbers = 1, sum_log_time: Numbers = None
    ) -> None:
        logs = 0 if sum_log_time is None else sum_log_time
        fields = Fields(
            events=(events, COUNT),
            total_time=(total_time, NON_NEGATIVE),
            shape=(shape, POSITIVE),
            sum_log_time=(logs, FINITE),
        )
        given = fields.values[2]
        if sum_log_time is None:
            fields.require("shape", given, given == 1, "1 unless sum_log_time is given")
        events, time, shape, logs = fields.floats()
        constant = (shape - 1) * logs - events * _log_gamma(given, shape)
        self._store(*fields.finish(events * shape, time, constant))

    @classmethod
    def from_rows(
        cls,
        times: Numbers,
        groups: Numbers = None,
        *,
        num_groups: int | None = None,
        censored: Numbers = False,
        shape: Numbers = 1,
    ) -> Self:
        """From waits; a `censored` one was still going at its time."""
        rows = Rows(
            groups,
            num_groups,
            times=(times, NON_NEGATIVE),
            censored=(censored, BINARY),
            shape=(shape, POSITIVE),
        )
        times, censored, shape = rows.columns
        rows.fields.require(
            "censored", censored, (censored == 0) | (shape == 1), "0 unless shape is 1"
        )
        rows.fields.require(
            "times", times, (times > 0) | (shape == 1), "positive unless shape is 1"
        )
        log_gamma = _log_gamma(rows.fields.values[2], shape)
        constant = (shape - 1) * rows.xp.log(rows.xp.where(times > 0, times, 1)) - log_gamma
        return cls._unchecked(
            *rows.finish(*map(rows.total, ((1 - censored) * shape, times, constant)))
        )

    @property
    def _size(self) -> Array:
        return self.total_shape + self.total_time

    def _update(self, prior: Gamma) -> Gamma:
        return Gamma._unchecked(prior.shape + self.total_shape, prior.rate + self.total_time)

    def _log_marginal(self, prior: Gamma) -> Array:
        return self.log_constant + gamma_poisson.log_evidence(
            prior.shape, prior.rate, self.total_shape, self.total_time
        )

    def _log_likelihood(self, parameter: Complemented) -> Array:
        rate = parameter.value
        return self.log_constant + self.total_shape * jnp.log(rate) - rate * self.total_time

    def _reference(self, jeffreys: bool) -> Gamma:
        return Gamma._unchecked(*self._constants(0 if jeffreys else 1, 0))

    @staticmethod
    def _predictive(prior: Gamma | Point, shape: Numbers = 1) -> Distribution:
        if isinstance(prior, Point):
            return Gamma(shape, prior.value)
        prior, shape = with_design(prior, shape=(shape, POSITIVE))
        return BetaPrime._unchecked(shape, prior.shape, prior.rate)

    def _is_censored(self) -> Array:
        return self.total_shape == 0

    def _outcome(self, prior: Distribution) -> tuple[Any, Array]:
        shape = jnp.where(self._is_censored(), 1, self.total_shape)
        return predictive(prior, WaitingTimeData, shape=shape), self.total_time
