"""Conjugate Bayesian inference on millions of independent groups at once."""

from jaxconj.batch.checks import InputError
from jaxconj.decisions.columns import columns
from jaxconj.decisions.comparing.compare import Comparison, compare
from jaxconj.decisions.comparing.contrasts import difference_interval, prob_greater, ratio_interval
from jaxconj.decisions.comparing.experiments import Experiments, compare_experiments
from jaxconj.decisions.diagnose import Diagnosis, diagnose
from jaxconj.decisions.model_choice import ModelChoice, choose_model
from jaxconj.decisions.screen import Screening, screen
from jaxconj.decisions.sensitivity import Sensitivity, sensitivity
from jaxconj.distributions.base import Distribution, ScalarDistribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.combined.transformed import LogitScale, LogScale
from jaxconj.distributions.combined.truncated import Truncated
from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.beta_prime import BetaPrime
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.inverse_gamma import InverseGamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.continuous.student_t import StudentT
from jaxconj.distributions.discrete.beta_binomial import BetaBinomial
from jaxconj.distributions.discrete.beta_negative_binomial import BetaNegativeBinomial
from jaxconj.distributions.discrete.binomial import Binomial
from jaxconj.distributions.discrete.negative_binomial import NegativeBinomial
from jaxconj.distributions.discrete.poisson import Poisson
from jaxconj.distributions.joint.dirichlet import Dirichlet
from jaxconj.distributions.joint.multinomial import DirichletMultinomial, Multinomial
from jaxconj.distributions.joint.multivariate_normal_gamma import MultivariateNormalGamma
from jaxconj.distributions.joint.multivariate_student_t import MultivariateStudentT
from jaxconj.distributions.joint.normal_gamma import NormalGamma
from jaxconj.distributions.joint.normal_inverse_wishart import NormalInverseWishart
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.bayes import log_bayes_factor, log_marginal, update
from jaxconj.likelihoods.numerical import NumericalPosterior
from jaxconj.likelihoods.pairs.binomial import BinomialData
from jaxconj.likelihoods.pairs.multinomial import MultinomialData
from jaxconj.likelihoods.pairs.multivariate_normal import MultivariateNormalData
from jaxconj.likelihoods.pairs.negative_binomial import NegativeBinomialData
from jaxconj.likelihoods.pairs.normal import LogNormalData, NormalData
from jaxconj.likelihoods.pairs.normal_mean import NormalMeanData
from jaxconj.likelihoods.pairs.normal_precision import NormalPrecisionData
from jaxconj.likelihoods.pairs.poisson import PoissonData
from jaxconj.likelihoods.pairs.regression import RegressionData
from jaxconj.likelihoods.pairs.waiting_time import WaitingTimeData
from jaxconj.likelihoods.predictive import predictive
from jaxconj.likelihoods.reference import Flat, Jeffreys
from jaxconj.likelihoods.shard import shard, unshard
from jaxconj.priors.conflict import conflict_prob
from jaxconj.priors.elicit import elicit
from jaxconj.priors.fitting.covariate_model import CovariateModel
from jaxconj.priors.fitting.fit import Fit, fit
from jaxconj.priors.fitting.learn import FitStatus
from jaxconj.priors.hyperposterior import Hyperposterior, hyperposterior
from jaxconj.priors.robustify import robustify
from jaxconj.priors.sample_size import effective_sample_size

__all__ = [
    "Beta",
    "BetaBinomial",
    "BetaNegativeBinomial",
    "BetaPrime",
    "Binomial",
    "BinomialData",
    "Comparison",
    "CovariateModel",
    "Data",
    "Diagnosis",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "Experiments",
    "Fit",
    "FitStatus",
    "Flat",
    "Gamma",
    "Hyperposterior",
    "InputError",
    "InverseGamma",
    "Jeffreys",
    "LogNormalData",
    "LogScale",
    "LogitScale",
    "Mixture",
    "ModelChoice",
    "Multinomial",
    "MultinomialData",
    "MultivariateNormalData",
    "MultivariateNormalGamma",
    "MultivariateStudentT",
    "NegativeBinomial",
    "NegativeBinomialData",
    "Normal",
    "NormalData",
    "NormalGamma",
    "NormalInverseWishart",
    "NormalMeanData",
    "NormalPrecisionData",
    "NumericalPosterior",
    "Point",
    "Poisson",
    "PoissonData",
    "RegressionData",
    "ScalarDistribution",
    "Screening",
    "Sensitivity",
    "StudentT",
    "Truncated",
    "WaitingTimeData",
    "choose_model",
    "columns",
    "compare",
    "compare_experiments",
    "conflict_prob",
    "diagnose",
    "difference_interval",
    "effective_sample_size",
    "elicit",
    "fit",
    "hyperposterior",
    "log_bayes_factor",
    "log_marginal",
    "predictive",
    "prob_greater",
    "ratio_interval",
    "robustify",
    "screen",
    "sensitivity",
    "shard",
    "unshard",
    "update",
]
