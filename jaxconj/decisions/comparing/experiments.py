"""Comparing the arms of many tests from their data, under a prior that the tests share."""

import math
from typing import Any

import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.devices import on_any_mesh
from jaxconj.batch.jobs.groups import Groups
from jaxconj.batch.jobs.running import run
from jaxconj.batch.record import Record
from jaxconj.decisions.comparing.compare import compare
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import update
from jaxconj.likelihoods.pairing import check_data
from jaxconj.priors.averaging import DOUBTFUL, Nodes, component_nodes, doubts
from jaxconj.priors.fitting.derivatives import refusing_derivatives
from jaxconj.priors.fitting.fit import Fit, group_priors, reported
from jaxconj.priors.fitting.learn import Learnt, learn
from jaxconj.priors.fitting.model import Model, specified
from jaxconj.priors.fitting.observations import Observations, observe, usable
from jaxconj.special.sizes import indices

LEAST_WEIGHT = 1e-5


class Experiments(Record):
    """Each arm's posterior mean and `compare`'s results, with the fit that they rest on."""

    mean: Array
    prob_best: Array
    expected_loss: Array
    fit: Fit


def _learn(kind: type[Groups[Any]], rows: Observations, model: Model) -> tuple[Learnt, Nodes]:
    groups = usable(kind, rows)
    learnt = learn(groups, model)
    return learnt, component_nodes(groups, learnt, ~(doubts(kind.xp, learnt, 0) < DOUBTFUL), None)


def _averaged(
    kind: type[Groups[Any]], rows: Observations, learnt: Learnt, nodes: Nodes, larger: Any
) -> list[Array]:
    """Over the nodes that have any weight, of which equal ones are taken once."""
    xp, groups, points = kind.xp, kind(rows), nodes.rows[0]
    alike = (points[:, None] == points[None]).all(-1)
    weights = xp.where(alike, nodes.weights, 0).sum(1)
    weights = xp.where(~xp.tril(alike, -1).any(1) & (weights > LEAST_WEIGHT), weights, 0)
    order, weights = xp.argsort(-weights), weights / weights.sum()

    def add(state: tuple[int, list[Array]]) -> tuple[int, list[Array]]:
        node = order[state[0]]
        prior = group_priors(kind, rows, learnt.at(points[node][None]))
        posterior = rows.data._mean_of(update(prior, rows.data))
        found = compare(posterior, rows.strata, larger_is_better=larger)
        parts = zip(state[1], [posterior.mean, found.prob_best, found.expected_loss], strict=True)
        return state[0] + 1, [total + weights[node] * xp.asarray(x) for total, x in parts]

    start = 0, [xp.zeros_like(rows.data._size)] * 3
    return groups.loop(lambda state: state[0] < xp.count_nonzero(weights), add, start)[1]


@on_any_mesh
def compare_experiments(
    data: Data, tests: Numbers = None, *, larger_is_better: bool = True
) -> Experiments:
    """`compare`, with a learnt mean for each test and one concentration for them all.

    Arms are compared given their test's mean, since doubt about it moves them together. Where the
    concentration is in doubt, as with one test, the results average over its posterior.

    It refuses `grad`, since a fit with strata has no derivative.
    """
    check_data(data)
    shape = data.batch_shape
    if not shape:
        raise InputError("must have its arms on a last axis, but has no axes", "data")
    if tests is None:
        tests = indices(math.prod(shape)).reshape(shape) // max(shape[-1], 1)
    elif np.shape(tests) != shape:
        raise InputError(f"has shape {np.shape(tests)}, but the arms have {shape}", "tests")
    rows, scaling = observe(refusing_derivatives(data, "compare_experiments"), strata=tests)
    learnt, nodes = run(_learn, rows, specified(rows, 1, None, None))
    totals = run(_averaged, rows, learnt, nodes, larger_is_better)
    mean, prob_best, loss = (x.reshape(shape) for x in totals)
    return Experiments(mean, prob_best, loss, reported(learnt, rows, scaling, shape))


def traffic_prob(units: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """For each row, the chance that an equal split gives its test's arms such unequal traffic.

    This is Pearson's chi-square test, for tests numbered from 0.
    """
    arms, totals = np.bincount(tests), np.bincount(tests, units)
    expected = totals / arms
    squares = np.bincount(tests, (units - expected[tests]) ** 2) / np.where(totals > 0, expected, 1)
    return np.asarray(Gamma(np.maximum(arms - 1, 1) / 2, 0.5).sf(squares))[tests]
