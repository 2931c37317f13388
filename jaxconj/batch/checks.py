"""Validation. Bad host values raise; bad traced values become NaN in their own group."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.record import Batch, Shape, aligned_empty, is_traced

Numbers = Any  # Whatever NumPy or JAX can turn into an array of numbers.

# Products of a few such numbers stay within the range of float32.
SMALLEST, LARGEST = 1e-30, 1e30


class InputError(ValueError):
    """A bad value, with the `field` it was given for and its `index` there."""

    def __init__(self, problem: str, field: str = "", index: Shape = ()) -> None:
        place = f"{field}[{', '.join(map(str, index))}]" if index else field
        super().__init__(f"{place} {problem}".strip())
        self.problem, self.field, self.index = problem, field, index


class Support(NamedTuple):
    """The values that a field may take."""

    description: str
    holds: Callable[[Any], Any]


def _is_count(x: Any) -> Any:
    return (x >= 0) & (x <= LARGEST) & (x == x.round()) if x.dtype.kind == "f" else x >= 0


COUNT = Support(f"a whole number from 0 to {LARGEST:g}", _is_count)
POSITIVE = Support(
    f"positive, from {SMALLEST:g} to {LARGEST:g}", lambda x: (x >= SMALLEST) & (x <= LARGEST)
)
NON_NEGATIVE = Support(f"from 0 to {LARGEST:g}", lambda x: (x >= 0) & (x <= LARGEST))
FINITE = Support(f"from {-LARGEST:g} to {LARGEST:g}", lambda x: abs(x) <= LARGEST)
NUMBER = Support("a number", lambda x: x == x)
PROBABILITY = Support("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
PROPER_FRACTION = Support("above 0 and below 1", lambda x: (x > 0) & (x < 1))


def _is_number(item: object) -> bool:
    return not isinstance(item, str | bytes | complex) and hasattr(item, "__float__")


def numbers(field: str, value: Numbers) -> Any:
    """A tracer or a NumPy array, with the digits that were given."""
    if is_traced(value):
        return value.astype(int) if value.dtype == bool else value
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except ValueError as error:
        raise InputError("must be a rectangular array of numbers", field) from error
    if np.ma.is_masked(value):
        return np.where(value.mask, np.nan, array)
    if array.dtype.kind in "iu" or array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind != "b" and not jnp.issubdtype(array.dtype, jnp.floating):
        items = np.asarray(value, object)
        require(field, items, np.vectorize(_is_number, [bool])(items), "a number")
    return array.astype(np.float64)


def require(field: str, value: Any, holds: Any, description: str) -> Any:
    """Raise at the first element that does not hold or, if that is traced, return `holds`."""
    if is_traced(holds):
        return holds
    if np.all(holds):
        return True
    index = tuple(map(int, np.unravel_index(np.argmin(holds), np.shape(holds))))
    found = np.broadcast_to(value, np.shape(holds)).item(index)
    missing = found is None or (isinstance(found, float) and np.isnan(found))
    raise InputError(
        f"is {'missing' if missing else repr(found).removesuffix('.0')}, but must be {description}",
        field,
        index,
    )


def common_shape(**shapes: Shape) -> Shape:
    try:
        return tuple(jnp.broadcast_shapes(*shapes.values()))
    except ValueError:
        listed = " and ".join(f"{field} has shape {shape}" for field, shape in shapes.items())
        raise InputError(f"shapes do not match: {listed}") from None


def float_type(*values: Any) -> np.dtype:
    """JAX's default float, unless the only floats with a type of their own are float32."""
    typed = [
        x.dtype
        for x in values
        if hasattr(x, "dtype")
        and isinstance(x.dtype, np.dtype)
        and x.dtype.kind == "f"
        and not getattr(x, "weak_type", False)
    ]
    single = typed and all(dtype.itemsize <= 4 for dtype in typed)
    return np.dtype(np.float32 if single else jax.dtypes.canonicalize_dtype(np.float64))


class Fields:
    """A constructor's arguments, checked at full precision before they are rounded."""

    def __init__(self, **given: tuple[Numbers, Support]) -> None:
        self.dtype = float_type(*(value for value, _ in given.values()))
        self.values = [numbers(field, value) for field, (value, _) in given.items()]
        self.shape = common_shape(**{f: x.shape for f, x in zip(given, self.values, strict=True)})
        self.valid: Any = True
        for (field, (_, support)), value in zip(given.items(), self.values, strict=True):
            self.require(field, value, support.holds(value), support.description)

    def require(self, field: str, value: Any, holds: Any, description: str) -> None:
        self.valid &= require(field, value, holds, description)

    def aligned(self) -> list[Any]:
        """The values in one array library, for arithmetic between them."""
        if not any(map(is_traced, self.values)):
            return self.values
        whole = all(
            x.dtype.kind in "iu" and (is_traced(x) or np.all(abs(x) < 2**31)) for x in self.values
        )
        dtype = jax.dtypes.canonicalize_dtype(np.int64) if whole else self.dtype
        return [jnp.broadcast_to(x.astype(dtype), self.shape) for x in self.values]

    def finish(self, *values: Any) -> list[Array]:
        """The given values, or else the arguments, as JAX arrays of one shape and type."""
        return [self._finish(value) for value in values or self.values]

    def _finish(self, value: Any) -> Array:
        if is_traced(value) or is_traced(self.valid):
            value = jnp.broadcast_to(value.astype(self.dtype), self.shape)
            return jnp.where(self.valid, value, jnp.nan)
        # One copy, so that later changes to the caller's array cannot reach this one.
        copy = aligned_empty(self.shape, self.dtype)
        with np.errstate(over="ignore"):
            copy[...] = value
        return jax.device_put(copy)


class Complemented(Batch):
    """Values with their distance from 1, which rounding to float32 would lose."""

    value: Array
    complement: Array

    @classmethod
    def of(cls, field: str, given: Numbers, support: Support, like: Batch) -> "Complemented":
        """Check an argument that is to be used with a batch."""
        fields = Fields(**{field: (given, support)})
        common_shape(**{type(like).__name__: like.batch_shape, field: fields.shape})
        fields.dtype = float_type(given, *jax.tree.leaves(like))
        (value,) = fields.values
        value = value.astype(fields.dtype if is_traced(value) else np.float64)
        return cls(*fields.finish(value, 1 - value))
