"""A row for every public name: a call of it on floats x, near 1, and counts k, one of each a group.

Every continuous argument depends on x in its own way, so one derivative checks them all.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

import jaxconj as jc
from jaxconj.batch.record import namespace


class Row(NamedTuple):
    call: Callable  # (x, k) -> results
    gives: type | None = None  # A public type that this row stands for too.
    refuses: str = ""  # "grad" or "jit", which the docstring must say.
    tolerance: float = 1e-6  # Looser where a search stops near its end.


def vectors(*parts):
    return namespace(*parts).stack(parts, -1)


def matrices(x):
    return namespace(x).stack([vectors(2 * x, x / 2), vectors(x / 2, x**2)], -1)


def beta(x):
    return jc.Beta(3 * x, 5 / x)


def normal(x):
    return jc.Normal(x / 3, x**2)


def normals(x):
    return jc.Mixture([normal(x), jc.Normal(x, 1 / x)], vectors(x, 2 / x))


def binomial(k):
    return jc.BinomialData(k, 40)


def estimates(x, k):
    return jc.NormalMeanData(k.astype(x.dtype) * x, x**2)


def tests(k):
    return k.astype(int) // 10


def arms(x):
    return jc.Normal(vectors(x, 1 / x), vectors(x**2, x))


DISTRIBUTIONS = {
    jc.Beta: lambda x, k: beta(x),
    jc.BetaPrime: lambda x, k: jc.BetaPrime(3 * x, 5 / x, x**2),
    jc.Gamma: lambda x, k: jc.Gamma(3 * x, 5 / x),
    jc.InverseGamma: lambda x, k: jc.InverseGamma(4 * x, 2 / x),
    jc.Normal: lambda x, k: normal(x),
    jc.StudentT: lambda x, k: jc.StudentT(5 / x, x / 3, x**2),
    jc.Point: lambda x, k: jc.Point(x),
    jc.LogScale: lambda x, k: jc.LogScale(normal(x)),
    jc.LogitScale: lambda x, k: jc.LogitScale(normal(x)),
    jc.Truncated: lambda x, k: jc.Truncated(normal(x), -x, 2 / x),
    jc.Mixture: lambda x, k: normals(x),
    jc.NumericalPosterior: lambda x, k: jc.update(jc.LogScale(normal(x)), jc.NormalMeanData(x, 1)),
    jc.Binomial: lambda x, k: jc.Binomial(k + 3, x / 3),
    jc.Poisson: lambda x, k: jc.Poisson(3 * x),
    jc.NegativeBinomial: lambda x, k: jc.NegativeBinomial(3 * x, 2 / x),
    jc.BetaBinomial: lambda x, k: jc.BetaBinomial(k + 3, 3 * x, 5 / x),
    jc.BetaNegativeBinomial: lambda x, k: jc.BetaNegativeBinomial(k + 1, 4 * x, 5 / x),
    jc.Dirichlet: lambda x, k: jc.Dirichlet(vectors(3 * x, 5 / x)),
    jc.Multinomial: lambda x, k: jc.Multinomial(3, vectors(x / 3, 1 - x / 3)),
    jc.DirichletMultinomial: lambda x, k: jc.DirichletMultinomial(3, vectors(3 * x, 5 / x)),
    jc.NormalGamma: lambda x, k: jc.NormalGamma(x / 3, x**2, 3 * x, 5 / x),
    jc.MultivariateStudentT: lambda x, k: jc.MultivariateStudentT(
        5 / x, vectors(x, -x), matrices(x)
    ),
    jc.MultivariateNormalGamma: lambda x, k: jc.MultivariateNormalGamma(
        vectors(x, -x), matrices(x), 3 * x, 5 / x
    ),
    jc.NormalInverseWishart: lambda x, k: jc.NormalInverseWishart(
        vectors(x, -x), x**2, 8 / x, matrices(x)
    ),
}


def value_of(distribution, x):
    """A value with some probability."""
    if isinstance(distribution, jc.Multinomial | jc.DirichletMultinomial):
        return [1, 2]
    if distribution.event_shape:
        return distribution.mean
    return 2 if distribution._is_discrete else x / 3


def uses(thing, x):
    """The result of each public method and property. A new method fails until it is listed."""
    at = lambda: (value_of(thing, x),)  # noqa: E731
    arguments = dict.fromkeys(["log_prob", "cdf", "sf", "log_cdf", "log_sf"], at) | {
        "quantile": lambda: (x / 3,),
        "interval": lambda: (x / 2,),
        "sample": lambda: (jax.random.key(0),),
    }
    found = {}
    for name in dir(type(thing)):
        if not name.startswith("_") and name not in ("batch_shape", "event_shape", "from_rows"):
            member = getattr(thing, name)
            found[name] = member(*arguments[name]()) if callable(member) else member
    return found


def of_distribution(make):
    return Row(lambda x, k: uses(make(x, k), x))


@jax.jit
@jax.grad
def slopes(prior, data):
    return jc.log_marginal(prior, data).sum()


def of_pair(kind, family, statistics, columns, design, **options):
    """A type of data: both ways to build it, pooling, and the verbs with its conjugate prior."""

    def call(x, k):
        prior, data = DISTRIBUTIONS[family](x, k), kind(*statistics(x, k))
        groups = namespace(x).arange(x.size) // 2
        data += kind.from_rows(*columns(x, k), groups, num_groups=x.size, **options)
        return {
            "data": (data, uses(data, x)),
            "update": jc.update(prior, data),
            "log_marginal": jc.log_marginal(prior, data),
            "slopes": slopes(prior, data),  # Whose own are the second derivatives.
            "predictive": jc.predictive(prior, kind, **design),
        }

    return Row(call)


# fmt: off
PAIRS = [
    (jc.BinomialData, jc.Beta, lambda x, k: (k, 40), lambda x, k: (k % 2,), {"trials": 3}, {}),
    (jc.NegativeBinomialData, jc.Beta, lambda x, k: (k, 3), lambda x, k: (k,), {}, {}),
    (jc.PoissonData, jc.Gamma, lambda x, k: (k, x), lambda x, k: (k,), {}, {}),
    (jc.WaitingTimeData, jc.Gamma, lambda x, k: (k, x), lambda x, k: (x,), {}, {}),
    (jc.MultinomialData, jc.Dirichlet, lambda x, k: (vectors(k, 40 - k),), lambda x, k: (k % 2,),
     {"trials": 3}, {"num_categories": 2}),
    (jc.NormalMeanData, jc.Normal, lambda x, k: (x, 1 / x), lambda x, k: (x,), {"se": 2},
     {"sd": 2}),
    (jc.NormalPrecisionData, jc.Gamma, lambda x, k: (k + 1, x), lambda x, k: (x,), {}, {"mean": 0}),
    (jc.NormalData, jc.NormalGamma, lambda x, k: (k + 2, x, 1 / x), lambda x, k: (x,), {}, {}),
    (jc.LogNormalData, jc.NormalGamma, lambda x, k: (k + 2, x, 1 / x), lambda x, k: (x,), {}, {}),
    (jc.RegressionData, jc.MultivariateNormalGamma, lambda x, k: (matrices(x), vectors(x, 1 / x)),
     lambda x, k: (vectors(x, x**2), 1 / x), {"covariates": [1, 2]}, {}),
    (jc.MultivariateNormalData, jc.NormalInverseWishart,
     lambda x, k: (k + 3, vectors(x, 1 / x), matrices(x)),
     lambda x, k: (vectors(x, x**2),), {}, {}),
]
# fmt: on


def with_covariates(x, k):
    found = jc.fit(jc.Normal, estimates(x, k), covariates=x**3)
    return found.model.slopes, found.prior, found.estimates, found.model.priors(1 / x)


def hyperposterior(x, k):
    found = jc.hyperposterior(jc.Normal, estimates(x, k), weights=1 / x)
    return found.weights @ found.priors.loc, found.posterior.mean, found.new_group.mean


ROWS = {kind.__name__: of_distribution(make) for kind, make in DISTRIBUTIONS.items()}
ROWS |= {pair[0].__name__: of_pair(*pair[:-1], **pair[-1]) for pair in PAIRS}
ROWS |= {
    "update": Row(lambda x, k: jc.update(normals(x), estimates(x, k))),
    "log_marginal": Row(lambda x, k: jc.log_marginal(normals(x), estimates(x, k))),
    "log_bayes_factor": Row(
        lambda x, k: jc.log_bayes_factor(normal(x), jc.Point(x), estimates(x, k))
    ),
    "predictive": Row(lambda x, k: jc.predictive(normals(x), jc.NormalMeanData, se=x)),
    "Flat": Row(lambda x, k: jc.update(jc.Flat(), estimates(x, k))),
    "Jeffreys": Row(lambda x, k: jc.update(jc.Jeffreys(), jc.PoissonData(k, x))),
    "elicit": Row(
        lambda x, k: jc.elicit(jc.Beta, probs=vectors(x / 4, x / 2), values=vectors(x / 5, x / 3))
    ),
    "elicit in closed form": Row(
        lambda x, k: (
            jc.elicit(jc.Normal, probs=vectors(x / 4, x / 2), values=vectors(x, 2 * x)),
            jc.elicit(jc.Gamma, mean=x, sd=1 / x),
        )
    ),
    "robustify": Row(lambda x, k: jc.robustify(normals(x), x / 5, observation_sd=3 * x)),
    "effective_sample_size": Row(
        lambda x, k: jc.effective_sample_size(normals(x), observation_sd=x)
    ),
    "conflict_prob": Row(lambda x, k: jc.conflict_prob(normal(x), estimates(x, k))),
    "choose_model": Row(
        lambda x, k: jc.choose_model([normal(x), jc.Point(x)], estimates(x, k), vectors(x, 1 / x)),
        jc.ModelChoice,
    ),
    "sensitivity": Row(
        lambda x, k: jc.sensitivity([normal(x), normal(2 * x)], estimates(x, k), threshold=x),
        jc.Sensitivity,
    ),
    "fit": Row(lambda x, k: jc.fit(jc.Beta, binomial(k), weights=x), jc.Fit, tolerance=2e-3),
    "fit of a mixture": Row(
        lambda x, k: jc.fit(jc.Normal, estimates(x, k), components=2), tolerance=2e-3
    ),
    "fit with covariates": Row(with_covariates, jc.CovariateModel, tolerance=2e-3),
    "fit with strata": Row(
        lambda x, k: jc.fit(jc.Normal, estimates(x, k), strata=tests(k)), refuses="grad"
    ),
    "fit on a grid": Row(lambda x, k: jc.fit(jc.Normal, estimates(x, k), grid=4), refuses="grad"),
    "hyperposterior": Row(hyperposterior, jc.Hyperposterior, tolerance=1e-4),
    "screen": Row(
        lambda x, k: jc.screen(estimates(x, k // 9), above=x, prior=normal(x)), jc.Screening
    ),
    "screen with a learnt prior": Row(
        lambda x, k: jc.screen(estimates(x, k), above=9).q_value, refuses="grad"
    ),
    "diagnose": Row(lambda x, k: jc.diagnose(estimates(x, k), above=9), jc.Diagnosis, "jit"),
    "columns": Row(lambda x, k: jc.columns(normal(x)), refuses="jit"),
    "shard": Row(lambda x, k: jc.shard(normal(x)), refuses="jit"),
    "unshard": Row(lambda x, k: jc.unshard(x, 3), refuses="jit"),
    "compare": Row(lambda x, k: jc.compare(arms(x)), jc.Comparison),
    "compare by tails": Row(lambda x, k: jc.compare(normals(x), tests(k))),
    "compare_experiments": Row(
        lambda x, k: jc.compare_experiments(estimates(x, k), tests(k)), jc.Experiments, "grad"
    ),
    "prob_greater": Row(lambda x, k: jc.prob_greater(normal(x), jc.LogScale(normal(x)), -x)),
    "difference_interval": Row(
        lambda x, k: jc.difference_interval(normal(x), normal(2 * x), x / 2)
    ),
    "ratio_interval": Row(lambda x, k: jc.ratio_interval(normal(x), jc.Normal(5 * x, 1), x / 2)),
}

# These take long to compile, so they are only traced unless COMPILE_EVERY_ROW is set.
SLOW = {kind.__name__ for kind in DISTRIBUTIONS} - {"Normal", "Point", "LogScale"}
SLOW |= {"elicit", "effective_sample_size", "fit of a mixture", "fit with covariates"}
SLOW |= {"fit with strata", "fit on a grid", "screen with a learnt prior", "compare by tails"}
SLOW |= {"compare_experiments", "prob_greater", "ratio_interval"}
SLOW |= {"RegressionData", "MultivariateNormalData"}

K = np.array([0, 3, 5, 2, 6, 4, 27, 33, 24, 38, 30, 21])
X = 1 + 0.2 * np.sin(np.arange(len(K)) + 1)
