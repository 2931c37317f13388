"""The full hierarchical posterior, by quadrature over a prior's location and concentration.

Both rules are trapezoids in t, where the variable is centre + scale * sinh(t): dense at the peak,
yet reaching the slow tails towards complete pooling. The location's rule is centred anew for each
concentration.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.devices import on_any_mesh
from jaxconj.batch.jobs.compiled import CompiledGroups
from jaxconj.batch.jobs.running import in_chunks
from jaxconj.batch.record import Record, is_traced
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import _update
from jaxconj.likelihoods.fittable import MeanData
from jaxconj.priors.averaging import log_hyperprior
from jaxconj.priors.fitting.frame import Frame, Shared
from jaxconj.priors.fitting.model import check_family
from jaxconj.priors.fitting.observations import Observations, observe, usable
from jaxconj.special.sizes import exceeds, is_symbolic

CONCENTRATIONS, LOCATIONS = 48, 21
REACH = 30.0  # In log concentration, past a vague prior and past all the data.
MAX_ROUNDS, MAX_STEPS = 8, 60
MOST_DETAILED, MAX_GROUPS = 1000, 10**6
LEAK = 1e-3  # More weight than this on the outermost nodes means that the tails do not end.

Hyperprior = Callable[[Any], Array]


class _Grid(Shared):
    """Concentrations on the first axis, and locations on the second."""

    priors: Distribution
    log_weights: Array


@partial(jax.jit, static_argnames="detailed")
def _mixture(grid: _Grid, data: MeanData, detailed: bool) -> Mixture:
    """At each concentration, the one conjugate with the moments over the locations.

    In detail, each location has its own, unless those are too narrow to overlap.
    """
    flat = data._flatten()

    def given_concentration(node: tuple[Distribution, Array]) -> Distribution:
        priors, weights = jax.tree.map(lambda x: x[:, None], node)
        merged = flat._averaged_posterior(weights, priors, jnp.zeros_like(weights))
        merged = merged._reshape((1, -1))
        if not detailed:
            return merged
        apart = _update(priors, flat)
        overlap = merged._variance() < 2 * (weights * apart._variance()).sum(0, keepdims=True)
        return jax.tree.map(partial(jnp.where, overlap), apart, merged)

    shares = jax.nn.softmax(jnp.maximum(grid.log_weights, -1e30), 1)
    table = lax.map(given_concentration, (grid.priors, shares))
    stack = jax.tree.map(lambda x: x.reshape(-1, *flat.batch_shape).T, table)
    logs = grid.log_weights.ravel() if detailed else jax.nn.logsumexp(grid.log_weights, 1)
    log_weights = jnp.broadcast_to(logs, (*flat.batch_shape, len(logs)))
    return Mixture._unchecked(log_weights, (stack,))._reshape(data.batch_shape)


class Hyperposterior(Record):
    """The priors that the data allow: `weights @ f(priors)` is the posterior mean of f."""

    _grid: _Grid
    _data: MeanData

    def __repr__(self) -> str:
        priors, groups = self._grid.priors, self._data._size.size
        count = self._grid.log_weights.size
        return (
            f"Hyperposterior({count:,} weighted {type(priors).__name__} priors, {groups:,} groups)"
        )

    @property
    def priors(self) -> Any:
        return self._grid.priors._flatten()

    @property
    def weights(self) -> Array:
        return jnp.exp(self._grid.log_weights).ravel()

    @property
    def posterior(self) -> Mixture:
        """Of each group. The weights already know its data, so they are not updated again."""
        count = self._data._size.size
        detailed = not is_symbolic(count) and count <= MOST_DETAILED
        return in_chunks(partial(_mixture, detailed=detailed), self._grid, self._data)

    @property
    def new_group(self) -> Mixture:
        """The distribution of the parameter of a group that has not been seen."""
        nothing = jax.tree.map(lambda x: jnp.zeros((), x.dtype), self._data)
        return _mixture(self._grid, nothing, detailed=True)


class _Problem(NamedTuple):
    """A node is a location in the frame's units, and the log of concentration / vague."""

    rows: Observations
    frame: Frame
    hyperprior: Hyperprior | None

    def prior(self, location: Array, log: Array) -> Any:
        frame = self.frame
        both = jnp.broadcast_arrays(
            frame.origin + frame.unit * location, frame.vague * jnp.exp(log)
        )
        return frame.kind._prior_at(*both)

    def log_prior(self, location: Array, log: Array) -> Array:
        if self.hyperprior is None:
            return log_hyperprior(self.frame.kind, location, log)
        fields = jax.jacfwd(lambda x: jnp.stack(jax.tree.leaves(self.prior(*x))))
        jacobian = fields(jnp.stack([location, log]))
        sizes = lax.stop_gradient(abs(jacobian).max(1))
        (a, b), (c, d) = jacobian / sizes[:, None]
        density = jnp.asarray(self.hyperprior(self.prior(location, log)), log.dtype)
        return density + jnp.log(abs(a * d - b * c)) + jnp.log(sizes).sum()

    def total(self, method: str, location: Array, log: Array) -> Any:
        terms = getattr(self.rows.data, method)(self.prior(location, log))
        return jax.tree.map(lambda x: self.rows.weighted(x).sum(), terms)

    def each(self, function: Callable[..., Any], *nodes: Array) -> Any:
        (count,) = self.rows.batch_shape
        together = 1 if is_symbolic(count) else max(1, 2**16 // count)
        while len(nodes[0]) % together:  # A remainder would be compiled apart.
            together -= 1
        return lax.map(lambda node: function(*node), nodes, batch_size=together)

    def log_density(self, location: Array, log: Array) -> Array:
        value = self.total("_log_marginal", location, log) + self.log_prior(location, log)
        return jnp.where(jnp.isnan(value), -jnp.inf, value)

    def newton(self, location: Array, log: Array) -> tuple[Array, Array]:
        """A step towards the location's mode, and its standard deviation there."""
        slope = jax.grad(lambda x: self.log_prior(x, log))
        pull, bend = map(jnp.nan_to_num, jax.jvp(slope, (location,), (jnp.ones_like(location),)))
        unit, steepness = self.frame.unit, self.total("_quasi_score", location, log)[1]
        precision = unit * (unit * steepness) + jnp.maximum(-bend, 1e-20)
        move = (unit * self.total("_scores", location, log)[0] + pull) / precision
        return move, precision**-0.5


class _Rule(NamedTuple):
    logs: Array
    widths: Array
    modes: Array
    deviations: Array


def _rule(problem: _Problem, centre: Array, scale: Array, last: _Rule) -> _Rule:
    rows, dtype = problem.rows, centre.dtype
    most = jnp.log1p((rows.counted * rows.data._strength).sum() / problem.frame.vague) + REACH
    low, high = (jnp.arcsinh((end - centre) / scale) for end in (-REACH, most))
    places = jnp.linspace(low, high, CONCENTRATIONS, dtype=dtype)
    logs = centre + scale * jnp.sinh(places)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        moves, deviations = problem.each(problem.newton, state[0], logs)
        return (
            state[0] + (moves if problem.frame.kind._is_linear else moves.clip(-1.5, 1.5)),
            deviations,
            (abs(moves) / deviations).max(),
            state[3] + 1,
        )

    start: Any = jnp.interp(logs, last.logs, last.modes), logs, jnp.ones((), dtype), jnp.int32(0)
    modes, deviations, *_ = lax.while_loop(lambda x: (x[2] > 0.5) & (x[3] < MAX_STEPS), step, start)
    return _Rule(logs, scale * jnp.cosh(places) * (places[1] - places[0]), modes, deviations)


def _refined(problem: _Problem) -> _Rule:
    """Rules are moved and narrowed, by Laplace's weights, until one has resolved the peak."""
    rows, frame = problem.rows, problem.frame

    def refine(state: tuple[Any, ...]) -> tuple[Any, ...]:
        last, centre, scale, resolved, _, rounds = state
        rule = _rule(problem, centre, scale, last)

        def measure() -> tuple[Array, Array, Array]:
            values = problem.each(problem.log_density, rule.modes, rule.logs)
            weights = jax.nn.softmax(values + jnp.log(rule.widths * rule.deviations))
            mean, width = (weights * rule.logs).sum(), (weights * rule.widths).sum()
            deviation = jnp.sqrt((weights * (rule.logs - mean) ** 2).sum())
            return mean, jnp.maximum(deviation, width / 4), deviation > 0.45 * width

        following = lax.cond(resolved, lambda: (centre, scale, resolved), measure)
        return rule, *following, resolved, rounds + 1

    mode = frame.coordinates(rows.data._guess(rows.counted, frame.largest))[0]
    blank = jnp.arange(CONCENTRATIONS, dtype=mode.dtype)
    first, no = _Rule(blank, blank, jnp.full_like(blank, mode), blank), jnp.zeros((), bool)
    start = first, jnp.log1p(frame.largest / frame.vague), jnp.full_like(mode, 3), no, no, 0
    return lax.while_loop(lambda x: ~x[4] & (x[5] < MAX_ROUNDS), refine, start)[0]


@partial(jax.jit, static_argnums=1)
def _integrate(rows: Observations, hyperprior: Hyperprior | None) -> _Grid:
    """An integral does not depend on where its nodes lie, so their search has no derivative."""
    groups = usable(CompiledGroups, rows)
    problem = _Problem(groups.batch, Frame.of(groups), hyperprior)
    fixed = _Problem(*lax.stop_gradient((problem.rows, problem.frame)), hyperprior)
    rule = lax.stop_gradient(_refined(fixed))
    places = np.linspace(-2.4, 2.4, LOCATIONS, dtype=rule.logs.dtype)[None]
    locations = rule.modes[:, None] + 2.5 * rule.deviations[:, None] * np.sinh(places)
    logs = jnp.broadcast_to(rule.logs[:, None], locations.shape)
    log_density = jax.checkpoint(problem._replace(rows=rows.without_bad()).log_density)
    values = problem.each(log_density, locations.ravel(), logs.ravel()).reshape(logs.shape)
    values += (
        jnp.log(rule.widths * rule.deviations)[:, None] + np.log(np.cosh(places)) - values.max()
    )
    log_weights = jax.nn.log_softmax(values, (0, 1))
    leak = 1 - jnp.exp(log_weights[1:-1, 1:-1]).sum()
    # A node far enough out to have no weight may have no finite prior either.
    locations = jnp.where(log_weights > -80, locations, rule.modes[:, None])
    return _Grid(problem.prior(locations, logs), jnp.where(leak < LEAK, log_weights, jnp.nan))


@on_any_mesh
def hyperposterior(
    family: type[Distribution],
    data: Data,
    *,
    hyperprior: Hyperprior | None = None,
    weights: Numbers = None,
) -> Hyperposterior:
    """The posterior of a prior's two parameters, and through it that of every group.

    `hyperprior(prior)` is a smooth log density in the family's own fields, up to a constant, such
    as `-2.5 * jnp.log(prior.alpha + prior.beta)`. The default is the one that `screen` uses.

    Derivatives are right for every average over the `priors`, which are only nodes of a rule.
    """
    rows, _ = observe(data, weights)
    check_family(family, data)
    if not isinstance(data, MeanData) or data._domain is None:
        raise TypeError(f"the prior for {type(data).__name__} has more than two parameters")
    if exceeds(rows.batch_shape[0], MAX_GROUPS):
        raise InputError(f"has over {MAX_GROUPS:,} groups; use fit or screen", "data")
    grid = _integrate(rows, hyperprior)
    if not is_traced(grid.log_weights) and np.isnan(grid.log_weights).any():
        raise InputError("is too vague for these data: the posterior is improper", "hyperprior")
    return Hyperposterior(grid, data)
