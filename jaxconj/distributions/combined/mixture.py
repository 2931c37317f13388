"""Finite mixtures."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers, common_shape, float_type, require
from jaxconj.batch.devices import placed
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.printing import MOST_SHOWN, enclosed, show
from jaxconj.batch.record import Shape, namespace
from jaxconj.batch.supports import NON_NEGATIVE
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture_quantile import quick_quantile
from jaxconj.distributions.point import Point
from jaxconj.distributions.searched import Searched
from jaxconj.special import noise
from jaxconj.special.elementwise import Flag
from jaxconj.special.log_sums import RunningLogSum, log_normalise

MAX_COMPONENTS = 10_000


def checked_log_weights(weights: Numbers, count: int, dtype: Any) -> Array:
    fields = Fields(weights=([1] * count if weights is None else weights, NON_NEGATIVE))
    if fields.shape[-1:] != (count,):
        raise InputError(
            f"has shape {fields.shape}, but must end in the number of components, {count}",
            "weights",
        )
    (weights,) = fields.values
    xp = namespace(weights)
    total = weights.sum(axis=-1)
    valid = require("the sum of weights", total, total > 0, "positive") & xp.all(
        xp.broadcast_to(fields.valid, fields.shape), axis=-1
    )
    # Logs are taken before rounding, so a weight too small for float32 survives.
    logs = xp.log(xp.where(weights > 0, weights, 1)) - xp.log(total)[..., None]
    logs = xp.where(valid[..., None], xp.where(weights > 0, logs, -xp.inf), xp.nan)
    return jnp.asarray(logs, dtype)


def _log_term(log_weight: Array, log_value: Array) -> Array:
    """Their sum, where a weight of 0 beats any value and a NaN value leaves its weight alone."""
    log_weight = jnp.where(jnp.isnan(log_value), lax.stop_gradient(log_weight), log_weight)
    return log_weight + jnp.where(log_weight == -jnp.inf, 0, log_value)


def _stacked(weights: "Mixture", *components: Distribution) -> "Mixture":
    """The components in a mixture that has only its weights so far."""
    shape = jnp.broadcast_shapes(*(part.batch_shape for part in (weights, *components)))
    log_weights = weights._broadcast(shape).log_weights

    def form(part: Distribution) -> Any:
        return jax.tree.structure(part), [x.shape for x in jax.tree.leaves(part)]

    def stack(run: Iterable[Distribution]) -> Any:
        return jax.tree.map(
            lambda *leaves: jnp.stack([x.astype(log_weights.dtype) for x in leaves], -1), *run
        )

    runs = groupby((part._broadcast(shape) for part in components), form)
    return Mixture._unchecked(log_weights, tuple(stack(run) for _, run in runs))


class Mixture(Searched):
    """A weighted sum of distributions, whose families may differ.

    Weights lie on the last axis, are scaled to sum to 1, and are equal by default. Neighbouring
    components of one family are stacked on a last axis too, so they share compiled code.
    """

    log_weights: Array
    stacks: tuple[Distribution, ...]

    def __init__(self, components: Sequence[Distribution], weights: Numbers = None) -> None:
        if not 0 < len(components) <= MAX_COMPONENTS:
            raise InputError(
                f"must hold 1 to {MAX_COMPONENTS} distributions, not {len(components)}",
                "components",
            )
        for index, component in enumerate(components):
            if not isinstance(component, Distribution):
                raise InputError(
                    f"is {component!r}, but must be a distribution", "components", (index,)
                )
        rank = max(len(part.event_shape) for part in components)
        components = [x._with_rank(rank) if isinstance(x, Point) else x for x in components]
        if len(events := {part.event_shape for part in components}) > 1:
            raise InputError(f"must have values of one shape, not {sorted(events)}", "components")
        dtype = float_type(weights, *jax.tree.leaves(list(components)))
        log_weights = checked_log_weights(weights, len(components), dtype)
        shapes = {f"components[{i}]": part.batch_shape for i, part in enumerate(components)}
        common_shape(**shapes, **{"weights[..., 0]": log_weights.shape[:-1]})
        self._store(*placed(_stacked, Mixture._unchecked(log_weights, ()), *components)._values())

    @property
    def batch_shape(self) -> Shape:
        return tuple(self.log_weights.shape[:-1])

    @property
    def event_shape(self) -> Shape:
        return self._examples()[0].event_shape

    @property
    def weights(self) -> Array:
        return jnp.exp(self.log_weights)

    @property
    def components(self) -> tuple[Distribution, ...]:
        return tuple(
            jax.tree.map(lambda x, index=index: x[..., index], stack)
            for stack in self.stacks
            for index in range(jax.tree.leaves(stack)[0].shape[-1])
        )

    def __repr__(self) -> str:
        if not all(isinstance(x, Array | np.ndarray) for x in jax.tree.leaves(self)):
            return super().__repr__()
        count = self.log_weights.shape[-1]
        if count <= MOST_SHOWN:
            components = enclosed("[", map(repr, self.components), "]")
        else:
            families = dict.fromkeys(type(stack).__name__ for stack in self.stacks)
            components = f"[{count:,} components: {', '.join(families)}]"
        return enclosed("Mixture(", [components, f"weights={show(self.weights)}"], ")")

    def _examples(self) -> list[Distribution]:
        """The shapes and types of one component of each stack."""
        return [
            jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), stack)
            for stack in self.stacks
        ]

    def _by_component(
        self, function: Callable[[Any], Array], event_rank: int = 0
    ) -> tuple[Array, Array]:
        """The log weights and the function's results, with the component on the first axis."""
        leading = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), self.stacks)
        results = jnp.concatenate([lax.map(function, stack) for stack in leading])
        shape = results.shape[1 : results.ndim - event_rank]
        log_weights = jnp.moveaxis(
            jnp.broadcast_to(self.log_weights, (*shape, len(results))), -1, 0
        )
        return log_weights.reshape(log_weights.shape + (1,) * event_rank).astype(
            results.dtype
        ), results

    def _average(self, function: Callable[[Any], Array]) -> Array:
        log_weights, results = self._by_component(function, len(self.event_shape))
        return jnp.sum(
            jnp.exp(log_weights) * jnp.where(log_weights == -jnp.inf, 0, results), axis=0
        )

    def _scan(
        self, step: Callable[..., tuple[Any, Any]], state: Any, *rows: Array
    ) -> tuple[Any, Any]:
        """`lax.scan` of step(state, log weight, component, *rows) over all the components."""
        results, start = [], 0
        for stack in self.stacks:
            stop = start + jax.tree.leaves(stack)[0].shape[-1]
            parts = jax.tree.map(
                lambda x: jnp.moveaxis(x, -1, 0), (self.log_weights[..., start:stop], stack)
            )
            parts += tuple(x[start:stop] for x in rows)
            state, result = lax.scan(lambda state, part: step(state, *part), state, parts)
            results.append(result)
            start = stop
        return state, jax.tree.map(lambda *x: jnp.concatenate(x), *results)

    def _log_average(self, function: Callable[[Any], Array], shape: Shape, dtype: Any) -> Array:
        """The log of the weighted mean of exp(function), with no array for all components."""

        def add(state: Any, log_weight: Array, part: Distribution) -> tuple[Any, None]:
            # Added a turn late, as the oldest XLA splits a kernel whose result has two users.
            running, last = state
            log_weight = jnp.broadcast_to(log_weight, shape).astype(dtype)
            return (running.add(last), _log_term(log_weight, function(part))), None

        empty = RunningLogSum.empty(shape, dtype)
        running, last = self._scan(add, (empty, jnp.full_like(empty.total, -jnp.inf)))[0]
        return running.add(last).value()

    def _log_average_at(self, method: str, x: Complemented, *args: Flag) -> Array:
        return self._log_average(
            lambda part: getattr(part, method)(x, *args), self._shape_with(x), x.value.dtype
        )

    def _map(self, function: Callable[[Any], Distribution]) -> "Mixture":
        """The same weights on the function of each component."""
        stacks = tuple(jax.vmap(function, -1, -1)(stack) for stack in self.stacks)
        shape = Mixture._unchecked(self.log_weights, stacks)._examples()[0].batch_shape
        return Mixture._unchecked(
            jnp.broadcast_to(self.log_weights, shape + self.log_weights.shape[-1:]), stacks
        )

    def _reweighted(
        self,
        change: Callable[[Any], Distribution],
        log_factor: Callable[[Any], Array],
    ) -> "Mixture":
        def changed(part: Distribution) -> Distribution:
            new = change(part)
            if not (isinstance(part, Mixture) and isinstance(new, Mixture)):
                return new
            # An inner mixture that is ruled out keeps its weights, as NaN would spoil the group.
            ruled_out = (log_factor(part) == -jnp.inf)[..., None]
            kept = part._broadcast(new.batch_shape).log_weights.astype(new.log_weights.dtype)
            return Mixture._unchecked(jnp.where(ruled_out, kept, new.log_weights), new.stacks)

        log_weights = jnp.moveaxis(log_normalise(_log_term(*self._by_component(log_factor))), 0, -1)
        return Mixture._unchecked(log_weights, self._map(changed).stacks)

    def _mean(self) -> Array:
        return self._average(lambda part: part._mean())

    def _variance(self) -> Array:
        mean = self._mean()
        variance = self._average(lambda part: part._variance() + (part._mean() - mean) ** 2)
        return jnp.where(jnp.isinf(mean), jnp.inf, variance)

    def _log_mass(self, x: Complemented) -> Array:
        return self._log_average_at("_log_mass", x)

    def _log_prob(self, x: Complemented) -> Array:
        mass = self._log_mass(x)
        return jnp.where(mass > -jnp.inf, mass, self._log_average_at("_log_prob", x))

    def _log_tail(self, x: Complemented, upper: Flag) -> Array:
        tail = self._log_average_at("_log_tail", x, upper)
        return tail - lax.stop_gradient(jnp.where(tail > 0, tail, 0))  # Weights are rounded.

    @property
    def _is_discrete(self) -> bool:
        return all(getattr(stack, "_is_discrete", False) for stack in self.stacks)

    def _solve(self, p: Complemented) -> Array:
        quick = quick_quantile(self, p)
        return super()._solve(p) if quick is None else quick

    def _bracket(self, p: Complemented) -> tuple[Array, Array, Array]:
        """The quantile lies between those of the components that have any weight."""
        log_weights, parts = self._by_component(lambda part: part._quantile(p))
        low = jnp.min(jnp.where(log_weights == -jnp.inf, jnp.inf, parts), axis=0)
        high = jnp.max(jnp.where(log_weights == -jnp.inf, -jnp.inf, parts), axis=0)
        return (
            low,
            high,
            jnp.take_along_axis(parts, jnp.argmax(log_weights, axis=0)[None], axis=0)[0],
        )

    def _quantile(self, p: Complemented) -> Array:
        x = super()._quantile(p)
        if not any(isinstance(stack, Point | Mixture) for stack in self.stacks):
            return x
        # On a point mass the quantile moves with that point; `shift` is a zero that says so.
        point = Complemented.at(lax.stop_gradient(x))
        mass = lax.stop_gradient(self._log_mass(point))
        return x + self._shift(point) * jnp.exp(-jnp.where(mass > -jnp.inf, mass, jnp.inf))

    def _shift(self, x: Complemented) -> Array:
        def shift(part: Distribution) -> Array:
            if isinstance(part, Point):
                value = part._beside(x)[0].value
                return jnp.where(value == x.value, value - x.value, 0)
            return part._shift(x) if isinstance(part, Mixture) else jnp.zeros_like(x.value)

        return self._average(shift)

    def _sample(self, seed: Array) -> Array:
        """One draw a stack, from the parameters of the chosen component."""
        first, *seeds = noise.split(seed, len(self.stacks) + 1)
        # The first of exponential waits, which keeps the chance of a tiny weight.
        waits = noise.exponential(first, self.log_weights)
        chosen = jnp.argmax(self.log_weights - jnp.log(waits), -1)
        groups, draws = jnp.arange(chosen.size), jnp.zeros((), waits.dtype)
        for stack, seed in zip(self.stacks, seeds, strict=True):
            count = jax.tree.leaves(stack)[0].shape[-1]
            part = jax.tree.map(itemgetter((groups, ..., chosen.clip(0, count - 1))), stack)
            part = part._shield((chosen < 0) | (chosen >= count))
            drawn = lax.optimization_barrier(part)._sample(seed)
            draws = jnp.where(jnp.expand_dims(chosen >= 0, range(1, drawn.ndim)), drawn, draws)
            chosen -= count
        return draws
