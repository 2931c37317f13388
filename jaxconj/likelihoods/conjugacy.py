"""What tells a type checker that an update keeps a conjugate prior's family."""

from typing import Protocol, TypeVar

from jaxconj.distributions.continuous.beta import Beta
from jaxconj.distributions.continuous.gamma import Gamma
from jaxconj.distributions.continuous.normal import Normal
from jaxconj.distributions.joint.dirichlet import Dirichlet
from jaxconj.distributions.joint.multivariate_normal_gamma import MultivariateNormalGamma
from jaxconj.distributions.joint.normal_gamma import NormalGamma
from jaxconj.distributions.joint.normal_inverse_wishart import NormalInverseWishart

Family = TypeVar(
    "Family",
    Beta,
    Gamma,
    Normal,
    Dirichlet,
    NormalGamma,
    MultivariateNormalGamma,
    NormalInverseWishart,
)


class Conjugate(Protocol[Family]):
    def _update(self, prior: Family) -> Family: ...
