"""The JSON that says what a file holds."""

import json
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

import jaxconj as jc
from jaxconj.batch.checks import InputError, require
from jaxconj.priors.fitting.covariate_model import CovariateModel
from jaxconj.priors.fitting.scaling import in_two_parts
from jaxconj.storage.families import FINITE, LIKELIHOODS
from jaxconj.storage.layout import Layout
from jaxconj.storage.structure import entry, structure_of

FORMAT, VERSION = "jaxconj", 1
KEY, CHECKSUM_KEY = b"jaxconj", b"jaxconj_crc32"
PRECISIONS = ("float32", "float64")
MAX_BYTES = 2**24

Json = dict[str, Any]


def encoded(content: Json) -> dict[bytes, bytes]:
    text = json.dumps({"format": FORMAT, "version": VERSION, **content}, allow_nan=False).encode()
    return {KEY: text, CHECKSUM_KEY: str(zlib.crc32(text)).encode()}


def decoded(metadata: Mapping[bytes, bytes]) -> Json:
    if KEY not in metadata:
        raise InputError("it is a Parquet file, but holds no saved prior or posterior")
    text = metadata[KEY]
    checksum = str(zlib.crc32(text)).encode()
    if metadata.get(CHECKSUM_KEY, checksum) != checksum:
        raise InputError("its description does not match its checksum")
    if len(text) > MAX_BYTES:
        raise InputError(f"its description is longer than {MAX_BYTES:,} bytes")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("its description is not JSON") from error
    if entry(content, "format", str) != FORMAT:
        raise InputError(f"its format is {content['format']!r}, not {FORMAT!r}")
    if entry(content, "version", int) != VERSION:
        advice = "; upgrade jaxconj" * (content["version"] > VERSION)
        raise InputError(f"it has version {content['version']}, not {VERSION}{advice}")
    return content


def distribution_in(value: Any) -> Any:
    return value.at_centre if isinstance(value, CovariateModel) else value


def precision_in(content: Json) -> np.dtype:
    if entry(content, "precision", str) not in PRECISIONS:
        raise InputError(f"must be {' or '.join(PRECISIONS)}", "'precision'")
    return np.dtype(content["precision"])


def described(value: Any, covariate_names: Sequence[str] | None) -> Json:
    """All but the distribution's numbers."""
    structure = structure_of(distribution_in(value))
    precision = np.result_type(np.float32, *{x.dtype for x in jax.tree.leaves(value)})
    content = {"structure": structure, "precision": precision.name}
    if isinstance(value, CovariateModel):
        names = value.names if covariate_names is None else covariate_names
        content["covariates"] = {
            "likelihood": {kind: name for name, kind in LIKELIHOODS.items()}[value.kind],
            "names": names if names is None or isinstance(names, str) else list(names),
            "centre": (
                np.asarray(value.centre, float) + np.asarray(value.centre_remainder)
            ).tolist(),
            "slopes": np.asarray(value.slopes, float).tolist(),
        }
        with_covariates(value.at_centre, content)  # So that nothing unreadable is written.
    return content


def with_covariates(prior: Any, content: Json) -> Any:
    """The covariate model about this prior, if one is described."""
    if "covariates" not in content:
        return prior
    table = entry(content, "covariates", dict)
    kind = LIKELIHOODS.get(entry(table, "likelihood", str))
    parts = prior.components if isinstance(prior, jc.Mixture) else [prior]
    moving = [type(part) for part in parts if not isinstance(part, jc.Point)]
    if kind is None or set(moving) != {kind._families[0]} or prior.batch_shape:
        raise InputError("must go with one prior, of its conjugate family", "'likelihood'")
    count, names = len(entry(table, "centre", list)), table.get("names")
    dtype = jax.dtypes.canonicalize_dtype(precision_in(content))
    centre = _finite(table, "centre", (max(count, 1),), dtype)
    slopes: Any = _finite(table, "slopes", (len(moving), count), dtype).astype(dtype)
    if names is not None:
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if not (is_text and len(set(names)) == len(names) == count):
            raise InputError(f"must be {count} different texts", "the covariates' names")
        names = tuple(names)
    return CovariateModel(
        prior, slopes, *in_two_parts(centre, jax.dtypes.canonicalize_dtype(float)), kind, names
    )


def _finite(table: Json, key: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    try:
        values = np.array(entry(table, key, list), float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("must be an array of numbers", repr(key)) from error
    if values.shape != shape:
        raise InputError(f"has shape {values.shape}, but must have {shape}", repr(key))
    require(key, values, abs(values) <= np.finfo(dtype).max, f"{FINITE.description} in {dtype}")
    return values


def shared_described(prior: Any, covariate_names: Sequence[str] | None) -> Json:
    """With its numbers. JSON has no infinity or NaN, so those are text."""
    content, distribution = described(prior, covariate_names), distribution_in(prior)
    if shape := distribution.batch_shape:
        raise InputError(f"has shape {shape}, but must be one distribution", "prior")
    leaves = [np.asarray(x) for x in jax.tree.leaves(distribution)]
    values = {name: x.item() for name, x in Layout(content["structure"]).split(leaves).items()}
    return content | {"values": {k: x if math.isfinite(x) else str(x) for k, x in values.items()}}


def shared_prior(content: Json) -> Any:
    values = entry(content, "values", dict)

    def number(name: str) -> float:
        value = values.get(name)
        if type(value) not in (int, float) and value not in ("inf", "-inf", "nan"):
            raise InputError(f"is {value!r}, but must be a number", f"the prior's {name}")
        return float(str(value))

    prior = Layout(entry(content, "structure", dict)).joined(number, (), precision_in(content))
    return jax.device_put(with_covariates(prior, content))
