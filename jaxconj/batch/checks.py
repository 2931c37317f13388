"""Validation. Bad known values raise; bad traced values become NaN in their own group."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxconj.batch.devices import stays_in_jax
from jaxconj.batch.frames import columns_in, float_types, is_frame, on_host
from jaxconj.batch.record import Shape, is_traced, joint_shape

Numbers = Any  # Whatever NumPy or JAX can turn into an array of numbers.


class InputError(ValueError):
    """A bad value, with the `field` it was given for and its `index` there."""

    def __init__(self, problem: str, field: str = "", index: Shape = ()) -> None:
        place = f"{field}[{', '.join(map(str, index))}]" if index else field
        super().__init__(f"{place} {problem}".strip())
        self.problem, self.field, self.index = problem, field, index


def _is_number(kind: type) -> bool:
    return not issubclass(kind, str | bytes | complex) and hasattr(kind, "__float__")


def _require_numbers(field: str, items: np.ndarray) -> None:
    """Each type is judged once, so that a long column of objects needs no loop in Python."""
    if wrong := {kind for kind in set(map(type, items.flat)) if not _is_number(kind)}:
        is_wrong = np.fromiter(map(wrong.__contains__, map(type, items.flat)), bool)
        require(field, items, ~is_wrong.reshape(items.shape), "a number")


def numbers(field: str, value: Numbers) -> Any:
    """A NumPy array unless it stays in JAX, with the digits that were given."""
    if stays_in_jax(value):
        if value.dtype.kind == "c":
            raise InputError("must hold real numbers", field)
        if jnp.issubdtype(value.dtype, jnp.floating) and value.dtype.itemsize < 4:
            return value.astype(np.float32)
        return value.astype(int) if value.dtype == bool else value
    if is_frame(value) and value.shape[1]:
        return np.stack([numbers(f"{field}[{x.name!r}]", x) for x in columns_in(value)], -1)
    try:
        array = np.asarray(value := on_host(value))
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except ValueError as error:
        raise InputError("must be a rectangular array of numbers", field) from error
    if np.ma.is_masked(value):
        return np.where(value.mask, np.nan, array)
    if array.dtype.kind in "iu" and array.itemsize < 4:
        return array.astype(np.int32)  # NumPy would take their logs in half or single precision.
    if array.dtype.kind in "iu" or array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind in "mM":
        raise InputError("holds dates or durations; give numbers in a unit of your choice", field)
    if array.dtype.kind != "b" and not jnp.issubdtype(array.dtype, jnp.floating):
        _require_numbers(field, np.asarray(value, object))
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("must hold a single number in each place", field) from error


@jax.jit
def _first_on_devices(value: Any, holds: Any) -> tuple[list[jax.Array], jax.Array]:
    """By reductions alone, which need no gather and tell every process the same."""
    failed, places = ~holds, []
    for axis, length in enumerate(failed.shape):
        place = jax.lax.broadcasted_iota(int, failed.shape, axis)
        places.append(jnp.where(failed, place, length).min())
        failed &= place == places[-1]
    return places, jnp.where(failed, jax.lax.broadcast_to_rank(value, failed.ndim), 0).sum()


def first_failure(value: Any, holds: Any) -> tuple[Shape, Any]:
    """The index of the first element that does not hold, and the value there."""
    if not (stays_in_jax(value) or stays_in_jax(holds)):
        index = tuple(map(int, np.unravel_index(np.argmin(holds), np.shape(holds))))
        return index, np.broadcast_to(value, np.shape(holds)).item(index)
    places, found = jax.device_get(_first_on_devices(value, holds))
    return tuple(map(int, places)), found.item()


def require(field: str, value: Any, holds: Any, description: str) -> Any:
    """Raise at the first element that does not hold, unless that is traced.

    The result is `holds` if that is a JAX array, and otherwise True.
    """
    if is_traced(holds):
        return holds
    if is_traced(value):  # Under grad alone the test is concrete, but the value is not.
        value = jax.lax.stop_gradient(value)
    if np.all(holds):
        return holds if isinstance(holds, jax.Array) else True
    index, found = first_failure(value, holds)
    missing = found is None or (isinstance(found, float) and np.isnan(found))
    raise InputError(
        f"is {'missing' if missing else repr(found).removesuffix('.0')}, but must be {description}",
        field,
        index,
    )


def common_shape(**shapes: Shape) -> Shape:
    try:
        return joint_shape(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{field} has shape {shape}" for field, shape in shapes.items())
        raise InputError(f"shapes do not match: {listed}") from None


def float_type(*values: Any) -> np.dtype:
    """JAX's default float, unless the only floats with a type of their own are float32."""
    typed = [dtype for value in values for dtype in float_types(value)]
    single = typed and all(dtype.itemsize <= 4 for dtype in typed)
    return np.dtype(np.float32 if single else jax.dtypes.canonicalize_dtype(np.float64))
