"""Comparing the arms of many tests from their data, under a prior that the tests share."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.groups import Groups, run
from jaxconj.batch.record import Record, is_traced
from jaxconj.decisions.comparing.compare import compare
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import update
from jaxconj.likelihoods.pairing import check_data
from jaxconj.priors.averaging import DOUBTFUL, Nodes, component_nodes, doubts
from jaxconj.priors.fitting.fit import Fit, group_priors, reported
from jaxconj.priors.fitting.learn import Learnt, learn
from jaxconj.priors.fitting.model import Model, specified
from jaxconj.priors.fitting.observations import Observations, observe, usable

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


def compare_experiments(
    data: Data, tests: Numbers = None, *, larger_is_better: bool = True
) -> Experiments:
    """`compare`, with a learnt mean for each test and one concentration for them all.

    Arms are compared given their test's mean, since doubt about it moves them together. Where the
    concentration is in doubt, as with one test, the results average over its posterior.
    """
    if any(map(is_traced, jax.tree.leaves([data, tests]))):
        raise InputError("compare_experiments cannot be traced; use fit with strata, then compare")
    check_data(data)
    shape = data.batch_shape
    if not shape:
        raise InputError("must have its arms on a last axis, but has no axes", "data")
    if tests is None:
        tests = np.arange(np.prod(shape)).reshape(shape) // max(shape[-1], 1)
    elif np.shape(tests) != shape:
        raise InputError(f"has shape {np.shape(tests)}, but the arms have {shape}", "tests")
    rows, unscaling = observe(data, strata=tests)
    learnt, nodes = run(_learn, rows, specified(rows, 1, None, None))
    points, inverse = np.unique(nodes.rows[0], axis=0, return_inverse=True)
    weights = np.bincount(inverse.ravel(), nodes.weights[0])
    weights = np.where(weights > LEAST_WEIGHT, weights, 0)

    totals: Any = 0
    for point, weight in zip(points, weights / weights.sum(), strict=True):
        if weight:
            prior = run(group_priors, rows, learnt.at(point[None]))
            posterior = rows.data._mean_of(update(prior, rows.data))
            found = compare(posterior, rows.strata, larger_is_better=larger_is_better)
            totals += float(weight) * np.array(
                [posterior.mean, found.prob_best, found.expected_loss]
            )
    mean, prob_best, loss = jax.device_put([x.reshape(shape) for x in totals])
    return Experiments(mean, prob_best, loss, reported(learnt, rows, unscaling, shape))


def traffic_prob(units: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """For each row, the chance that an equal split gives its test's arms such unequal traffic.

    This is Pearson's chi-square test, for tests numbered from 0.
    """
    arms, totals = np.bincount(tests), np.bincount(tests, units)
    expected = totals / arms
    squares = np.bincount(tests, (units - expected[tests]) ** 2) / np.where(totals > 0, expected, 1)
    return np.asarray(Gamma(np.maximum(arms - 1, 1) / 2, 0.5).sf(squares))[tests]
