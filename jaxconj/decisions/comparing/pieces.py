"""Scalar posteriors taken apart into plain families and points."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import InputError
from jaxconj.distributions.base import Domain, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.combined.transformed import LogitScale, LogScale
from jaxconj.distributions.combined.truncated import Truncated
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.beta_prime import BetaPrime
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.inverse_gamma import InverseGamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.integrated import Chart
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.numerical import NumericalPosterior


class Stack(NamedTuple):
    """Components of one family, on a first axis."""

    log_weights: Array
    parts: Any


def check_scalar(name: str, posterior: Any) -> None:
    if not isinstance(posterior, ScalarDistribution) or posterior.event_shape:
        kind = type(posterior).__name__
        raise InputError(f"must be a distribution of one number, not this {kind}", name)
    if isinstance(posterior, Mixture):
        for part in posterior._examples():
            check_scalar(name, part)
    elif posterior._is_discrete:
        kind = type(posterior).__name__
        raise InputError(f"must be a posterior, not a {kind} distribution of counts", name)


def _stacks(posterior: Any) -> list[Stack]:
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
        for inner in _stacks(stack):
            nested = Stack(inner.log_weights + own[None], inner.parts)
            found.append(jax.tree.map(lambda x: lax.collapse(x, 0, 2), nested))
    return found


def _bulk(part: Any) -> Chart:
    """Roughly where the mass lies on the line of the part's domain, and how widely."""
    if isinstance(part, Normal | StudentT):
        return Chart(Domain.REAL, part.loc, part.scale)
    if isinstance(part, LogScale | LogitScale):
        return _bulk(part.base)._replace(domain=part._domain)
    if isinstance(part, Beta | BetaPrime):
        a, b = part.alpha + 0.5, part.beta + 0.5
        shift = jnp.log(part.scale) if isinstance(part, BetaPrime) else 0
        return Chart(part._domain, jnp.log(a) - jnp.log(b) + shift, jnp.sqrt(1 / a + 1 / b))
    if isinstance(part, Gamma):
        shape = part.shape + 0.5
        return Chart(Domain.POSITIVE, jnp.log(shape) - jnp.log(part.rate), shape**-0.5)
    if isinstance(part, InverseGamma):
        chart = _bulk(Gamma._unchecked(part.shape, part.scale))
        return chart._replace(centre=-chart.centre)
    if isinstance(part, Truncated):
        return _bulk(part.base)
    if isinstance(part, NumericalPosterior):
        return _bulk(part._likelihood())
    one = jnp.ones_like(jax.tree.leaves(part)[0])
    return Chart(part._domain, 0 * one, one)


class Pieces(NamedTuple):
    """A flat batch of posteriors. Arrays have a row a posterior, and a column a point."""

    smooth: list[Stack]
    points: Array
    masses: Array

    @classmethod
    def of(cls, posterior: Any) -> "Pieces":
        smooth, none = (
            [],
            jnp.zeros((0, *posterior.batch_shape), jax.tree.leaves(posterior)[0].dtype),
        )
        points, masses = [none], [none]
        for stack in _stacks(posterior):
            if isinstance(stack.parts, Point):
                points.append(stack.parts.value)
                masses.append(jnp.exp(stack.log_weights))
            else:
                smooth.append(stack)
        return cls(smooth, jnp.concatenate(points).T, jnp.concatenate(masses).T)

    def edges(self) -> Array:
        """The ends of each component's support, where a tail has a kink. They may be infinite."""
        ends = [jnp.zeros_like(s.log_weights) + x for s in self.smooth for x in s.parts._bounds()]
        return jnp.concatenate([self.points.T[:0], *ends]).T

    def mass(self, where: Array) -> Array:
        return jnp.where(where, self.masses, 0).sum(axis=1, keepdims=True)

    def bulk(self) -> Chart:
        """Of the heaviest component on the widest domain. It affects only the work needed."""
        smooth, points = lax.stop_gradient((self.smooth, self.points[:, :1]))
        if not smooth:
            return Chart(Domain.REAL, points, jnp.maximum(1e-6 * jnp.abs(points), 1e-6))
        widest = min(smooth, key=lambda stack: list(Domain).index(stack.parts._domain))
        heaviest = widest.log_weights.argmax(axis=0)[:, None], jnp.arange(points.shape[0])[:, None]
        return _bulk(jax.tree.map(lambda x: x[heaviest], widest.parts))
