"""What the tails and quantiles of all families share."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxconj.special.elementwise import Kernel, carried, partial_derivative
from jaxconj.special.logarithms import log


def tail_slope(log_density: Array, log_tail: Array, hazard: Array, upper: Array) -> Array:
    """The derivative of a log tail. Far out the two logs cancel, so a `hazard` is preferred."""
    slope = jnp.where(jnp.isfinite(hazard), hazard, jnp.exp(log_density - log_tail))
    return jnp.where(upper, -slope, slope)


def with_ends(value: Array, at_start: Array, at_end: Array, upper: Array) -> Array:
    """Any log tail, with its values at and beyond the ends of the support."""
    return jnp.where(
        at_start | at_end, jnp.where(at_start == upper, 0, -jnp.inf).astype(value.dtype), value
    )


def shrunk(log_tail: Array, drop: Array, upper: Array) -> Array:
    """A log tail after the lower tail has been multiplied by exp(-drop)."""
    gained = jnp.exp(log_tail) + jnp.expm1(log_tail) * jnp.expm1(-drop)
    return jnp.where(upper, jnp.where(drop > 0, log(gained), log_tail), log_tail - drop)


def quantile_slopes(
    parameters: int, locate: Callable[..., tuple[Array, ...]], log_density: Kernel, log_tail: Kernel
) -> dict[int, Kernel]:
    """The derivatives of quantile(*parameters, p, q) that keep the smaller tail at its level.

    `locate` takes the same arguments and gives the quantile in the form that the others take.
    """

    def slope_in(index: int) -> Kernel:
        def slope(*args: Array) -> Array:
            *given, p, q = args
            point, upper = locate(*args), p > q
            log_size, sign = -log_density(*given, *point), jnp.ones_like(p)
            if index < parameters:
                change = partial_derivative(log_tail, index)(*given, *point, upper)
                log_size, sign = (
                    log_size + log(jnp.minimum(p, q)),
                    jnp.where(upper, change, -change),
                )
            return jnp.where(jnp.isfinite(log_size), sign * jnp.exp(log_size), 0)

        return slope

    return {index: slope_in(index) for index in range(parameters + 1)} | {parameters + 1: carried}
