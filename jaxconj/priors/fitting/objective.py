"""The total log marginal under a mixture of one or more components, with two derivatives.

Each group's second derivatives are differences of its exact first ones. Those of the mixture
follow from its components' by Louis's (1982) identity.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.jobs.programs import program
from jaxconj.batch.record import is_traced
from jaxconj.distributions.base import Distribution
from jaxconj.likelihoods.bayes import _log_marginal
from jaxconj.priors.fitting.ascent import Quadratic
from jaxconj.priors.fitting.frame import Frame, Shared, coordinates_of, lifted
from jaxconj.priors.fitting.observations import Observations
from jaxconj.special.elementwise import width
from jaxconj.special.log_sums import log_normalise, log_sum
from jaxconj.special.logarithms import log1p

DIFFERENCE = {32: 4e-3, 64: 1e-6}
MOST_SURPRISE = 60.0  # Nats that one group may count for, so that float32 holds their exponential.
TRUNCATIONS = ("component", "mixture")

einsum = partial(jnp.einsum, precision="highest")


class Form(Shared):
    """What is settled before a search. Spikes take a point's first rows, and only weight."""

    spikes: Distribution | None  # A stack of points, as in a mixture.
    null_groups: float  # Imagined groups that belong to the first spike.
    truncation: str | None

    _static = ("null_groups", "truncation")

    @property
    def spike_count(self) -> int:
        return 0 if self.spikes is None else jax.tree.leaves(self.spikes)[0].shape[-1]


class _Terms(NamedTuple):
    """Each group's log marginal and its derivatives in the coordinates; groups on the last axis."""

    value: Array
    slopes: Array
    hessian: Any  # None if no curvature is wanted.

    def of_complement(self) -> "_Terms":
        """The terms of one minus the probability."""
        possible = self.value < 0
        odds = jnp.where(possible, 1 / jnp.expm1(-self.value), 0)
        slopes = odds[None] * self.slopes
        hessian = odds[None, None] * self.hessian + slopes[:, None] * (slopes + self.slopes)[None]
        return _Terms(jnp.where(possible, jnp.log(-jnp.expm1(self.value)), 0), -slopes, -hessian)


def _terms(frame: Frame, data: Any, coordinates: list[Array], curved: bool) -> _Terms:
    count, dtype = len(coordinates), frame.unit.dtype
    rounding = 256 * jnp.finfo(dtype).eps * abs(frame.origin / frame.unit + coordinates[0]).max()
    steps = jnp.full(count, DIFFERENCE[width(frame.unit)], dtype).at[0].max(rounding)

    def shift(last: list[Array], shifts: Array) -> tuple[list[Array], Array]:
        # Stored a turn late, as the oldest XLA does not vectorise a kernel that fills a slice.
        moved = [x + shift for x, shift in zip(coordinates, shifts, strict=True)]
        return frame.scores(data, moved), jnp.stack(last)

    if not curved:
        slopes = jnp.stack(frame.scores(data, coordinates))
        return _Terms(frame.log_marginal(data, coordinates), slopes, None)
    blank = [jnp.zeros_like(data._size)] * count
    last, earlier = lax.scan(shift, blank, jnp.eye(count + 1, count, -1, dtype) * steps[None])
    table = jnp.concatenate([earlier[1:], jnp.stack(last)[None]])
    changes = (table[1:] - table[:1]) / steps[:, None, None]
    # A spread's score is far from linear in a location, so differences go along the later one.
    later = jnp.tri(count, dtype=bool)[..., None]
    hessian = jnp.where(later, changes, changes.swapaxes(0, 1))
    return _Terms(frame.log_marginal(data, coordinates), table[0], hessian)


def _mixed(rows: Observations, log_weights: Array, terms: _Terms) -> Quadratic:
    """The total of log sum(exp(log weight + term)) over the components, on the first axis."""
    logs, weights = log_weights[:, None] + terms.value, rows.counted
    values = log_sum(logs)
    shares = jnp.exp(logs - values[None])
    weighted = shares * weights[None]
    columns = [x[None] for x in rows.covariates]
    slopes = jnp.stack(
        [*lifted(list(terms.slopes.swapaxes(0, 1)), columns), jnp.ones_like(logs)], 1
    )

    pulls = weighted[:, None] * slopes
    value, slope = (weights * values).sum(), pulls.sum(-1).ravel()
    if terms.hessian is None:
        return Quadratic(value, slope, jnp.zeros((len(slope), len(slope)), slope.dtype))

    own = (weighted[:, None, None] * terms.hessian).sum(-1)
    if columns:
        table, first = jnp.concatenate(columns), weighted[:, None] * terms.hessian[:, 0]
        side = einsum("cn,kan->kca", table, first)
        corner = einsum("cn,kdn->kcd", table, table[None] * first[:, :1])
        own = jnp.block([[corner, side], [side.swapaxes(1, 2), own]])
    own = jnp.pad(own, [(0, 0), (0, 1), (0, 1)])

    if len(logs) > 1:
        # One whole product is quicker than a small one for each component.
        own += einsum("kakb->kab", einsum("kan,lbn->kalb", pulls, (1 - shares)[:, None] * slopes))
    alike = jnp.eye(len(logs), dtype=bool)[:, None, :, None]
    across = einsum("kan,lbn->kalb", pulls, shares[:, None] * slopes) if len(logs) > 1 else 0
    curvature = jnp.where(alike, -own[:, :, None], across)
    return Quadratic(value, slope, curvature.reshape(len(slope), -1))


def _less(first: Any, second: Any) -> Any:
    return jax.tree.map(jnp.subtract, first, second)


def _normaliser(point: Array, log_weights: Array, total: Array) -> Quadratic:
    """total * log sum(exp(log weights)), about weights that sum to 1."""
    shares = jnp.zeros_like(point).at[:, -1].set(jnp.exp(log_weights)).ravel()
    return Quadratic(
        0 * total, total * shares, total * (jnp.outer(shares, shares) - jnp.diag(shares))
    )


@program
def log_weights_of(point: Array, count: Array | int) -> Array:
    """Rows from `count` on are not in use."""
    return log_normalise(jnp.where(jnp.arange(len(point)) < count, point[:, -1], -jnp.inf))


def _with_spikes(terms: _Terms, form: Form, value: Callable[[Any], Array]) -> _Terms:
    if form.spikes is None:
        return terms
    values = lax.map(value, jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), form.spikes))
    padded = jax.tree.map(lambda x: jnp.pad(x, [(len(values), 0)] + [(0, 0)] * (x.ndim - 1)), terms)
    return padded._replace(value=jnp.concatenate([values, terms.value]))


def _outcomes(rows: Observations, form: Form) -> list[Any]:
    """The data and, if zeros are truncated, the same groups with no events."""
    return [rows.data, rows.data._without_events()] if form.truncation else [rows.data]


@program
def _component(
    rows: Observations, frame: Frame, form: Form, row: Array, *, curved: bool
) -> list[_Terms]:
    """For each outcome, a stack of this one component's terms."""
    coordinates = coordinates_of(row, rows.covariates)
    terms = [_terms(frame, data, coordinates, curved) for data in _outcomes(rows, form)]
    return jax.tree.map(lambda x: x[None], terms)


@program
def _combined(
    rows: Observations, form: Form, point: Array, count: Array, stacks: list[list[_Terms]]
) -> Quadratic:
    joined = jax.tree.map(lambda *x: jnp.concatenate(x), *stacks)
    terms, *zeros = (
        _with_spikes(x, form, partial(_log_marginal, data=data))
        for x, data in zip(joined, _outcomes(rows, form), strict=True)
    )
    present = point[: len(terms.value)]
    log_weights, seen = (
        log_weights_of(present, count),
        [jax.vmap(_Terms.of_complement)(x) for x in zeros],
    )
    if form.truncation == "mixture":
        total = _less(_mixed(rows, log_weights, terms), _mixed(rows, log_weights, seen[0]))
    else:
        total = _mixed(rows, log_weights, _less(terms, seen[0]) if seen else terms)
        total = _less(total, _normaliser(present, log_weights, rows.counted.sum()))
    return jax.tree.map(
        lambda x: jnp.pad(x, [(0, point.size - present.size)] * x.ndim) if x.ndim else x, total
    )


def expansion(
    rows: Observations, frame: Frame, form: Form, point: Array, count: Array, curved: bool = True
) -> Quadratic:
    """The total log marginal about a point, of which `count` rows are in use."""
    component, spikes = partial(_component, rows, frame, form, curved=curved), form.spike_count
    if not any(map(is_traced, jax.tree.leaves([rows, point, count]))):
        # Unused rows then cost nothing, and every count shares the slowest compilation.
        stacks = [component(row) for row in np.asarray(point)[spikes : int(count)]]
        return _combined(rows, form, point, count, stacks)

    def add(index: Array, stack: list[_Terms]) -> list[_Terms]:
        return jax.tree.map(
            lambda x, part: x.at[index].set(part[0]), stack, component(point[spikes + index])
        )

    slots = len(point) - spikes
    blank = jax.tree.map(
        lambda x: jnp.zeros((slots, *x.shape[1:]), x.dtype), jax.eval_shape(component, point[0])
    )
    return _combined(rows, form, point, count, [lax.fori_loop(0, count - spikes, add, blank)])


@jax.jit
def null_preference(form: Form, point: Array, count: Array) -> Quadratic:
    """The imagined groups' log probability."""
    log_weights, groups = log_weights_of(point, count), jnp.asarray(form.null_groups, point.dtype)
    slope = jnp.zeros_like(point).at[0, -1].set(groups).ravel()
    return _less(
        Quadratic(groups * log_weights[0], slope, 0 * groups),
        _normaliser(point, log_weights, groups),
    )


@program
def total_slopes(rows: Observations, frame: Frame, point: Array) -> Array:
    """The slopes alone, for a point whose first row is the only one in use."""
    scores = frame.scores(rows.data, coordinates_of(point[0], rows.covariates))
    totals = jnp.stack([rows.weighted(x).sum() for x in lifted(scores, rows.covariates)])
    return jnp.pad(totals, (0, point.size - len(totals)))


@program
def outlier_gains(
    rows: Observations, frame: Frame, form: Form, point: Array, count: Array, shares: Array
) -> Array:
    """The total's gain from giving each share of the weight to the first unused row."""

    def value(row: Array) -> Array:
        return frame.log_marginal(rows.data, coordinates_of(row, rows.covariates))

    log_weights, now = log_weights_of(point, count), jnp.full_like(rows.counted, -jnp.inf)
    for index in range(form.spike_count):
        spike = jax.tree.map(itemgetter((..., index)), form.spikes)
        now = jnp.logaddexp(now, log_weights[index] + _log_marginal(spike, rows.data))

    def add(index: Array, now: Array) -> Array:
        return jnp.logaddexp(now, log_weights[index] + value(point[index]))

    now = lax.fori_loop(form.spike_count, count, add, now)
    excess = jnp.expm1(jnp.minimum(value(point[count]) - now, MOST_SURPRISE))
    return lax.map(lambda share: rows.weighted(log1p(share * excess)).sum(), shares)
