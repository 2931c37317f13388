"""Results as named columns, which any data frame takes."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import Record, Shape
from jaxconj.decisions.comparing.compare import Comparison
from jaxconj.decisions.comparing.experiments import Experiments
from jaxconj.decisions.diagnose import Diagnosis
from jaxconj.decisions.model_choice import ModelChoice
from jaxconj.decisions.screen import Screening
from jaxconj.decisions.sensitivity import Sensitivity
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.likelihoods.base import Data
from jaxconj.priors.fitting.fit import Fit
from jaxconj.priors.hyperposterior import Hyperposterior

Columns = dict[str, NDArray[Any]]
Result = Screening | Diagnosis | Comparison | Experiments | ModelChoice | Sensitivity

PER_GROUP = {
    Screening: ("mean", "lower", "upper", "error_prob", "q_value", "selected", "log_bayes_factor"),
    Comparison: ("prob_best", "expected_loss"),
    Experiments: ("mean", "prob_best", "expected_loss"),
    ModelChoice: ("prob", "log_odds", "log_marginal"),
    Sensitivity: ("low", "high", "flips"),
}


def _elements(name: str, values: Any, rank: int) -> Iterator[tuple[str, Any]]:
    """Each number after the first `rank` axes, under a name such as alpha_2."""
    values = np.asarray(values)
    for index in np.ndindex(values.shape[rank:]):
        yield "_".join([name, *map(str, index)]), values[..., *index]


def _table(named: dict[str, Any], shape: Shape) -> Columns:
    table: Columns = {}
    if len(shape) > 1:
        table = {f"axis_{axis}": x.ravel() for axis, x in enumerate(np.indices(shape))}
    for name, values in named.items():
        table |= {
            key: x.reshape(math.prod(shape)) for key, x in _elements(name, values, len(shape))
        }
    return table


def _parameters(value: Any, name: str = "") -> dict[str, Any]:
    if isinstance(value, Complemented):
        value = value.value
    if not isinstance(value, Record):
        return {name: value}
    prefix, found = f"{name}_" * bool(name), {}
    if isinstance(value, Mixture):
        for index, part in enumerate(value.components):
            found[f"{prefix}component_{index}_weight"] = np.exp(value.log_weights[..., index])
            found |= _parameters(part, f"{prefix}component_{index}")
        return found
    for field in value._names:
        if field not in (*value._static, "complement"):
            found |= _parameters(getattr(value, field), prefix + field)
    return found


def _estimates(fit: Fit) -> Columns:
    values, errors = (
        dict(pair for name, x in table.items() for pair in _elements(name, x, 0))
        for table in (fit.estimates, fit.standard_errors)
    )
    return {
        "parameter": np.array(list(values)),
        "estimate": np.array(list(values.values())),
        "standard_error": np.array([errors.get(name, x * np.nan) for name, x in values.items()]),
    }


def columns(result: Result | Fit | Hyperposterior | Distribution | Data) -> Columns:
    """NumPy columns by name, for `pandas.DataFrame` or `polars.DataFrame`. It cannot be traced.

    There is a row for each group, but for each estimate of a Fit and each node of a Hyperposterior.
    Groups on several axes are flattened, with their places in `axis_0`, `axis_1` and so on. A
    distribution gives its parameters, and data their statistics.
    """
    if isinstance(result, Fit):
        return _estimates(result)
    if isinstance(result, Hyperposterior):
        return columns(result.priors) | {"weight": np.asarray(result.weights)}
    if isinstance(result, Diagnosis):
        return columns(result.screening) | {"robust": np.ravel(result.robust)}
    if isinstance(result, Distribution | Data):
        return _table(_parameters(jax.tree.map(np.asarray, result)), result.batch_shape)
    if type(result) not in PER_GROUP:
        raise TypeError(f"{type(result).__name__} has no columns")
    named = {
        name: x for name in PER_GROUP[type(result)] if (x := getattr(result, name)) is not None
    }
    shape = next(iter(named.values())).shape
    return _table(named, shape[:-1] if isinstance(result, ModelChoice) else shape)
