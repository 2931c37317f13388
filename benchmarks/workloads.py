"""Simulated groups, and the data and prior that they make for each conjugate pair."""

from functools import cache, cached_property
from typing import NamedTuple

import formulas
import numpy as np

import jaxconj as jc

DISTINCT = 2**20  # Larger batches repeat these groups, as drawing them would outlast the timing.


class Population(NamedTuple):
    """Trials are log-uniform over a range, and so are the prior's shapes if they are ranges."""

    trials: tuple
    alpha: float | tuple
    beta: float | tuple


TUNING = Population((2, 1e7), 2.3, 30.7)
POPULATIONS = {
    "rare events": Population((1e2, 1e6), 0.4, 2e4),
    "tiny counts": Population((2, 9), 1.5, 2.5),
    "web-scale counts": Population((1e6, 1e11), 40.0, 900.0),
    "per-group priors": Population((10, 1e4), (0.5, 200), (5, 2000)),
}


@cache
def _drawn(population):
    rng = np.random.default_rng(0)

    def spread(ends):
        return np.exp(rng.uniform(*np.log(ends), DISTINCT)) if isinstance(ends, tuple) else ends

    trials, a, b = map(spread, population)
    n, rates = trials.round().astype(np.int64), rng.beta(a, b, DISTINCT).clip(1e-12)
    return {
        "a": a,
        "b": b,
        "n": n,
        "rates": rates,
        "k": rng.binomial(n, rates),
        "noise": rng.normal(size=DISTINCT),
        "p": rng.uniform(0.001, 0.999, DISTINCT),
        "squares": rng.chisquare(n - 1) * rates,
    }


class Workload:
    """k successes in n trials at `rates` from Beta(a, b), with `noise`, levels p and `squares`."""

    def __init__(self, population, groups, dtype):
        self.population, self.groups, self.dtype = population, groups, dtype

    def __getattr__(self, name):
        x = _drawn(self.population)[name]
        if np.ndim(x):
            x = np.resize(x[: self.groups], self.groups)
        vars(self)[name] = x = x if name in ("k", "n") else np.asarray(x, self.dtype)
        return x

    def floats(self, *values):
        return [np.asarray(x, self.dtype) for x in values]

    def normals(self, *shape):
        return np.random.default_rng(1).standard_normal((self.groups, *shape), self.dtype)

    @cached_property
    def shapes(self):
        """Of the posteriors."""
        return self.floats(self.a + self.k, self.b + (self.n - self.k))

    @cached_property
    def threshold(self):
        return float(np.quantile(self.rates[:10_000], 0.8))

    @cached_property
    def data(self):
        return jc.BinomialData(self.k, self.n)

    @cached_property
    def prior(self):
        return jc.Beta(self.a, self.b)


class Pair(NamedTuple):
    formula: object
    kind: type
    statistics: tuple
    family: type
    parameters: tuple

    def built(self):
        return self.family(*self.parameters), self.kind(*self.statistics)

    def peers(self, dtype):
        statistics = self.statistics
        if self.kind is jc.RegressionData:  # Peers get their sufficient statistics ready-made too.
            data = self.kind(*statistics)
            statistics = data.count, np.einsum("gij,gik->gjk", data.root, data.root)
        return formulas.marginal_peers(self.formula, (*statistics, *self.parameters), dtype)


LOC, MATRIX = np.array([0.7, 2.3, 8.1]), np.eye(3) + 0.2


def _multinomial(w):
    rest = w.n - w.k
    counts = np.stack([w.k, rest // 7, rest // 3, rest - rest // 7 - rest // 3], -1)
    alpha = np.stack([w.a, w.b / 7, w.b / 3, w.b / 2], -1)
    return Pair(formulas.multinomial, jc.MultinomialData, (counts,), jc.Dirichlet, (alpha,))


def _normal(formula, kind):
    return lambda w: Pair(
        formula, kind, (w.n, w.noise, w.squares), jc.NormalGamma, (0.1, 2.0, w.a, w.b)
    )


def _regression(w):
    x, prior = w.normals(8, 4), (LOC, MATRIX, w.a, w.b)
    rows = x[..., :3], x[..., 3]
    return Pair(formulas.regression, jc.RegressionData, rows, jc.MultivariateNormalGamma, prior)


def _multivariate_normal(w):
    x = w.normals(8, 3)
    return Pair(
        formulas.multivariate_normal,
        jc.MultivariateNormalData,
        (w.n, x[:, 0], np.einsum("gij,gik->gjk", x, x)),
        jc.NormalInverseWishart,
        (LOC, 2.0, 6.0, MATRIX),
    )


PAIRS = {
    "binomial": lambda w: Pair(formulas.binomial, jc.BinomialData, (w.k, w.n), jc.Beta, (w.a, w.b)),
    "Poisson": lambda w: Pair(formulas.poisson, jc.PoissonData, (w.k, w.n), jc.Gamma, (w.a, w.b)),
    "negative binomial": lambda w: Pair(
        formulas.negative_binomial,
        jc.NegativeBinomialData,
        (w.n - w.k, w.k + 1),
        jc.Beta,
        (w.a, w.b),
    ),
    "multinomial, 4 categories": _multinomial,
    "waiting time": lambda w: Pair(
        formulas.waiting_time, jc.WaitingTimeData, (w.k, w.n * (w.p + 0.5)), jc.Gamma, (w.a, w.b)
    ),
    "normal mean": lambda w: Pair(
        formulas.normal_mean, jc.NormalMeanData, (w.noise, w.n**-0.5), jc.Normal, (0.1, w.a)
    ),
    "normal precision": lambda w: Pair(
        formulas.normal_precision, jc.NormalPrecisionData, (w.n, w.squares), jc.Gamma, (w.a, w.b)
    ),
    "normal": _normal(formulas.normal, jc.NormalData),
    "log-normal": _normal(formulas.log_normal, jc.LogNormalData),
    "regression, 3 columns": _regression,
    "multivariate normal, 3 columns": _multivariate_normal,
}
