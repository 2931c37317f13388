"""What the files in stored/v1 hold. Users have such files, so those are never written again."""

import numpy as np

import jaxconj as jc

IDS = ["007", "7", "Zoë"]
MATRIX = [[4, 2], [2, 10]]  # R'R for R = [[2, 1], [0, 3]].


def posteriors():
    return jc.Beta([3, 4.5, 1e9], [17, 0.25, 6])


def shared_prior():
    return jc.Beta(2, 8)


def scalars():
    normal, numerical = jc.Normal(-1, 2), jc.NumericalPosterior
    parts = [
        jc.Point(1 - 2.0**-40),
        jc.Beta(1, 2),
        jc.Beta(3, 4),
        jc.Mixture([jc.Gamma(5, 6), jc.InverseGamma(7, 8)], [1, 0]),
        jc.Mixture([jc.Gamma(9, 10), jc.InverseGamma(11, 12)], [0, 1]),
        jc.BetaPrime(13, 14, 15),
        jc.Truncated(jc.StudentT(np.inf, 16, 17), lower=0.25),
        numerical(jc.LogitScale(normal), jc.BinomialData(3, 10)),
        numerical(jc.LogitScale(normal), jc.NegativeBinomialData(4, 5)),
        numerical(jc.LogScale(normal), jc.PoissonData(6, 2.5)),
        numerical(jc.LogScale(normal), jc.WaitingTimeData(7, 3.5)),
        numerical(jc.LogScale(normal), jc.NormalPrecisionData(8, 4.5)),
        numerical(jc.StudentT(3, 0, 1), jc.NormalMeanData(1.5, 4)),
    ]
    return jc.Mixture(parts, [0, 0, 1] + [0] * 10)


def vectors():
    parts = [
        jc.Dirichlet([[[1, 2], [3, 4], [5, 6]], [[7, 8], [9, 10], [11, 12]]]),
        jc.Point([0.25, 0.75]),
        jc.NormalGamma(-1, 2, 3, 4),
        jc.MultivariateNormalGamma([5], [[36]], 7, 8),
    ]
    return jc.Mixture(parts, [1, 0, 0, 0])


def matrices():
    return jc.NormalInverseWishart([1, -2], 3, 4, MATRIX)


CASES = {
    "scalars": scalars,
    "vectors": vectors,
    "matrices": matrices,
    "flat": jc.Flat,
    "jeffreys": jc.Jeffreys,
}
