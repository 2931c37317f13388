"""A median from counts alone, as a sort would gather values that lie on several devices."""

import jax.numpy as jnp
from jax import Array, lax

from jaxconj.special.elementwise import width
from jaxconj.special.roots import _halfway


def bisected_median(values: Array, known: Array) -> Array:
    """The lower median of the known values, in one pass for each bit."""
    half = known.sum(dtype=values.dtype) / 2

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = _halfway(*ends)
        enough = (known & (values <= middle)).sum(dtype=values.dtype) >= half
        return jnp.where(enough, ends[0], middle), jnp.where(enough, middle, ends[1])

    end = jnp.asarray(jnp.inf, values.dtype)
    return lax.fori_loop(0, width(values), halve, (-end, end))[1]
