"""What a likelihood adds so that its prior can be learnt."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.devices import device_axes
from jaxconj.batch.record import namespace
from jaxconj.distributions.base import Distribution, ScalarDistribution
from jaxconj.likelihoods.base import Data
from jaxconj.special.median import bisected_median

# Keeps a location finite when nothing was counted, at this cost in log marginal.
TRACE_COUNT = 1e-9


class FittableData(Data):
    """Data whose prior can be learnt, as unbounded locations and then concentrations.

    The first location is the prior's mean on a link scale, and the last concentration says how
    closely the groups keep to it. Methods that see the whole batch work in NumPy too.
    """

    _concentrations: ClassVar[int] = 1
    _is_linear: ClassVar[bool] = False  # Whether the link is the identity.

    _prior_at: ClassVar[Callable[..., Distribution]]  # A static method, of the hyperparameters.

    @staticmethod
    @abstractmethod
    def _hyperparameters(prior: Any) -> Sequence[Array]:
        """The inverse of `_prior_at`."""

    @abstractmethod
    def _scores(self, prior: Any) -> Sequence[Array]:
        """The slopes of the log marginal in the locations and in the log concentrations."""

    @abstractmethod
    def _guess(self, weights: Array | float, concentration: Array) -> Sequence[Array]:
        """Good hyperparameters for the whole batch: the best at either limit of concentration."""

    @property
    def _strength(self) -> Array:
        """The concentration at which the prior weighs about as much as each group's data."""
        return self._size

    def _scales(self) -> tuple[Any, Any, Any]:
        """An origin and a unit for the first location, and the concentration of a vague prior."""
        return 0, 1, 1

    def _is_extreme(self) -> Array:
        """Whether every group is likeliest at an end of the parameter's range."""
        return namespace(self._size).zeros((), bool)

    def _check_learnable(self) -> None:
        """Refuse host data that cannot identify a prior."""

    def _admits_mixtures(self) -> Array:
        """Whether no component can make the likelihood infinite by shrinking onto some groups."""
        return namespace(self._size).ones((), bool)

    def _is_unpooled(self) -> Array:
        """Whether the whole batch is likeliest as the concentration goes to 0."""
        return namespace(self._size).zeros((), bool)


class MeanData(FittableData):
    """Data about one mean a group, which covariates and strata explain and a screen tests."""

    _size_name: ClassVar[str]

    @abstractmethod
    def _quasi_score(self, prior: Any) -> tuple[Array, Array]:
        """A cheap stand-in for the slope in the first location, and its expected steepness."""

    @abstractmethod
    def _averaged_posterior(self, weights: Array, priors: Any, variances: Array) -> Distribution:
        """The conjugate posterior with the moments of the average over priors, on the first axis.

        Each prior's first location is in doubt by that variance.
        """

    @staticmethod
    def _link(mean: Array) -> Array:
        return mean

    @staticmethod
    def _concentration_at(deviation: Array, *others: Array) -> Array:
        """The last hyperparameter, from the others and the prior's deviation on the link scale."""
        return deviation**-2

    @staticmethod
    def _log_location_prior(location: Array) -> Array:
        """A vague log density, measured from the origin in units."""
        return 0 * location

    @staticmethod
    def _log_vague(location: Array) -> Array:
        """The log factor on a vague prior's concentration at a location, measured likewise."""
        return 0 * location

    def _cautious(self, weights: Array, *hyperparameters: Array) -> Sequence[Array]:
        """Fitted hyperparameters, allowing for doubt about those between the first and last."""
        return hyperparameters

    @staticmethod
    def _mean_of(distribution: Any) -> ScalarDistribution:
        """The distribution of the group's mean, given that of all its parameters."""
        return distribution

    @property
    @abstractmethod
    def _estimate(self) -> Array:
        """Each group's own estimate of its mean."""

    def _halves(self, rng: np.random.Generator) -> tuple[Self, Self] | None:
        """Two independent halves of each group's data, if the statistics allow it."""
        return None


class CountData(MeanData):
    """Counts, whose zeros may never have been recorded."""

    @property
    @abstractmethod
    def _events(self) -> Array: ...

    @abstractmethod
    def _without_events(self) -> Self: ...

    @property
    def _estimate(self) -> Array:
        return self._events / self._size


def typical_scales(estimates: Array, errors: Array, known: Array) -> tuple[Array, Array]:
    """The median estimate, and a few times the median distance of a group's truth from it."""
    xp = namespace(estimates)

    def median(values: Array) -> Array:
        if xp is jnp and device_axes():
            return bisected_median(values, known)
        return xp.sort(xp.where(known, values, xp.inf))[xp.maximum(known.sum() - 1, 0) // 2]

    origin = median(estimates)
    unit = 3 * median(xp.hypot(estimates - origin, xp.where(known, errors, 1)))
    return xp.where(known.any(), origin, 0), xp.where((unit > 0) & (unit < xp.inf), unit, 1)
