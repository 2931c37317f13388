"""How covariates were standardised for a search."""

from typing import Any

import jax
from jax import Array

from jaxconj.batch.record import Record, namespace


def in_two_parts(values: Any, dtype: Any) -> tuple[Any, Any]:
    """The rounded values and what rounding took, which matters for covariates far from zero."""
    rounded = values.astype(dtype)
    return rounded, (values - rounded.astype(values.dtype)).astype(dtype)


class Scaling(Record):
    """`unscaling` takes the coefficients of the standardised columns to those of the given ones."""

    unscaling: Array
    centre: Array
    centre_remainder: Array
    names: tuple[str, ...] | None

    _static = ("names",)

    @classmethod
    def of(cls, centre: Any, scales: Any, dtype: Any, names: tuple[str, ...] | None) -> "Scaling":
        xp = namespace(centre, scales)
        slopes = xp.eye(len(scales), len(scales) + 1) / scales[:, None]
        intercept = xp.append(-centre / scales, 1)[None]
        parts = in_two_parts(centre, jax.dtypes.canonicalize_dtype(float))
        return cls(xp.concatenate([intercept, slopes]).astype(dtype), *parts, names)
