"""What can be stored, under the names of the format.

These names are in users' files, so they never change. If a class does, its entry must translate.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import jaxconj as jc
from jaxconj.batch.supports import Support

# Wider than what constructors take, as an update may carry a number past their limits.
FINITE = Support("finite", np.isfinite)
POSITIVE = Support("positive and finite", lambda x: (x > 0) & (x < np.inf))
NON_NEGATIVE = Support("at least 0 and finite", lambda x: (x >= 0) & (x < np.inf))
DEGREES = Support("positive", lambda x: x > 0)
END = Support("a number", lambda x: x == x)
LOG_WEIGHT = Support("below infinity", lambda x: x < np.inf)
ROOT = FINITE.matrices  # Every stored matrix is an upper triangular factor.


class Family(NamedTuple):
    """A record of arrays. Each axis of a vector or matrix has the structure's `dimension`."""

    record: Any
    parameters: dict[str, Support]

    def build(self, arrays: dict[str, Any]) -> Any:
        return self.record._unchecked(*(arrays[name] for name in self.record._names))

    @property
    def has_dimension(self) -> bool:
        return any(support.rank for support in self.parameters.values())


def _family(record: Callable[..., Any], **parameters: Support) -> Family:
    return Family(record, parameters)


SCALAR = {
    "Beta": _family(jc.Beta, alpha=POSITIVE, beta=POSITIVE),
    "BetaPrime": _family(jc.BetaPrime, alpha=POSITIVE, beta=POSITIVE, scale=POSITIVE),
    "Gamma": _family(jc.Gamma, shape=POSITIVE, rate=POSITIVE),
    "InverseGamma": _family(jc.InverseGamma, shape=POSITIVE, scale=POSITIVE),
    "Normal": _family(jc.Normal, loc=FINITE, scale=POSITIVE),
    "StudentT": _family(jc.StudentT, df=DEGREES, loc=FINITE, scale=POSITIVE),
}
JOINT = {
    "Dirichlet": _family(jc.Dirichlet, alpha=POSITIVE.vectors),
    "NormalGamma": _family(
        jc.NormalGamma, loc=FINITE, strength=POSITIVE, shape=POSITIVE, rate=POSITIVE
    ),
    "MultivariateNormalGamma": _family(
        jc.MultivariateNormalGamma,
        loc=FINITE.vectors,
        strength_root=ROOT,
        shape=POSITIVE,
        rate=POSITIVE,
    ),
    "NormalInverseWishart": _family(
        jc.NormalInverseWishart,
        loc=FINITE.vectors,
        strength=POSITIVE,
        df=POSITIVE,
        scatter_root=ROOT,
    ),
}
REFERENCES = {"Flat": _family(jc.Flat), "Jeffreys": _family(jc.Jeffreys)}
DATA = {  # What a NumericalPosterior may hold.
    "BinomialData": _family(jc.BinomialData, successes=NON_NEGATIVE, failures=NON_NEGATIVE),
    "NegativeBinomialData": _family(
        jc.NegativeBinomialData, failures=NON_NEGATIVE, successes=NON_NEGATIVE
    ),
    "NormalMeanData": _family(jc.NormalMeanData, estimate=FINITE, inverse_se=NON_NEGATIVE),
    "NormalPrecisionData": _family(
        jc.NormalPrecisionData, count=NON_NEGATIVE, sum_sq_dev=NON_NEGATIVE
    ),
    "PoissonData": _family(jc.PoissonData, count=NON_NEGATIVE, exposure=NON_NEGATIVE),
    "WaitingTimeData": _family(
        jc.WaitingTimeData, total_shape=NON_NEGATIVE, total_time=NON_NEGATIVE, log_constant=FINITE
    ),
}
PLAIN = SCALAR | JOINT | REFERENCES | DATA

SCALES = {"LogScale": jc.LogScale, "LogitScale": jc.LogitScale}
RECORDS = {name: family.record for name, family in PLAIN.items()} | {
    **SCALES,
    "Point": jc.Point,
    "Truncated": jc.Truncated,
    "NumericalPosterior": jc.NumericalPosterior,
    "Mixture": jc.Mixture,
}
NAMES = {record: name for name, record in RECORDS.items()}

# What may stand in each place of a structure.
CONTINUOUS = (*SCALAR, *SCALES, "NumericalPosterior")
COMPONENTS = (*CONTINUOUS, *JOINT, "Truncated", "Point", "Mixture")
EVERYTHING = (*COMPONENTS, *REFERENCES)

# The likelihoods of covariate models.
LIKELIHOODS: dict[str, Any] = {
    "BinomialData": jc.BinomialData,
    "PoissonData": jc.PoissonData,
    "NormalMeanData": jc.NormalMeanData,
    "NormalData": jc.NormalData,
    "LogNormalData": jc.LogNormalData,
}
