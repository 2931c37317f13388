"""The fitted numbers by name, with standard errors from the curvature by the delta method."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxconj.batch.jobs.programs import program
from jaxconj.likelihoods.fittable import MeanData
from jaxconj.priors.fitting.learn import Learnt
from jaxconj.priors.fitting.objective import einsum, log_weights_of

Named = dict[str, Array]


def _of_component(learnt: Learnt, unscaling: Array, row: Array) -> Named:
    frame, slopes = learnt.frame, len(unscaling) - 1
    hyperparameters = frame.hyperparameters(list(row[slopes:-1]))
    named = {"concentration": hyperparameters[-1]}
    if issubclass(frame.kind, MeanData):
        scaled = jnp.append(frame.unit * row[:slopes], hyperparameters[0])
        named["coefficients"] = einsum("ab,b->a", unscaling, scaled)
    if not slopes:
        named |= vars(frame.kind._prior_at(*hyperparameters))
    return named


def _named(learnt: Learnt, unscaling: Array, has_strata: bool, point: Array) -> Named:
    if len(point) > 1:
        moving = point[learnt.form.spike_count :]
        named = jax.vmap(lambda row: _of_component(learnt, unscaling, row))(moving)
        return named | {"weights": jnp.exp(log_weights_of(point, learnt.count))}
    named = _of_component(learnt, unscaling, point[0])
    if not has_strata:
        return named
    shared = {name: named[name] for name in ("coefficients", "concentration")}
    return shared | {"strata_scale": learnt.frame.unit * jnp.exp(point[0, -1])}


@jax.custom_jvp
def _roots(curvature: Array) -> Array:
    """A matrix whose product with its transpose is the inverse."""
    scale = jnp.where(jnp.diagonal(curvature) > 0, jnp.diagonal(curvature), 1) ** -0.5
    values, vectors = jnp.linalg.eigh(scale[:, None] * curvature * scale[None])
    return scale[:, None] * vectors * jnp.maximum(values, jnp.finfo(values.dtype).eps)[None] ** -0.5


@_roots.defjvp
def _roots_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Any root will do, and eigenvectors have no derivative where their values tie."""
    roots = _roots(*primals)
    return roots, -einsum("ab,cb,cd,de->ae", roots, roots, *tangents, roots) / 2


@program
def estimates(learnt: Learnt, unscaling: Array, *, has_strata: bool) -> tuple[Named, Named]:
    """The values and their errors, which are infinite where a value rests on a limit."""
    if learnt.known is None or learnt.curvature is None:
        return {"weights": jnp.exp(log_weights_of(learnt.point, learnt.count))}, {}
    known, point = learnt.known.ravel(), learnt.point
    identity = jnp.eye(point.size, dtype=point.dtype)
    roots = _roots(jnp.where(known[:, None] & known[None], learnt.curvature, identity))
    stuck = (~learnt.known).at[:, -1].set(False).ravel()

    def error(jacobian: Array) -> Array:
        jacobian = jacobian.reshape(*jacobian.shape[:-2], -1)
        axes = tuple(range(jacobian.ndim - 1))
        moves, limited = (jnp.expand_dims(x, axes) for x in (known, stuck))
        spread = einsum("...a,ab->...b", jnp.where(moves, jacobian, 0), roots)
        variance = (spread**2).sum(-1)
        deviation = jnp.where(variance == 0, 0, jnp.sqrt(jnp.where(variance == 0, 1, variance)))
        return jnp.where((limited & (jacobian != 0)).any(-1), jnp.inf, deviation)

    def named(point: Array) -> Any:
        return _named(learnt, unscaling, has_strata, point)

    return named(point), jax.tree.map(error, jax.jacfwd(named)(point))
