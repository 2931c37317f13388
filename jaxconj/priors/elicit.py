"""Priors from what an expert can say: two quantiles, or a mean and how sure it is."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers, require
from jaxconj.batch.fields import Complemented, Fields
from jaxconj.batch.record import namespace
from jaxconj.batch.supports import FINITE, POSITIVE, POSITIVE_OR_INFINITE, PROPER_FRACTION, Support
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.special import normal
from jaxconj.special.elementwise import width
from jaxconj.special.roots import least_root

DIFFERENCE = {32: 2e-3, 64: 1e-6}
LAST_STEP = {32: 1e-3, 64: 1e-7}
LOG_REACH = {32: 28.0, 64: 60.0}
SUPPORTS: dict[type, Support] = {Beta: PROPER_FRACTION, Gamma: POSITIVE}


def _member(family: type[Beta | Gamma], location: Array, log_size: Array) -> Beta | Gamma:
    """The location is the logit or log of the mean, and the size alpha + beta or the shape."""
    size = jnp.exp(log_size)
    if family is Beta:
        return Beta._unchecked(size * jax.nn.sigmoid(location), size * jax.nn.sigmoid(-location))
    return Gamma._unchecked(size, size * jnp.exp(-location))


def _root(function: Callable[[Array], Array], start: Array, reach: Array | float) -> Array:
    """The root of an increasing function, by Newton's method on a difference quotient."""
    bits = width(start)

    def newton(_: None, x: Array) -> tuple[Array, Array, Array]:
        value, nearby = function(jnp.stack([x, x + DIFFERENCE[bits]]))
        step = jnp.clip(value * DIFFERENCE[bits] / (nearby - value), -3, 3)
        return value, x - step, jnp.abs(step) <= LAST_STEP[bits]

    return least_root(newton, None, start - reach, start + reach, start)


@partial(jax.jit, static_argnums=0)
def _match(family: type[Beta | Gamma], probs: Complemented, values: Complemented) -> Beta | Gamma:
    """The location meets the first quantile for any size, and then the size meets the second."""
    lines = jnp.log(values.value / values.complement if family is Beta else values.value)
    z = normal.quantile(probs.value, probs.complement)
    spread = (lines[1] - lines[0]) / (z[1] - z[0])
    centre = lines[0] - z[0] * spread
    size = (2 + 2 * jnp.cosh(centre) if family is Beta else 1) / spread**2

    # A level counts as met within 1%, or as closely as rounding lets so narrow a prior be placed.
    enough = 0.01 + 32 * float(jnp.finfo(spread.dtype).eps) * (1 + jnp.abs(centre)) / spread

    def shortfall(location: Array, log_size: Array, index: int | Array) -> Array:
        """How far the tail at one value is under its level, in logs of the smaller tail."""
        p, x = (
            jax.tree.map(lambda y: y[index], pair)._broadcast(location.shape)
            for pair in (probs, values)
        )
        upper = p.value > p.complement
        tail = _member(family, location, log_size)._log_tail(x, upper)
        return jnp.where(upper, tail - jnp.log(p.complement), jnp.log(p.value) - tail)

    def locate(log_size: Array) -> Array:
        # Steps are in units of the spread, so that narrow priors are solved finely enough.
        unit, origin = (
            jnp.broadcast_to(x, log_size.shape) for x in (jnp.minimum(spread, 1), centre)
        )

        def miss(u: Array) -> Array:
            return shortfall(origin[None] + unit[None] * u, jnp.broadcast_to(log_size, u.shape), 0)

        return origin + unit * _root(miss, jnp.zeros_like(unit), LOG_REACH[width(unit)] / unit)

    def surplus(log_size: Array) -> Array:
        location = locate(log_size)
        first, second = lax.map(partial(shortfall, location, log_size), jnp.arange(2))
        # Only too small a size puts the location out of reach.
        return jnp.where(jnp.abs(first) < enough[None], -second, -1)

    def solve(_: Any, start: Array) -> Array:
        log_size = _root(surplus, start[1], LOG_REACH[width(start)])
        return jnp.stack([locate(log_size), log_size])

    def misses(point: Array) -> Array:
        return lax.map(partial(shortfall, point[0], point[1]), jnp.arange(2))

    def solve_linear(linear: Callable[[Array], Array], y: Array) -> Array:
        (a, c), (b, d) = (linear(jnp.zeros_like(y).at[index].set(1)) for index in range(2))
        return jnp.stack([d * y[0] - b * y[1], a * y[1] - c * y[0]]) / (a * d - b * c)[None]

    point = lax.custom_root(
        misses, lax.stop_gradient(jnp.stack([centre, jnp.log(size)])), solve, solve_linear
    )
    met = misses(lax.stop_gradient(point))
    return _member(family, *point)._where(jnp.abs(lax.stop_gradient(met)).max(0) < enough, jnp.nan)


def _from_quantiles(
    family: type[Distribution], probs: Numbers, values: Numbers, df: Numbers
) -> Distribution:
    support = SUPPORTS.get(family, FINITE)
    fields = Fields(
        probs=(probs, PROPER_FRACTION.vectors),
        values=(values, support.vectors),
        df=(df, POSITIVE_OR_INFINITE),
    )
    p, x, df = fields.floats()
    if p.shape[-1] != 2 or x.shape[-1] != 2:
        raise InputError("probs and values must each hold two numbers on their last axis")
    agree = namespace(p).sign(p[..., 1:] - p[..., :1]) * (x[..., 1:] - x[..., :1]) > 0
    fields.require(
        "values",
        x,
        namespace(p).concatenate([agree | True, agree], -1),
        "on the side of the other value that probs gives: the quantiles contradict each other",
        rank=1,
    )
    backward = p[..., :1] > p[..., 1:]
    p, x = (
        namespace(y).moveaxis(namespace(y).where(backward, y[..., ::-1], y), -1, 0) for y in (p, x)
    )
    levels, points = (
        Complemented(*(jnp.stack(fields.finish(*z)) for z in (y, 1 - y))) for y in (p, x)
    )
    if family is Beta or family is Gamma:
        prior = _match(family, levels, points)
        found = ~prior._any(jnp.isnan) | jnp.isnan(levels.value[0])
        require(
            "values",
            x[0],
            found,
            f"less extreme: no {family.__name__} in the range of the floats has these quantiles",
        )
        return prior
    df, low, gap = fields.finish(df, x[0], x[1] - x[0])
    zero = jnp.zeros_like(df)
    standard = (
        Normal._unchecked(zero, zero + 1)
        if family is Normal
        else StudentT._unchecked(df, zero, zero + 1)
    )
    z = jax.jit(type(standard)._quantile)(standard, levels)
    scale = gap / (z[1] - z[0])
    require(
        "df", df, (scale > 0) | jnp.isnan(df), "larger: these quantiles of it are beyond the floats"
    )
    return standard._unchecked(*standard._values()[:-2], low - z[0] * scale, scale)


def _from_mean(
    family: type[Distribution], mean: Numbers, sd: Numbers, sample_size: Numbers, df: Numbers
) -> Distribution:
    support = SUPPORTS.get(family, FINITE)
    fields = Fields(
        mean=(mean, support),
        sd=(1 if sd is None else sd, POSITIVE),
        sample_size=(1 if sample_size is None else sample_size, POSITIVE),
        df=(df, POSITIVE_OR_INFINITE),
    )
    mean, spread, size, df = fields.floats()
    if family is Normal or family is StudentT:
        if sd is None:
            raise InputError(
                f"is needed for a {family.__name__}: with sample_size, that of one observation",
                "sd",
            )
        fields.require("df", df, df > 2, "above 2 for there to be a standard deviation")
        parts = df, mean, spread * ((1 - 2 / df) / size) ** 0.5
        return family._unchecked(*fields.finish(*parts[family is Normal :]))
    if (sd is None) == (sample_size is None):
        raise InputError("give one of sd and sample_size with mean")
    if sd is not None:
        size = mean * (1 - mean) / spread**2 - 1 if family is Beta else mean / spread**2
        fields.require("sd", spread, size > 0, "under sqrt(mean (1 - mean))")
    return family._unchecked(
        *fields.finish(mean * size, (1 - mean) * size if family is Beta else size)
    )


Family = TypeVar("Family", bound=Distribution)


def elicit(
    family: type[Family],
    *,
    probs: Numbers = None,
    values: Numbers = None,
    mean: Numbers = None,
    sd: Numbers = None,
    sample_size: Numbers = None,
    df: Numbers = None,
) -> Family:
    """The Beta, Gamma, Normal or StudentT (given `df`) with two quantiles, or with a mean.

    `probs` and `values` have their two entries on the last axis. `mean` goes with `sd` or with
    `sample_size`, which is alpha + beta or the rate. For a Normal or StudentT with `sample_size`,
    `sd` is that of one observation.
    """
    if family not in (Beta, Gamma, Normal, StudentT):
        raise TypeError(f"family must be Beta, Gamma, Normal or StudentT, not {family!r}")
    if (df is None) == (family is StudentT):
        raise InputError("must be given for a StudentT, and only then", "df")
    df = math.inf if df is None else df
    if probs is not None and values is not None and all(x is None for x in (mean, sd, sample_size)):
        return cast(Family, _from_quantiles(family, probs, values, df))
    if mean is not None and probs is None and values is None:
        return cast(Family, _from_mean(family, mean, sd, sample_size, df))
    raise InputError("give either probs and values, or mean with sd or sample_size")
