"""Finite mixtures."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import (
    NON_NEGATIVE,
    Complemented,
    Fields,
    InputError,
    Numbers,
    common_shape,
    float_type,
    require,
)
from jaxconj.batch.record import Shape, namespace, show
from jaxconj.distributions.base import Distribution
from jaxconj.special.log_sums import log_normalise, log_sum
from jaxconj.special.roots import least_root

MAX_COMPONENTS = 10_000


def _log_weights(weights: Numbers, count: int, dtype: Any) -> Array:
    fields = Fields(weights=(weights, NON_NEGATIVE))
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


class Mixture(Distribution):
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
        dtype = float_type(weights, *jax.tree.leaves(list(components)))
        log_weights = _log_weights(
            [1] * len(components) if weights is None else weights, len(components), dtype
        )
        shapes = {f"components[{i}]": part.batch_shape for i, part in enumerate(components)}
        shape = common_shape(**shapes, **{"weights[..., 0]": log_weights.shape[:-1]})

        def form(part: Distribution) -> Any:
            return jax.tree.structure(part), [x.shape for x in jax.tree.leaves(part)]

        def stack(run: Iterable[Distribution]) -> Any:
            return jax.tree.map(
                lambda *leaves: jnp.stack([x.astype(dtype) for x in leaves], -1), *run
            )

        runs = groupby((part._broadcast(shape) for part in components), form)
        self._store(
            jnp.broadcast_to(log_weights, (*shape, len(components))),
            tuple(stack(run) for _, run in runs),
        )

    @property
    def batch_shape(self) -> Shape:
        return tuple(self.log_weights.shape[:-1])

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
        return f"Mixture({list(self.components)}, weights={show(self.weights)})"

    def _by_stack(self, function: Callable[[Distribution], Any]) -> list[Any]:
        """The function's results for each stack, with the component on their first axis."""
        leading = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), self.stacks)
        return [lax.map(function, stack) for stack in leading]

    def _by_component(self, function: Callable[[Distribution], Array]) -> tuple[Array, Array]:
        """The log weights and the function's results, with the component on the first axis."""
        results = jnp.concatenate(self._by_stack(function))
        log_weights = jnp.broadcast_to(self.log_weights, (*results.shape[1:], len(results)))
        return jnp.moveaxis(log_weights, -1, 0).astype(results.dtype), results

    def _average(self, function: Callable[[Distribution], Array]) -> Array:
        log_weights, results = self._by_component(function)
        return jnp.sum(
            jnp.exp(log_weights) * jnp.where(log_weights == -jnp.inf, 0, results), axis=0
        )

    def _log_terms(self, function: Callable[[Distribution], Array]) -> Array:
        log_weights, results = self._by_component(function)
        return log_weights + jnp.where(log_weights == -jnp.inf, 0, results)

    def _log_average(self, function: Callable[[Distribution], Array]) -> Array:
        return log_sum(self._log_terms(function))

    def _reweighted(
        self,
        change: Callable[[Distribution], Distribution],
        log_factor: Callable[[Distribution], Array],
    ) -> "Mixture":
        fields = log_normalise(self._log_terms(log_factor)), tuple(self._by_stack(change))
        return Mixture._unchecked(*jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), fields))

    def _mean(self) -> Array:
        return self._average(lambda part: part._mean())

    def _variance(self) -> Array:
        mean = self._mean()
        return self._average(lambda part: part._variance() + (part._mean() - mean) ** 2)

    def _log_mass(self, x: Complemented) -> Array:
        return self._log_average(lambda part: part._log_mass(x))

    def _log_prob(self, x: Complemented) -> Array:
        mass = self._log_mass(x)
        return jnp.where(mass > -jnp.inf, mass, self._log_average(lambda part: part._log_prob(x)))

    def _log_tail(self, x: Complemented, upper: Array | bool) -> Array:
        tail = self._log_average(lambda part: part._log_tail(x, upper))
        return tail - lax.stop_gradient(jnp.where(tail > 0, tail, 0))  # Weights are rounded.

    def _quantile(self, p: Complemented) -> Array:
        return _quantile(self, p)


def _excess(mixture: Mixture, p: Complemented, x: Array) -> tuple[Array, Array]:
    """How far x is past the quantile, in logs of the smaller tail, and the log of that tail."""
    upper = p.value > p.complement
    tail = mixture._log_tail(Complemented(x, 1 - x), upper)
    level = jnp.log(jnp.where(upper, p.complement, p.value))
    return jnp.where(upper, level - tail, tail - level), tail


@jax.custom_jvp
def _quantile(mixture: Mixture, p: Complemented) -> Array:
    """The quantile lies between those of the components that have any weight."""
    log_weights, parts = mixture._by_component(lambda part: part._quantile(p))
    low = jnp.min(jnp.where(log_weights == -jnp.inf, jnp.inf, parts), axis=0)
    high = jnp.max(jnp.where(log_weights == -jnp.inf, -jnp.inf, parts), axis=0)
    start = jnp.take_along_axis(parts, jnp.argmax(log_weights, axis=0)[None], axis=0)[0]
    eps = float(jnp.finfo(start.dtype).eps)

    def newton(x: Array) -> tuple[Array, Array]:
        excess, tail = _excess(mixture, p, x)
        point = Complemented(x, 1 - x)
        step = excess * jnp.exp(tail - mixture._log_prob(point))
        jump = jnp.exp(mixture._log_mass(point) - tail)
        # The step from a mass or a pole says nothing, unless the level falls within that mass.
        within = (excess >= 0) & jnp.where(
            p.value > p.complement, jnp.expm1(excess) < jump, -jnp.expm1(-excess) < jump
        )
        usable = (jump == 0) & (jnp.abs(excess) < 1e-2) | (jump == 0) & (
            jnp.abs(step) > 16 * eps * jnp.abs(x)
        )
        settled = within | ((jump == 0) & (jnp.abs(excess) < 4 * eps * (1 - tail)))
        return excess, jnp.where(settled, x, jnp.where(usable, x - step, jnp.nan))

    inside = (p.value > 0) & (p.complement > 0)
    x = least_root(newton, jnp.where(inside, low, start), jnp.where(inside, high, start), start)
    x = jnp.where(inside, x, jnp.where(p.value > 0, high, low))
    return jnp.where(jnp.isnan(log_weights[0]) | jnp.isnan(p.value), jnp.nan, x)


@_quantile.defjvp
def _quantile_jvp(
    primals: tuple[Mixture, Complemented], tangents: tuple[Mixture, Complemented]
) -> tuple[Array, Array]:
    """A quantile moves to keep its tail or, if it is on a point mass, moves with that."""
    mixture, p = primals
    x = _quantile(mixture, p)
    point = Complemented(x, 1 - x)
    (_, tail), (change, _) = jax.jvp(partial(_excess, x=x), primals, tangents)
    mass = mixture._log_mass(point)
    spread = jnp.exp(tail - mixture._log_prob(point))
    smooth = -change * jnp.where(jnp.isfinite(spread) & (mass == -jnp.inf), spread, 0)

    def atom(mixture: Mixture) -> Array:
        def share(part: Distribution) -> Array:
            return jnp.where(part._log_mass(point) == 0, part._mean() - x, 0)

        return mixture._average(share) * jnp.where(mass > -jnp.inf, jnp.exp(-mass), 0)

    return x, smooth + jax.jvp(atom, (mixture,), (tangents[0],))[1]
