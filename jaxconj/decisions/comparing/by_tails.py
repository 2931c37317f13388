"""The best arm from tails alone, for any scalar posterior.

A test's arms share panels, which march from the better end until the best value must have been
met. A tail cannot hide a peak between two nodes, so nothing need be known of its shape. A point
mass takes a panel of no length, over which the tails of all arms tied there move in step; that
shares the win evenly.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxconj.batch.fields import Complemented
from jaxconj.decisions.comparing.arms import Arms, Outcome
from jaxconj.decisions.comparing.pieces import Stack, landmarks, stacks
from jaxconj.distributions.base import Domain
from jaxconj.distributions.combined.truncated import Truncated
from jaxconj.distributions.integrated import Chart
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.numerical import NumericalPosterior
from jaxconj.special import panels
from jaxconj.special.elementwise import swap, width
from jaxconj.special.quadrature import REACH

MAX_PANELS = 2560
TOLERANCE = {32: 1e-5, 64: 1e-10}
NEGLIGIBLE = {32: 1e-8, 64: 1e-14}
FAR = {32: 76.0, 64: 230.0}  # The first and last position.
POWER_LAW = {32: 45.0, 64: 500.0}  # Past this log, tails are extended as pure powers.
BASELINE = 8.0  # The stretch of logs over which that power is measured.


class _Axis(NamedTuple):
    """Positions grow toward the worse end, as the arcsinh of a value, its log or its logit."""

    domain: Domain
    centre: Array
    stride: Array

    def line(self, position: Array) -> Array:
        most = float(jnp.finfo(position.dtype).max) / 256
        return self.centre + jnp.clip(self.stride * jnp.sinh(position), -most, most)

    def ends(self) -> tuple[Array, Array]:
        """Of the part of the line on which tails are evaluated."""
        bits = width(self.centre)
        if self.domain is Domain.REAL:
            return self.centre - jnp.inf, self.centre + jnp.inf
        low, high = self.centre.clip(max=0) - POWER_LAW[bits], self.centre.clip(0) + POWER_LAW[bits]
        return low.clip(-REACH[bits]), high.clip(max=REACH[bits])

    def point(self, t: Array) -> Complemented:
        if self.domain is Domain.REAL:
            return Complemented.at(t)
        return Chart(self.domain, t, t).point(jnp.clip(t, *self.ends()))[0]

    def position(self, value: Array) -> Array:
        (low, high), far = self.domain.value, FAR[width(value)]
        inside = (low < value) & (value < high)
        t = jnp.where(inside, value, 0.5)
        if self.domain is not Domain.REAL:
            t = jnp.log(t / (1 - t) if self.domain is Domain.UNIT else t)
        outside = far * jnp.sign(self.stride) * jnp.sign(value - 0.5)
        inner = jnp.arcsinh((t - self.centre) / self.stride).clip(-far, far)
        return jnp.where(inside, inner, outside)

    def grain(self, position: Array) -> Array:
        """The step in position that rounding blurs, over eps."""
        blur = jnp.abs(self.line(position)) + (0 if self.domain is Domain.REAL else 1)
        return jnp.abs(position) + blur / (jnp.abs(self.stride) * jnp.cosh(position))


def _axis(smooth: list[Stack], mean: Array, arms: Arms, sign: Array) -> tuple[_Axis, Array]:
    """An axis about the arm that is surest to be good, and a typical spread of values there."""
    domain, centre, scale = Domain.REAL, lax.stop_gradient(mean), jnp.ones_like(mean)
    if smooth:
        widest = min(smooth, key=lambda stack: list(Domain).index(stack.parts._domain))
        heaviest = widest.log_weights.argmax(axis=0), jnp.arange(len(mean))
        chart, points = landmarks(jax.tree.map(lambda x: x[heaviest], widest.parts))
        domain, scale = chart.domain, chart.scale
        centre = chart.centre if domain is Domain.REAL else chart.place(points[0])
    pivot = arms.row_of_least(3 * scale - sign * centre)
    centre, scale = centre[pivot, None], scale[pivot, None]
    axis = _Axis(domain, centre, -sign * scale)
    if domain is not Domain.REAL:
        scale *= jnp.exp(Chart(domain, centre, scale).point(centre)[1])
    return axis, scale


def _atoms(found: list[Stack], domain: Domain, like: Array) -> tuple[Array, Array]:
    """Values and masses on a last axis. The end of a support is a stop too, with no mass."""
    none = jnp.zeros_like(like)[None]
    atoms = [(none + jnp.inf, none)]
    for log_weights, parts in found:
        if isinstance(parts, Point):
            atoms.append((parts.value, jnp.exp(log_weights)))
        elif isinstance(parts, Truncated | NumericalPosterior) or parts._domain is not domain:
            empty = jnp.zeros_like(log_weights)
            atoms += [(empty + end, empty) for end in parts._bounds()]
    values, masses = (jnp.concatenate(column).T for column in zip(*atoms, strict=True))
    return values, masses


def _tails(smooth: list[Stack], axis: _Axis, t: Array) -> tuple[Array, Array]:
    """The mass of the continuous components below and above t."""
    low, high = axis.ends()
    extended = axis.domain is not Domain.REAL
    probes = jnp.concatenate([t, low + BASELINE, high - BASELINE], axis=1) if extended else t
    x, upper = axis.point(probes), t > axis.centre
    sides = jnp.concatenate([upper, low > high, low < high], axis=1) if extended else upper

    def add(totals: tuple[Array, Array], stack: Stack) -> tuple[tuple[Array, Array], None]:
        log_weight, part = jax.tree.map(lambda x: x[:, None], stack)
        logs = part._broadcast(probes.shape)._log_tail(x, sides)
        if extended:
            logs, inner = logs[:, :-2], jnp.where(upper, logs[:, -1:], logs[:, -2:-1])
            beyond = jnp.where(upper, t - high, low - t)
            live = (beyond > 0) & (logs > -1e3)
            logs -= jnp.where(live, inner - logs, 0).clip(0) * (beyond / BASELINE)
        below, above = swap(upper, jnp.exp(logs), -jnp.expm1(logs))
        weight = jnp.exp(log_weight)
        return (totals[0] + weight * below, totals[1] + weight * above), None

    totals = jnp.zeros_like(t), jnp.zeros_like(t)
    for stack in smooth:
        totals = lax.scan(add, totals, stack)[0]
    return totals


class _March(NamedTuple):
    position: Array
    step: Array
    spent: Array  # The rank of the last point mass that was passed.
    live: Array
    prob: Array
    moment: Array


def by_tails(posterior: Any, arms: Arms, sign: Array, differentiable: bool) -> Outcome:
    bits, eps = width(sign), float(jnp.finfo(sign.dtype).eps)
    found, mean = stacks(posterior), posterior._mean()
    smooth = [stack for stack in found if not isinstance(stack.parts, Point)]
    axis, spread = _axis(smooth, mean, arms, sign)
    origin = axis.point(axis.centre).value
    values, masses = _atoms(found, axis.domain, mean)
    ranks = jnp.where(jnp.isfinite(values), -sign * jnp.where(jnp.isinf(values), 0, values), jnp.inf)
    nodes = jnp.asarray(panels.NODES, sign.dtype)[None]
    ramp = nodes**3  # Among many tied arms, the win is decided at the very start.

    def mass(where: Array) -> Array:
        return jnp.where(where, masses, 0).sum(axis=1, keepdims=True)

    def advance(march: _March) -> _March:
        rank = arms.least(jnp.where(ranks > march.spent, ranks, jnp.inf).min(1, keepdims=True))
        atom = -sign * jnp.where(rank < jnp.inf, rank, 0)
        stop = jnp.where(rank < jnp.inf, axis.position(atom), FAR[bits])
        jump = stop <= march.position
        room = jnp.minimum(march.step, jnp.maximum(3, 0.9 * jnp.abs(march.position)))
        target = march.position + lax.stop_gradient(room)
        target = jnp.where(jump, march.position, jnp.where(target < stop, target, stop))
        step = target - march.position
        t = axis.line(march.position + step * nodes)
        value = sign * (jnp.where(jump, atom, axis.point(t).value) - origin)

        # A panel too short for the floats is a tie as well.
        blur = lax.stop_gradient(eps * axis.grain(target) / step)
        tied = jump | ~(blur < 1 / 16)
        behind, passed = (
            jnp.where(tied, x[:, :1] * (1 - ramp) + x[:, -1:] * ramp, x)
            for x in swap(sign < 0, *_tails(smooth, axis, t))
        )
        falling, share = mass(ranks == rank), jnp.where(jump, ramp, 0)
        passed += mass(ranks <= march.spent) + falling * share
        behind += mass(ranks > rank) + falling * (1 - share)
        smaller = jnp.where(passed[:, -1:] < 0.5, passed, -behind)
        density, behind = panels.slope(smaller), jnp.maximum(behind, eps**2)
        left = arms.product(behind)
        others = left / behind
        winning = density * others

        change, rough, prob, rougher = (
            x[:, None] for y in (density, winning) for x in panels.integral(y)
        )
        error = rough * others[:, :1] + rougher
        noise = 100 * (eps * jnp.abs(smaller).max(1, keepdims=True) + blur * jnp.abs(change))
        stake = spread + jnp.abs(value).max(1, keepdims=True)
        error = jnp.where(tied | (error < noise), 0, error * stake / spread) / TOLERANCE[bits]
        error = arms.most(lax.stop_gradient(error))
        accepted = march.live & ~(error > 1)
        growth = jnp.where(error < 1e-4, 2.5 * step, 1.1 * step)
        over = (jump & (rank == jnp.inf)) | ~(
            left[:, -1:] * (spread + jnp.abs(value[:, -1:])) > NEGLIGIBLE[bits] * spread
        )
        return _March(
            jnp.where(accepted, target, march.position),
            lax.stop_gradient(jnp.where(accepted, jnp.maximum(march.step, growth), 0.4 * step)),
            lax.stop_gradient(jnp.where(accepted & jump, rank, march.spent)),
            march.live & ~(accepted & over),
            march.prob + jnp.where(accepted, prob, 0),
            march.moment + jnp.where(accepted, panels.integral(winning * value)[0][:, None], 0),
        )

    zero = jnp.zeros_like(origin)
    live = ~(arms.alone | arms.any(posterior._any(jnp.isnan)))[:, None]
    first = _March(zero - FAR[bits], zero + jnp.inf, zero - jnp.inf, live, zero, zero)
    march = panels.march(lambda march: march.live, advance, first, MAX_PANELS, differentiable)
    return Outcome(
        march.prob[:, 0], march.moment[:, 0], sign * (mean - origin[:, 0]), ~march.live[:, 0]
    )
