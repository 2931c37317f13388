"""Raw observations, one a row, and the sums that turn them into each group's statistics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxconj.batch.checks import InputError, Numbers
from jaxconj.batch.devices import on_any_mesh
from jaxconj.batch.fields import Fields
from jaxconj.batch.record import is_traced, namespace
from jaxconj.batch.supports import COUNT, LARGEST, Support
from jaxconj.special.segment_sums import segment_sum
from jaxconj.special.sizes import exceeds

MAX_GROUPS = 10**9


def id_count(field: str, ids: Any, given: int | None) -> int:
    """How many groups or categories there are, which shapes must know before tracing."""
    if given is None and is_traced(ids):
        raise InputError(f"must be given when {field} is traced", f"num_{field}")
    count = (int(ids.max()) + 1 if ids.size else 0) if given is None else given
    if count < 0 or exceeds(count, MAX_GROUPS):
        raise InputError(
            f"must be numbered from 0 to under {MAX_GROUPS:,}, not {count - 1:,}", field
        )
    return count


class Rows:
    """Checked `columns` with each row's group, from 0. Without groups the results have no batch.

    On the host, sums are in float64 whatever JAX's precision. A bad traced value makes its group
    NaN, and a bad traced group id makes them all NaN.
    """

    def __init__(
        self, groups: Numbers, num_groups: int | None, **columns: tuple[Numbers, Support]
    ) -> None:
        self.batched = groups is not None
        self.fields = fields = Fields(**columns, groups=(groups if self.batched else 0, COUNT))
        if len(fields.shape) != 1:
            raise InputError(
                f"must have one axis of rows, but has the shape {fields.shape}", fields.names[0]
            )
        ids = fields.values[-1]
        self.count = id_count("groups", ids, num_groups)
        in_range = ids < self.count
        fields.require("groups", ids, in_range, f"under num_groups, {self.count}")
        self.all_placed = (in_range & COUNT.holds(ids)).all()
        *self.columns, _ = fields.floats()
        self.xp = namespace(*self.columns)
        self.ids = self.xp.broadcast_to(
            ids.astype(np.int32 if self.xp is jnp else np.intp), fields.shape
        )

    def _sums(self, values: Any, refined: bool = True) -> Any:
        if self.xp is jnp:
            valid = jnp.broadcast_to(self.fields.valid, self.ids.shape).reshape(
                -1, *[1] * (values.ndim - 1)
            )
            sums = on_any_mesh(segment_sum)(jnp.where(valid, values, jnp.nan), self.ids, self.count)
            return jnp.where(self.all_placed, sums, jnp.nan)
        if values.ndim > 1:
            return np.stack([self._sums(column, refined) for column in values.T], -1)
        plain = np.bincount(self.ids, values, self.count)
        if not refined:
            return plain
        # NumPy adds in sequence, so a second sum, about the mean, removes the drift.
        mean = (plain / np.maximum(self._sizes, 1)).clip(-LARGEST, LARGEST)
        mean = mean.astype(np.float32).astype(float)  # Exact products.
        return mean * self._sizes + np.bincount(self.ids, values - mean.take(self.ids), self.count)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=self.count)

    def _of_rows(self, values: Any) -> Any:
        """For each row, its group's vector."""
        if self.xp is np:
            return values.take(self.ids, 0)
        sharding = jax.typeof(self.ids).sharding
        return values.at[self.ids].get(out_sharding=sharding if any(sharding.spec) else None)

    def _result(self, sums: Any) -> Any:
        return sums if self.batched else sums[0]

    def finish(self, *statistics: Any, ranks: Sequence[int] = ()) -> list[Array]:
        """Statistics as JAX arrays. They need no check, as the rows had theirs."""
        fields = Fields()
        fields.dtype, fields.shape = self.fields.dtype, (self.count,) if self.batched else ()
        return fields.finish(*statistics, ranks=ranks)

    def total(self, values: Any) -> Any:
        return self._result(self._sums(values))

    def tally(self, categories: Any, count: int) -> Any:
        """How many rows of each group fall in each category."""
        if exceeds(self.count * count, MAX_GROUPS):
            raise InputError(f"groups times categories must be under {MAX_GROUPS}")
        cells = self.ids * count + self.xp.clip(categories.astype(self.ids.dtype), 0, count - 1)
        if self.xp is np:
            return self._result(np.bincount(cells, minlength=self.count * count).reshape(-1, count))
        counts = on_any_mesh(jax.ops.segment_sum)(jnp.ones_like(cells), cells, self.count * count)
        poison = self._sums(jnp.zeros_like(categories))[:, None]
        return self._result(counts.reshape(-1, count).astype(poison.dtype) + poison)

    def moments(self, vectors: Any, weights: Any = None) -> tuple[Any, Any, Any]:
        """Each group's total weight, mean vector and sum of outer products about that mean."""

        def weighted(values: Any) -> Any:
            return values if weights is None else weights[:, None] * values

        if weights is None and self.xp is np:
            total = self._sizes[:, None].astype(float)
        else:
            total = self._sums(weighted(self.xp.ones_like(vectors[:, :1])))
        mean, deviations, divisor = 0, vectors, self.xp.where(total == 0, 1, total)
        for _ in range(2):  # The first mean is rounded, so what it leaves is summed again.
            part = self._sums(weighted(deviations), refined=False) / divisor
            mean, deviations = mean + part, deviations - self._of_rows(part)
        columns = [self._sums(weighted(deviations) * column[:, None]) for column in deviations.T]
        return (
            self._result(total[:, 0]),
            self._result(mean),
            self._result(self.xp.stack(columns, -1)),
        )
