"""How a learnt prior moves with the data, by the implicit function theorem.

The search is never differentiated. At its end the total's slopes are 0, and the point moves so as
to keep them so. Numbers that rest on a limit stay there.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxconj.batch.checks import InputError
from jaxconj.batch.record import is_traced
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.likelihoods.bayes import _log_marginal
from jaxconj.priors.fitting.frame import LEAST_SPREAD
from jaxconj.priors.fitting.learn import FitStatus, Learnt, prior_of
from jaxconj.priors.fitting.model import Model
from jaxconj.priors.fitting.objective import DIFFERENCE, Form, einsum
from jaxconj.priors.fitting.observations import Observations
from jaxconj.special.elementwise import width

T = TypeVar("T")
Given = tuple[Observations, Form]
Top = tuple[Array, Array, Array | None]  # A point, and the total and its curvature there.

WITHOUT_DERIVATIVES = {"grid": "on a grid", "spikes": "of points alone", "strata": "with strata"}


def constant(tree: T) -> T:
    """With no derivative. Host arrays stay on the host."""
    return jax.tree.map(lambda x: lax.stop_gradient(x) if is_traced(x) else x, tree)


def refusing_derivatives(tree: T, what: str, advice: str = "") -> T:
    """The tree, or an error if a derivative is taken through it."""

    def refuse(*_: Any) -> Any:
        raise InputError(f"{what} has no derivative; {advice}apply stop_gradient to its data")

    same = jax.custom_jvp(lambda x: x)
    same.defjvp(refuse)
    return jax.tree.map(lambda x: same(x) if is_traced(x) else x, tree)


def _log_recorded(prior: Distribution, data: Any, truncation: str | None) -> Array:
    """Each group's log marginal, given that it was recorded."""
    if truncation == "component" and isinstance(prior, Mixture):
        of_part = partial(_log_recorded, data=data, truncation=truncation)
        return prior._log_average(of_part, data.batch_shape, data._size.dtype)
    logs = _log_marginal(prior, data)
    if truncation is None:
        return logs
    unseen = _log_marginal(prior, data._without_events())
    return logs - jnp.log(-jnp.expm1(jnp.where(unseen < 0, unseen, -jnp.inf)))


@jax.jit
@jax.value_and_grad
def _total(flat: Array, given: Given, learnt: Learnt) -> Array:
    """Unlike the search's objective, this has derivatives of any order in every argument."""
    rows, form = given
    rows, point = rows.without_bad(), flat.reshape(learnt.point.shape)
    # At the very limit of pooling, float32 would lose the second derivatives to underflow.
    point = point.at[:, -2].set(jnp.where(point[:, -2] < LEAST_SPREAD, LEAST_SPREAD, point[:, -2]))
    prior = prior_of(dataclasses.replace(learnt, point=point, form=form), rows)
    return rows.weighted(_log_recorded(prior, rows.data, form.truncation)).sum()


def _solve(hessian: Array, slopes: Array, free: Array) -> Array:
    """Newton's step in the free numbers. It has no part in directions that the data leave open."""
    diagonal = abs(lax.stop_gradient(jnp.diagonal(hessian)))
    free &= diagonal > 0
    scale = jnp.where(free, diagonal, jnp.inf) ** -0.5
    scaled = jnp.where(free[:, None] & free[None], scale[:, None] * hessian * scale[None], 0)
    inverse = jnp.linalg.pinv(scaled, hermitian=True)
    return -scale * einsum("ab,b->a", inverse, scale * jnp.where(free, slopes, 0))


@jax.jit
def _changes(point: Array, given: Given, learnt: Learnt, tangents: dict[int, Array]) -> Top:
    """`tangents` are those of some of the leaves of `given`, by their place."""
    assert learnt.known is not None
    flat, (leaves, structure) = point.ravel(), jax.tree.flatten(given)
    found, free = learnt.status != int(FitStatus.FAILED), learnt.known.ravel()
    moved = {index: leaves[index] for index in tangents}
    tangents = {index: jnp.where(found, x, 0) for index, x in tangents.items()}

    def total(flat: Array, moved: dict[int, Array]) -> tuple[Array, Array]:
        merged = [moved.get(index, x) for index, x in enumerate(leaves)]
        return _total(flat, jax.tree.unflatten(structure, merged), learnt)

    def bend(direction: Array) -> Array:
        return jax.jvp(lambda flat: total(flat, moved)[1], (flat,), (direction,))[1]

    def curvature(flat: Array, moved: dict[int, Array]) -> Array:
        """By differences, as the search's own is. Only the standard errors need its change."""
        step = DIFFERENCE[width(flat)]
        shifts = step * jnp.eye(flat.size + 1, flat.size, -1, flat.dtype)
        slopes = lax.map(jax.checkpoint(lambda shift: total(flat + shift, moved)[1]), shifts)
        changes = (slopes[:1] - slopes[1:]) / step
        return jnp.where(jnp.tri(flat.size, dtype=bool), changes, changes.T)

    in_value, in_slopes = jax.jvp(partial(total, flat), (moved,), (tangents,))[1]
    move = _solve(lax.map(bend, jnp.eye(flat.size, dtype=flat.dtype)), in_slopes, free & found)
    in_curvature = jax.jvp(curvature, (flat, moved), (jnp.where(free, move, 0), tangents))[1]
    changes = move.reshape(point.shape), in_value, in_curvature
    return jax.tree.map(lambda x: jnp.where(found, x, 0), changes)


@jax.custom_jvp
def _top(given: Given, learnt: Learnt) -> Top:
    return learnt.point, learnt.value, learnt.curvature


@partial(_top.defjvp, symbolic_zeros=True)
def _top_jvp(primals: tuple[Given, Learnt], tangents: tuple[Given, Learnt]) -> tuple[Top, Top]:
    top, leaves = _top(*primals), jax.tree.leaves(tangents[0])
    moving = {index: x for index, x in enumerate(leaves) if not isinstance(x, SymbolicZero)}
    return top, _changes(top[0], *primals, moving)


def differentiably(
    search: Callable[[Observations, Model], Learnt], rows: Observations, model: Model
) -> Learnt:
    """search(rows, model), with derivatives in the rows and the spikes."""
    if model.method in WITHOUT_DERIVATIVES:
        what = f"a fit {WITHOUT_DERIVATIVES[model.method]}"
        return search(*refusing_derivatives((rows, model), what))
    learnt, given = search(*constant((rows, model))), (rows, model.form)
    if not any(map(is_traced, jax.tree.leaves(given))):
        return learnt
    point, value, curvature = _top(given, learnt)
    return dataclasses.replace(
        learnt, form=model.form, point=point, value=value, curvature=curvature
    )
