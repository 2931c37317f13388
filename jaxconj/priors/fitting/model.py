"""What is to be fitted, from the options of `fit` and `screen`."""

from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, require
from jaxconj.distributions.base import Distribution
from jaxconj.distributions.combined.mixture import Mixture
from jaxconj.distributions.point import Point
from jaxconj.likelihoods.base import Data
from jaxconj.likelihoods.fittable import CountData, MeanData
from jaxconj.likelihoods.pairing import paired
from jaxconj.priors.fitting.frame import Shared
from jaxconj.priors.fitting.objective import TRUNCATIONS, Form
from jaxconj.priors.fitting.observations import Observations

MOST_CHOSEN, MOST_COMPONENTS, MOST_GRID = 5, 20, 500


class Model(Shared):
    """A prior of `slots` components beside the form's spikes, and how they are to be found."""

    form: Form
    start: Distribution | None  # A stack of components, as in a mixture.
    start_log_weights: Array | None  # The spikes' come first.
    slots: int
    method: str  # "grow", "choose" (at most `slots`), "start", "grid", "spikes" or "strata".

    _static = ("slots", "method")


def _whole(field: str, value: Any, least: int, most: int) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (whole and least <= value <= most):
        raise InputError(f"is {value!r}, but must be a whole number from {least} to {most}", field)
    return int(value)


def _stack(parts: list[Any], dtype: Any) -> Any:
    return Mixture(parts).stacks[0]._astype(dtype) if parts else None


def check_family(family: Any, data: Data) -> None:
    if family is not data._families[0]:
        wanted = data._families[0].__name__
        raise TypeError(f"the family for {type(data).__name__} is {wanted}, not {family!r}")


def _check_truncation(data: Any, truncation: str) -> None:
    if truncation not in TRUNCATIONS:
        raise InputError(f"is {truncation!r}, but must be 'component' or 'mixture'", "truncation")
    if not isinstance(data, CountData):
        raise TypeError(f"{type(data).__name__} has no zeros to truncate")
    seen = ~(data._size > 0) | (data._events > 0)
    require(data._names[0], data._events, seen, "at least 1, as zeros are truncated")


def _refuse_together(**given: bool) -> None:
    first, *others = given
    for other in others:
        if given[first] and given[other]:
            raise InputError(f"cannot be combined with {other}", first)


def started(rows: Observations, start: Distribution, truncation: str | None) -> Model:
    """Points stay where they are; the other components and all the weights are learnt."""
    data = rows.data
    family, dtype = data._families[0], jax.tree.leaves(data)[0].dtype
    if start.batch_shape:
        raise InputError(f"has shape {start.batch_shape}, but must be one distribution", "start")
    start = paired(start, data)[0]  # type: ignore[assignment]
    mixture = start if isinstance(start, Mixture) else Mixture([start])
    is_point = np.array([isinstance(part, Point) for part in mixture.components])
    free = [part for part in mixture.components if not isinstance(part, Point)]
    if wrong := [type(part).__name__ for part in free if type(part) is not family]:
        raise TypeError(f"a start is made of {family.__name__} and Point, not {wrong[0]}")
    _whole("the number of components", len(is_point), 1, MOST_COMPONENTS if free else MOST_GRID)
    _refuse_together(strata=rows.strata is not None, **{"a start": True})
    _refuse_together(
        **{"points alone": not free}, covariates=bool(rows.covariates), truncation=bool(truncation)
    )
    if truncation is not None:
        _check_truncation(data, truncation)
    spikes = _stack([part for part in mixture.components if isinstance(part, Point)], dtype)
    log_weights = mixture.log_weights[np.argsort(~is_point, kind="stable")].astype(dtype)
    form, method = Form(spikes, 0, truncation), "start" if free else "spikes"
    return Model(form, _stack(free, dtype), log_weights, len(free), method)


def specified(
    rows: Observations,
    components: int | None,
    grid: int | None,
    truncation: str | None,
    null: Point | None = None,
) -> Model:
    """Without `components` the data choose. A `null` is a spike that ten imagined groups favour."""
    data, has_strata = rows.data, rows.strata is not None
    slots = (
        MOST_CHOSEN if components is None else _whole("components", components, 1, MOST_COMPONENTS)
    )
    if truncation is not None:
        _check_truncation(data, truncation)
    others = {"truncation": bool(truncation), "a point null": null is not None}
    several = components is not None and slots > 1
    _refuse_together(strata=has_strata, components=several, grid=grid is not None, **others)
    _refuse_together(
        grid=grid is not None, components=several, covariates=bool(rows.covariates), **others
    )
    spikes = _stack([] if null is None else [null], jax.tree.leaves(data)[0].dtype)
    form = Form(spikes, 0 if null is None else 10, truncation)
    if grid is not None:
        if not isinstance(data, MeanData):
            raise TypeError(f"{type(data).__name__} has no single mean to put on a grid")
        return Model(form, None, None, _whole("grid", grid, 2, MOST_GRID), "grid")
    if has_strata:
        return Model(form, None, None, 1, "strata")
    return Model(form, None, None, slots, "choose" if components is None else "grow")
