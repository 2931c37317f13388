"""Conjugate Bayesian inference on millions of independent groups at once."""

from jaxconj.batch.checks import InputError
from jaxconj.decisions.screen import Screening, screen
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.beta import Beta
from jaxconj.distributions.mixture import Mixture
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import log_bayes_factor, log_marginal, update
from jaxconj.likelihoods.binomial import BinomialData
from jaxconj.priors.fit import Fit, FitStatus, fit

__all__ = [
    "Beta",
    "BinomialData",
    "Data",
    "Distribution",
    "Fit",
    "FitStatus",
    "InputError",
    "Mixture",
    "Point",
    "Screening",
    "fit",
    "log_bayes_factor",
    "log_marginal",
    "screen",
    "update",
]
