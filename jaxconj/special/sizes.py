"""Numbers of groups, which under `jax.export` may be symbols that Python cannot compare."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

is_symbolic = jax.export.is_symbolic_dim


def exceeds(size: int, limit: int) -> bool:
    """Whether the size is known to be over the limit."""
    return not is_symbolic(size) and size > limit


def indices(size: int) -> Any:
    """From 0 up to the size, on the host if that is known."""
    return jnp.arange(size) if is_symbolic(size) else np.arange(size)
