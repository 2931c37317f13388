"""The quantile of a mixture of smooth families, by fifth-order steps on its log tail.

The search runs over the odds of x if x lies from 0 to 1, and else over x. Steps are taken in the
coordinate t of `Smooth`, where the higher terms cost little and also tell how much error a step
leaves, so that none is spent on checking the last.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.distributions.base import Domain
from jaxconj.distributions.point import Point
from jaxconj.distributions.searched import noise, slack
from jaxconj.distributions.smooth import Smooth
from jaxconj.special.beta_quantile import within_range
from jaxconj.special.elementwise import swap, width
from jaxconj.special.log_sums import RunningLogSum, log_normalise, log_sum
from jaxconj.special.logarithms import log
from jaxconj.special.roots import has_stragglers, householder_gain, least_root

ROUGH_ERROR = 1e-4  # In the log tail; from there one step in float64 is the last.


def _point(domain: Domain, u: Array) -> tuple[Complemented, Array]:
    """The x for a value of the search, and its derivative in t."""
    if domain is Domain.UNIT:
        y = 1 / (1 + u)
        x = u * y
        return Complemented(x, y), x * y
    return Complemented.at(u), u if domain is Domain.POSITIVE else jnp.ones_like(u)


def _moved(domain: Domain, u: Array, step: Array) -> Array:
    return u + step if domain is Domain.REAL else u * jnp.exp(step)


def _scores(part: Smooth, u: Array, step: Array) -> tuple[Array, Array, Array]:
    """Three derivatives of the log density of t, each times that power of the step."""

    def first(u: Array) -> Array:
        return part._score(_point(part._domain, u)[0]) * step

    def along(function: Any, u: Array) -> Array:
        return jax.jvp(function, (u,), (step if part._domain is Domain.REAL else step * u,))[1]

    second = partial(along, first)
    return first(u), second(u), along(second, u)


def _improve(rough: bool, lanes: tuple[Any, Complemented], u: Array) -> tuple[Array, Array, Array]:
    mixture, p = lanes
    domain, eps = mixture.stacks[0]._domain, float(jnp.finfo(u.dtype).eps)
    upper, log_level = p.value > p.complement, log(jnp.minimum(p.value, p.complement))
    x, slope = lax.optimization_barrier(_point(domain, u))

    def add_tail(total: RunningLogSum, log_weight: Array, part: Smooth) -> tuple[Any, Array]:
        return total.add(log_weight + part._log_tail(x, upper)), log_weight + part._log_prob(x)

    total, densities = mixture._scan(add_tail, RunningLogSum.empty(u.shape, u.dtype))
    log_tail = lax.optimization_barrier(total.value())
    hazards = lax.optimization_barrier(jnp.exp(densities - log_tail[None]) * slope[None])
    hazard, rise = hazards.sum(0), log_level - log_tail
    newton = lax.optimization_barrier(jnp.where(upper, -rise, rise) / hazard)

    def add_scores(sums: Any, log_weight: Array, part: Smooth, own: Array) -> tuple[Any, None]:
        first, second, third = _scores(part, u, newton)
        size = first * first + jnp.abs(second) + (0 if domain is Domain.REAL else newton * newton)
        terms = first, first * first + second, first * (first * first + 3 * second) + third
        *sums, bound = (
            before + jnp.where(own > 0, own * term, 0)
            for before, term in zip(sums, (*terms, size * size), strict=True)
        )
        # A narrow peak within the step may have no density at its start.
        crossed = (log_weight > -jnp.inf) & (jnp.abs(second) > 0.25 + jnp.abs(first) / 8)
        return (*sums, jnp.where(crossed, jnp.inf, bound)), None

    sums = mixture._scan(add_scores, (jnp.zeros_like(u),) * 4, hazards)[0]
    m1, m2, m3, bound = (x / hazard for x in sums)
    step = newton * householder_gain(rise, m1, m2 - m1 * m1, m3 - m1 * (3 * m2 - 2 * m1 * m1))
    error = jnp.abs(rise) * (bound + rise**4)
    least = 8 * eps * (jnp.abs(u) if domain is Domain.REAL else 1)
    last = (error < ROUGH_ERROR) | (jnp.abs(step) < least) if rough else error < eps
    # A short step from a peak too narrow for the floats says nothing, so it is made longer.
    step = jnp.where(last, step, jnp.sign(step) * jnp.maximum(jnp.abs(step), least))
    settled = ~last & (jnp.abs(rise) < noise(p))
    better = lax.optimization_barrier(jnp.where(settled, u, _moved(domain, u, step)))
    return jnp.where(upper, rise, -rise), better, last | settled


def _start(mixture: Any, p: Complemented) -> Array:
    """The outermost point at which one component alone would supply the tail."""
    upper, level = p.value > p.complement, jnp.minimum(p.value, p.complement)
    outward = jnp.where(upper, 1, -1).astype(level.dtype)
    heaviest = mixture.log_weights.max(-1)

    def compare(best: Array, log_weight: Array, part: Smooth) -> tuple[Array, None]:
        share = level * jnp.exp(-log_weight)
        enough = (share < 0.95) | (log_weight == heaviest)
        share = jnp.minimum(share, 0.95)
        own = lax.optimization_barrier(Complemented(*swap(upper, share, 1 - share)))
        return jnp.where(enough, jnp.fmax(best, outward * part._rough_quantile(own)), best), None

    return outward * mixture._scan(compare, jnp.full_like(level, -jnp.inf))[0]


def _search(mixture: Any, p: Complemented, start: Array, rough: bool) -> Array:
    domain, info = mixture.stacks[0]._domain, jnp.finfo(start.dtype)
    low, high = (jnp.full_like(start, end) for end in (-info.max, info.max))
    if domain is not Domain.REAL:
        low, high = within_range(low), within_range(high)
    start = jnp.clip(jnp.where(jnp.isnan(start), 1, start), low, high)
    idle = ~((p.value > 0) & (p.complement > 0))
    improve = partial(_improve, rough)
    u = least_root(improve, (mixture, p), jnp.where(idle, high, low), high, start, rough=rough)
    u = jnp.where(idle, jnp.where(p.value > 0, high, low), u)
    return jnp.where(u <= low, domain.value[0], jnp.where(u >= high, jnp.inf, u))


def _smooth(mixture: Any, p: Complemented) -> Array:
    if mixture.log_weights.shape[-1] == 1:
        return mixture.components[0]._quantile(p)
    if width(p.value) == 64 and has_stragglers(p.value):
        # All but the last step are taken in float32, at a third of the cost.
        single, level = lax.optimization_barrier(
            [x._astype(jnp.dtype("float32")) for x in (mixture, p)]
        )
        start = _search(single, level, _start(single, level), rough=True).astype(p.value.dtype)
    else:
        start = _start(mixture, p)
    u = _search(mixture, p, start, rough=False)
    if mixture.stacks[0]._domain is not Domain.UNIT:
        return u
    return jnp.where(u > 1, 1 - 1 / (1 + u), u / (1 + u))


def _spiked(mixture: Any, place: int, p: Complemented) -> Array:
    """The quantile is on the point in this place, or is the slab's at another level."""
    stacks, log_weights = list(mixture.stacks), jnp.moveaxis(mixture.log_weights, -1, 0)
    column = sum(jax.tree.leaves(stack)[0].shape[-1] for stack in stacks[:place])
    point = stacks.pop(place)
    spike = Complemented(point.value[..., 0], point.complement[..., 0])
    own, others = (
        log_weights[column],
        jnp.concatenate([log_weights[:column], log_weights[column + 1 :]]),
    )
    rest = log_sum(others)
    shares = log_normalise(jnp.where(rest[None] == -jnp.inf, 0, others))
    slab = mixture._unchecked(jnp.moveaxis(shares, 0, -1), tuple(stacks))

    upper = p.value > p.complement
    level, remainder = swap(upper, p.value, p.complement)
    near = rest + slab._log_tail(spike, upper)
    give = jnp.where(level > 0, slack(p), 0)
    outside = jnp.log(level) + jnp.where(upper, give, 0) < near
    inside = jnp.log(level) - jnp.where(upper, 0, give) > jnp.logaddexp(near, own)
    tail = jnp.where(outside, level, level - jnp.exp(own)) * jnp.exp(-rest)
    other = jnp.where(outside, 1 - tail, remainder * jnp.exp(-rest))
    on_spike = ~(outside | inside) & (own > -jnp.inf) | (rest == -jnp.inf)
    tail, other = (jnp.where(on_spike, 0.5, jnp.clip(x, 0, 1)) for x in (tail, other))
    x = _smooth(slab, lax.optimization_barrier(Complemented(*swap(upper, tail, other))))
    return jnp.where(on_spike, spike.value, x)


def quick_quantile(mixture: Any, p: Complemented) -> Array | None:
    """For Smooth families on one domain and at most one point, or else None.

    p has the whole batch's shape.
    """
    places = [index for index, stack in enumerate(mixture.stacks) if isinstance(stack, Point)]
    domains = {x._domain for x in mixture.stacks if isinstance(x, Smooth)}
    if (
        len(domains) != 1
        or sum(mixture.stacks[place].value.shape[-1] for place in places) > 1
        or not all(isinstance(stack, Smooth | Point) for stack in mixture.stacks)
    ):
        return None
    mixture = mixture._astype(p.value.dtype)._broadcast(p.batch_shape)
    return _spiked(mixture, places[0], p) if places else _smooth(mixture, p)
