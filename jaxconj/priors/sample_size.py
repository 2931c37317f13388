"""How many observations a prior is worth."""

from functools import reduce
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import is_traced
from jaxconj.batch.supports import POSITIVE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.integrated import Chart
from jaxconj.priors.robustify import conjugate_family
from jaxconj.special.quadrature import log_integral


def _unit_variance(family: type[Distribution], x: Complemented) -> Array:
    """The variance of one observation at x: a trial, a unit exposure or a unit normal."""
    if family is Beta:
        return x.value * x.complement
    return x.value if family is Gamma else jnp.ones_like(x.value)


def _own_information(part: Beta | Gamma | Normal) -> Array:
    """The ELIR of one component. A shape of 1 adds no curvature, and one under 1 diverges."""
    if isinstance(part, Normal):
        return part.scale**-2
    pairs = (
        [(part.shape, part.rate)]
        if isinstance(part, Gamma)
        else [(part.alpha, part.beta), (part.beta, part.alpha)]
    )
    return reduce(
        jnp.add,
        (jnp.where(shape > 1, size, jnp.where(shape == 1, 0, jnp.nan)) for shape, size in pairs),
    )


def _score(part: Beta | Gamma | Normal, x: Complemented) -> Array:
    """The slope of the log density, times the unit variance so that it stays finite."""
    if isinstance(part, Beta):
        return (part.alpha - 1) * x.complement - (part.beta - 1) * x.value
    if isinstance(part, Gamma):
        return part.shape - 1 - part.rate * x.value
    return (part.loc - x.value) / part.scale**2


def _log_disagreement(first: Any, second: Any, log_weights: Array, stack: Any) -> Array:
    """The log integral of p q (difference of scores)**2 / (mixture * information)."""
    family, domain = type(first), first._domain
    chart = Chart(domain, first._mean(), jnp.sqrt(first._variance()))
    mixture = Mixture._unchecked(log_weights, (stack,))

    def log_f(t: Array) -> Array:
        x, log_slope = chart.point(t)
        p, q = first._broadcast(t.shape), second._broadcast(t.shape)
        gap = jnp.abs(_score(p, x) - _score(q, x))
        density = p._log_prob(x) + q._log_prob(x)
        value = (
            density
            - mixture._log_prob(x)
            + 2 * jnp.log(gap)
            - jnp.log(_unit_variance(family, x))
            + log_slope
        )
        return jnp.where((gap == 0) | (density == -jnp.inf), -jnp.inf, value)

    means = jnp.stack([chart.place(Complemented.at(part._mean())) for part in (first, second)])
    reach = jnp.full_like(means[0], chart.reach)
    grain = jnp.broadcast_to(chart.grain, reach.shape)[None]
    return log_integral(log_f, [-reach, means.min(0), means.max(0), reach], grain)


def _pairwise_elir(mixture: Mixture) -> Array:
    """The components' own information, less what their disagreement takes away, pair by pair."""
    (stack,), count = mixture.stacks, mixture.log_weights.shape[-1]
    own = mixture._average(_own_information)

    def loss(pair: Array) -> Array:
        first, second = (
            jax.tree.map(lambda x, index=index: x[..., index], stack) for index in pair
        )
        weight = mixture.log_weights[..., pair].sum(-1)
        return jnp.where(
            weight == -jnp.inf,
            0,
            jnp.exp(weight + _log_disagreement(first, second, mixture.log_weights, stack)),
        )

    if count == 1:
        return own
    return own - lax.map(loss, np.transpose(np.triu_indices(count, 1))).sum(0)


_elir = jax.custom_jvp(jax.jit(_pairwise_elir))


@_elir.defjvp
def _elir_jvp(primals: tuple[Mixture], tangents: tuple[Mixture]) -> tuple[Array, Array]:
    """Quadrature runs in forward mode only, so reverse mode needs each parameter's slope."""
    (mixture,), structure = primals, jax.tree.structure(primals[0])
    parameters, changes = (jnp.concatenate(jax.tree.leaves(x), -1) for x in (primals, tangents))

    def of(parameters: Array) -> Array:
        leaves = jnp.split(parameters, len(jax.tree.leaves(mixture)), -1)
        return _pairwise_elir(jax.tree.unflatten(structure, leaves))

    def slope(direction: Array) -> Array:
        return jax.jvp(of, (parameters,), (jnp.broadcast_to(direction, parameters.shape),))[1]

    slopes = lax.map(slope, jnp.eye(parameters.shape[-1], dtype=parameters.dtype))
    return _elir(mixture), (jnp.moveaxis(slopes, 0, -1) * changes).sum(-1)


def effective_sample_size(
    prior: Distribution,
    method: Literal["elir", "moment"] = "elir",
    *,
    observation_sd: Numbers = None,
) -> Array:
    """The worth of a Beta in trials, a Gamma in Poisson exposure or a Normal in observations.

    "elir" is the expected local information ratio (Neuenschwander and others 2020), which needs
    shapes of at least 1. "moment" is the size of the one conjugate prior with the same mean and
    variance. A Normal needs the standard deviation of one observation.
    """
    family = conjugate_family(prior)
    if (observation_sd is None) == (family is Normal):
        raise InputError("must be given for a Normal, and only then", "observation_sd")
    unit = Complemented.of(
        "observation_sd", 1 if observation_sd is None else observation_sd, POSITIVE, prior
    ).value
    if method == "moment":
        size = _unit_variance(family, Complemented.at(prior.mean)) / prior.variance - (
            family is Beta
        )
    elif method == "elir":
        size = _elir(prior if isinstance(prior, Mixture) else Mixture([prior]))
        if not is_traced(size) and np.any(np.isnan(size) & ~prior._any(jnp.isnan)):
            raise InputError('the ELIR needs shapes of at least 1; use method="moment"')
    else:
        raise InputError(f'is {method!r}, but must be "elir" or "moment"', "method")
    return size * unit**2
