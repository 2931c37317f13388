"""Scalar posteriors taken apart into plain families and points."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.integrated import Chart, Integrated


class Stack(NamedTuple):
    """Components of one family, on a first axis."""

    log_weights: Array
    parts: Any


def check_scalar(name: str, posterior: Any) -> None:
    if not isinstance(posterior, ScalarDistribution) or posterior.event_shape:
        raise TypeError(f"{name} must be a distribution of one number, not {posterior!r:.60}")
    if isinstance(posterior, Mixture):
        for part in posterior._examples():
            check_scalar(name, part)
    elif posterior._is_discrete:
        raise TypeError(f"{name} must not be a distribution of counts: {type(posterior).__name__}")


def stacks(posterior: Any) -> list[Stack]:
    """Every component, through any depth of mixtures."""
    if not isinstance(posterior, Mixture):
        parts = jax.tree.map(lambda x: x[None], posterior)
        return [Stack(jnp.zeros_like(jax.tree.leaves(parts)[0]), parts)]
    log_weights, leading = jax.tree.map(
        lambda x: jnp.moveaxis(x, -1, 0), (posterior.log_weights, posterior.stacks)
    )
    found = []
    for stack in leading:
        own, log_weights = jnp.split(log_weights, [stack.batch_shape[0]])
        for inner in stacks(stack):
            nested = Stack(inner.log_weights + own[None], inner.parts)
            found.append(jax.tree.map(lambda x: lax.collapse(x, 0, 2), nested))
    return found


def landmarks(part: Any) -> tuple[Chart, list[Complemented]]:
    """A chart whose scale is a rough width on its line, and a point near each possible peak."""
    part = lax.stop_gradient(part)
    if isinstance(part, Normal | StudentT):
        return Chart(Domain.REAL, part.loc, part.scale), [Complemented.at(part.loc)]
    scale = jnp.ones_like(jax.tree.leaves(part)[0])
    if isinstance(part, Integrated):
        chart, points = part._landmarks()
        return (chart if chart.domain is Domain.REAL else chart._replace(scale=scale)), points
    if isinstance(part, Beta):
        a, b = part.alpha + 0.5, part.beta + 0.5
        centre, scale = Complemented(a / (a + b), b / (a + b)), jnp.sqrt(1 / a + 1 / b)
    elif isinstance(part, Gamma):
        shape = part.shape + 0.5
        centre, scale = Complemented.at(shape / part.rate), shape**-0.5
    else:
        centre = Complemented.at(part._quantile(Complemented.at(scale / 2)))
    return Chart(part._domain, centre.value, scale), [centre]
