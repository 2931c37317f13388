"""Arrays on an accelerator or across devices, which stay where they are.

Sorts, gathers and loops raise on a mesh's Explicit axes. So work is done with every axis Auto,
where the compiler places it, and the results then get the sharding of the groups.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, NamedSharding, P, lax
from jax.sharding import AxisType, get_abstract_mesh, reshard, use_abstract_mesh

from jaxconj.batch.record import Batch, Shape, is_traced

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

# The mesh axes that split the groups, or None if that is unknown. Compilations are keyed on it.
_GROUP_AXES = jax.make_user_context()


def stays_in_jax(value: Any) -> bool:
    """Whether NumPy cannot read it in place: it is traced, or not on one CPU device."""
    if not isinstance(value, Array):
        return False
    if is_traced(value):
        return True
    devices: set[Any] = value.sharding.device_set
    return len(devices) > 1 or next(iter(devices)).platform != "cpu"


def _is_batch(value: object) -> bool:
    return isinstance(value, Batch)


def _is_list(value: object) -> bool:
    return isinstance(value, list)  # A caller's list of numbers may be very long.


def _is_on_mesh(value: object) -> bool:
    return isinstance(value, Array) and not jax.typeof(value).sharding.mesh.empty


def _shardings(args: Any) -> Iterator[tuple[Any, Shape]]:
    """The sharding of each array that is on a mesh, and the batch shape that it belongs to."""
    for arg in jax.tree.leaves(args, lambda x: _is_batch(x) or _is_list(x)):
        for x in jax.tree.leaves(arg) if _is_batch(arg) else [arg]:
            sharding: Any = jax.typeof(x).sharding if is_traced(x) else getattr(x, "sharding", None)
            if isinstance(sharding, NamedSharding) and not sharding.mesh.empty:
                if sharding.mesh.explicit_axes:
                    sharding = NamedSharding(sharding.mesh, jax.typeof(x).sharding.spec)
                yield sharding, arg.batch_shape if _is_batch(arg) else ()


class Layout(NamedTuple):
    """A mesh, and the groups' lengths and mesh axes up to the last one that is split."""

    mesh: Any
    lengths: Shape
    axes: tuple[Any, ...]
    known: bool  # Under a transform, only the compiler knows how Auto axes are used.

    @classmethod
    def of(cls, args: Any) -> "Layout | None":
        found = list(_shardings(args))
        mesh = found[0][0].mesh if found else get_abstract_mesh()
        if not (mesh.auto_axes or mesh.explicit_axes):
            return None
        for sharding, shape in found:
            axes = list(sharding.spec[: len(shape)])
            while axes and not axes[-1]:
                axes.pop()
            if axes:
                return cls(sharding.mesh, shape[: len(axes)], tuple(axes), True)
        traced = any(map(is_traced, jax.tree.leaves(args, _is_list)))
        return cls(mesh, (), (), bool(mesh.explicit_axes) or not traced)

    def call(self, function: Callable[..., T], *args: Any, **options: Any) -> T:
        mesh = self.mesh.abstract_mesh
        types = tuple(AxisType.Auto if x == AxisType.Explicit else x for x in mesh.axis_types)

        def released(x: Any) -> Any:
            explicit = _is_on_mesh(x) and jax.typeof(x).sharding.mesh.explicit_axes
            return reshard(x, P()) if explicit else x  # On Auto axes this moves nothing.

        axes = _GROUP_AXES.value
        if self.known:
            axes = (*jax.tree.leaves(self.axes), *(mesh.auto_axes if mesh.explicit_axes else ()))
        with use_abstract_mesh(mesh.update(axis_types=types)), _GROUP_AXES(axes):
            args, options = jax.tree.map(released, (args, options), is_leaf=_is_list)
            result = function(*args, **options)
        return jax.tree.map(self._place, result, is_leaf=_is_batch) if self.known else result

    def _spec(self, shape: Shape) -> P:
        """The groups' axes where their lengths first appear, and otherwise a copy everywhere."""
        for start in range(len(shape) - len(self.lengths) + 1):
            if all(own in (1, x) for own, x in zip(self.lengths, shape[start:], strict=False)):
                return P(*[None] * start, *self.axes)
        return P()

    def _place(self, result: Any) -> Any:
        if not isinstance(result, Batch | Array):
            return result
        shape = result.batch_shape if isinstance(result, Batch) else result.shape
        move: Any = reshard if self.mesh.explicit_axes else lax.with_sharding_constraint
        sharding = NamedSharding(self.mesh, self._spec(shape))
        return jax.tree.map(lambda x: move(x, sharding) if _is_on_mesh(x) else x, result)


def on_any_mesh(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """Let a function that is not compiled whole take arrays with Explicit axes."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> T:
        layout = Layout.of((args, options))
        if layout is None or not layout.mesh.explicit_axes:
            return function(*args, **options)
        return layout.call(function, *args, **options)

    return call


@partial(jax.jit, static_argnums=(0, 1, 2))
def _placed(layout: Layout, function: Callable[..., T], static: tuple[Any, ...], *args: Any) -> T:
    return layout.call(partial(function, *static), *args)


def _are_plain(args: Any) -> bool:
    """Whether no mesh can be involved; a quick test, as most calls are like this."""
    return get_abstract_mesh().empty and not any(
        is_traced(x) or type(getattr(x, "sharding", None)) is NamedSharding
        for x in jax.tree.leaves(args)
    )


def placed(function: Callable[..., T], *args: Any, static: tuple[Any, ...] = ()) -> T:
    """function(*static, *args). On a mesh it is compiled, and sharded as its batches are."""
    layout = None if _are_plain(args) else Layout.of(args)
    return function(*static, *args) if layout is None else _placed(layout, function, static, *args)


def device_axes(count: int | None = None) -> tuple[str, ...]:
    """Within `placed`, the groups' mesh axes, or as many of the first as share rows evenly."""
    mesh = get_abstract_mesh()
    axes = mesh.auto_axes if _GROUP_AXES.value is None else _GROUP_AXES.value
    axes = tuple(axis for axis in axes if axis in mesh.auto_axes and mesh.shape[axis] > 1)
    while count is not None and count % device_count(axes):
        axes = axes[:-1]
    return axes


def device_count(axes: tuple[str, ...]) -> int:
    return math.prod(get_abstract_mesh().shape[axis] for axis in axes)


def per_device(
    function: Callable[..., T], axes: tuple[str, ...], rows: Any, *shared: Any, add: bool = False
) -> T:
    """function(each device's rows, *shared), joined on the first axis or else added up."""
    if not axes:
        return function(rows, *shared)

    def own(*args: Any) -> T:
        return lax.psum(function(*args), axes) if add else function(*args)

    return jax.shard_map(
        own,
        in_specs=(P(axes), *[P()] * len(shared)),
        out_specs=P() if add else P(axes),
        axis_names=set(get_abstract_mesh().auto_axes),
        check_vma=False,
    )(rows, *shared)


def take_rows(batch: T, count: int, rows: np.ndarray) -> T:
    """Some of so many rows, for every device. Each adds those that it holds."""
    axes = device_axes(count)
    owners, places = np.divmod(rows, count // device_count(axes))

    def own(x: Array) -> Array:
        if not axes:
            return x[places]
        owned = owners.astype(np.int32) == lax.axis_index(axes)
        return jnp.where(jnp.expand_dims(owned, range(1, x.ndim)), x[places], 0)

    return per_device(partial(jax.tree.map, own), axes, batch, add=True)
