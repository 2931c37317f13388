"""One case for every pair: what the laws run on, with independent answers."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
from exact import log_beta, log_choose
from scipy import stats

import jaxconj as jc


class Case(NamedTuple):
    family: type
    parameters: tuple
    data_type: type
    draw: Callable  # (rng, rows) -> columns of raw observations.
    values: list  # Of the parameter.
    exact: Callable  # (parameters, *columns) -> the log marginal, by mpmath.
    outcomes: Callable  # Rows that cover what one observation could be, and the measure of each.
    design: dict  # Of the predictive for one such observation.
    options: dict = {}  # noqa: RUF012

    def prior(self, scale=1):
        return self.family(*(np.multiply(x, scale) for x in self.parameters))

    def summarise(self, columns, groups=None, count=None, **options):
        return self.data_type.from_rows(
            *columns, groups, num_groups=count, **self.options, **options
        )


def line(low, high, points, centre=0.0):
    """Nodes and weights for the whole line, by the trapezoid rule in asinh."""
    t, step = np.linspace(low, high, points, retstep=True)
    return centre + np.sinh(t), np.cosh(t) * step


def half_line():
    t, step = np.linspace(-30, 30, 400, retstep=True)
    return (np.exp(t),), np.exp(t) * step


def reals():
    x, measure = line(-12, 12, 400)
    return (x,), measure


def plane():
    x, measure = line(-7, 7, 170)
    return (np.stack(np.meshgrid(x, x), -1).reshape(-1, 2),), np.outer(measure, measure).ravel()


def total(x):
    return mp.fsum(map(mp.mpf, np.ravel(x).astype(float).tolist()))


def gamma_evidence(a, b, k, t):
    a, b = mp.mpf(a), mp.mpf(b)
    return a * mp.log(b) - mp.loggamma(a) + mp.loggamma(a + k) - (a + k) * mp.log(b + t)


def beta_evidence(a, b, k, f):
    return log_beta(mp.mpf(a) + k, mp.mpf(b) + f) - log_beta(mp.mpf(a), mp.mpf(b))


def binomial(prior, x):
    k = total(x)
    return log_choose(k, len(x) - k) + beta_evidence(*prior, k, len(x) - k)


def negative_binomial(prior, x):
    return log_choose(total(x), 2 * len(x) - 1) + beta_evidence(*prior, 2 * len(x), total(x))


def poisson(prior, x):
    k, t = total(x), mp.mpf(1.5) * len(x)
    return gamma_evidence(*prior, k, t) + k * mp.log(t) - mp.loggamma(k + 1)


def multinomial(prior, x):
    alpha, counts = list(map(mp.mpf, prior[0])), np.bincount(x, minlength=3).tolist()
    parts = (
        mp.loggamma(a + k) - mp.loggamma(a) - mp.loggamma(k + 1)
        for a, k in zip(alpha, counts, strict=True)
    )
    return mp.fsum(parts) + mp.log(len(x)) + log_beta(mp.fsum(alpha), mp.mpf(len(x)))


def gamma_waits(prior, x):
    constant = 1.5 * mp.fsum(map(mp.log, x.tolist())) - len(x) * mp.loggamma(2.5)
    return constant + gamma_evidence(*prior, 2.5 * len(x), total(x))


def normal_mean(prior, x):
    return mp.log(
        mp.npdf(total(x) / len(x), prior[0], mp.sqrt(mp.mpf(prior[1]) ** 2 + mp.mpf(4) / len(x)))
    )


def normal_precision(prior, x):
    squares = mp.fsum((mp.mpf(v) - 1) ** 2 for v in x.tolist())
    return gamma_evidence(*prior, len(x) / 2, squares / 2) - len(x) * mp.log(2 * mp.pi) / 2


def products(x):
    columns = [list(map(mp.mpf, column)) for column in x.T.tolist()]
    return mp.matrix([[mp.fdot(left, right) for right in columns] for left in columns])


def regression(prior, x, y):
    loc, strength = mp.matrix(list(prior[0])), mp.matrix(np.array(prior[1]).tolist())
    sums, p = products(np.column_stack([x, y])), x.shape[1]
    precision, pull = strength + sums[:p, :p], strength * loc + sums[:p, p]
    squares = sums[p, p] + (loc.T * strength * loc)[0] - (pull.T * precision**-1 * pull)[0]
    volume = mp.log(mp.det(strength) / mp.det(precision)) - len(y) * mp.log(2 * mp.pi)
    return gamma_evidence(*prior[2:], len(y) / 2, squares / 2) + volume / 2


def normal(prior, y):
    return regression(([prior[0]], [[prior[1]]], *prior[2:]), np.ones((len(y), 1)), y)


def multivariate_normal(prior, x):
    loc, scatter = mp.matrix(list(prior[0])), mp.matrix(np.array(prior[3]).tolist())
    (n, d), strength, df = x.shape, mp.mpf(prior[1]), mp.mpf(prior[2])
    pull = strength * loc + mp.matrix([total(column) for column in x.T])
    after = scatter + products(x) + strength * loc * loc.T - pull * pull.T / (strength + n)
    gammas = mp.fsum(mp.loggamma((df + n - j) / 2) - mp.loggamma((df - j) / 2) for j in range(d))
    volume = df * mp.log(mp.det(scatter)) - (df + n) * mp.log(mp.det(after))
    return gammas + (volume + d * mp.log(strength / (strength + n)) - n * d * mp.log(mp.pi)) / 2


def draw_regression(rng, n):
    x = np.column_stack([np.ones(n), rng.normal(3, 1, n)])
    return x, x @ [1, -0.5] + rng.normal(size=n)


def regression_outcomes():
    (y,), measure = reals()
    return (np.tile([1, 2.5], (len(y), 1)), y), measure


MATRIX = [[2, 0.5], [0.5, 1]]
RATES, POSITIVES, PAIRS = [0.0625, 0.375, 0.875], [0.25, 1.5, 6], [[0, 0.5], [1.5, 1], [-2, 3]]
NORMAL_GAMMA = (0.5, 2, 3.5, 2.5)

# fmt: off
CASES = {
    "binomial": Case(
        jc.Beta, (2.5, 0.75), jc.BinomialData, lambda rng, n: (rng.random(n) < 0.3,), RATES,
        binomial, lambda: ((np.arange(2),), 1), {"trials": 1},
    ),
    "negative binomial": Case(
        jc.Beta, (6.5, 1.5), jc.NegativeBinomialData, lambda rng, n: (rng.poisson(3, n),), RATES,
        negative_binomial, lambda: ((np.arange(400),), 1), {"successes": 2}, {"successes": 2},
    ),
    "poisson": Case(
        jc.Gamma, (2.5, 0.75), jc.PoissonData, lambda rng, n: (rng.poisson(3, n),), POSITIVES,
        poisson, lambda: ((np.arange(400),), 1), {"exposure": 1.5}, {"exposure": 1.5},
    ),
    "waiting time": Case(
        jc.Gamma, (2.5, 0.75), jc.WaitingTimeData, lambda rng, n: (rng.gamma(2.5, 1, n),),
        POSITIVES, gamma_waits, half_line, {"shape": 2.5}, {"shape": 2.5},
    ),
    "multinomial": Case(
        jc.Dirichlet, ([2.5, 0.75, 4],), jc.MultinomialData, lambda rng, n: (rng.choice(3, n),),
        [[0.25, 0.25, 0.5], [0.125, 0.5, 0.375]], multinomial, lambda: ((np.arange(3),), 1),
        {"trials": 1}, {"num_categories": 3},
    ),
    "normal mean": Case(
        jc.Normal, (0.5, 1.5), jc.NormalMeanData, lambda rng, n: (rng.normal(1, 2, n),),
        [-1, 0.25, 3], normal_mean, reals, {"se": 2}, {"sd": 2},
    ),
    "normal precision": Case(
        jc.Gamma, (2.5, 0.75), jc.NormalPrecisionData, lambda rng, n: (rng.normal(1, 2, n),),
        POSITIVES, normal_precision, reals, {"mean": 1}, {"mean": 1},
    ),
    "normal": Case(
        jc.NormalGamma, NORMAL_GAMMA, jc.NormalData, lambda rng, n: (rng.normal(1, 2, n),), PAIRS,
        normal, reals, {},
    ),
    "log-normal": Case(
        jc.NormalGamma, (0.5, 2, 30, 25), jc.LogNormalData,
        lambda rng, n: (rng.lognormal(1, 2, n),), PAIRS,
        lambda prior, x: normal(prior, np.log(x)) - total(np.log(x)), half_line, {},
    ),
    "regression": Case(
        jc.MultivariateNormalGamma, ([0.5, -1], MATRIX, 3.5, 2.5), jc.RegressionData,
        draw_regression, [[0, 0, 0.5], [1, -0.5, 2]], regression, regression_outcomes,
        {"covariates": [1, 2.5]},
    ),
    "multivariate normal": Case(
        jc.NormalInverseWishart, ([0.5, -1], 2, 6.5, MATRIX), jc.MultivariateNormalData,
        lambda rng, n: (stats.multivariate_normal([1, 2], MATRIX).rvs(n, rng).reshape(n, 2),),
        [[[0, 0], [1, 0], [0, 1]], [[1, 2], *MATRIX]], multivariate_normal, plane, {},
    ),
}
# fmt: on
