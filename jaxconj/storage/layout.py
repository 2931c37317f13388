"""From a structure to the names of its columns, and between columns and distributions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

import jaxconj as jc
from jaxconj.batch.checks import InputError
from jaxconj.batch.fields import Complemented
from jaxconj.batch.record import Shape, aligned_empty
from jaxconj.batch.supports import Support
from jaxconj.storage import families
from jaxconj.storage.families import END, FINITE, LOG_WEIGHT, PLAIN, SCALES
from jaxconj.storage.structure import MAX_AXES, MAX_COLUMNS, Structure, checked_shape, entry

SLACK = 1e-3  # Far above the rounding of float32, in sums that must be 1.


@dataclass(frozen=True, eq=False)
class _Slot:
    """A leaf, with the name of each of a group's numbers in its place."""

    names: np.ndarray
    support: Support

    @property
    def shape(self) -> Shape:
        return self.names.shape


class Layout:
    """The columns of a structure, which is checked, as it may come from a file."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.columns: list[str] = []
        self._rules: list[tuple[str, Callable[..., Any], Sequence[_Slot]]] = []
        self.template = self._node(structure, np.array("", object), families.EVERYTHING, 0)
        self._slots, self._tree = jax.tree.flatten(self.template)

    def _slot(self, prefixes: np.ndarray, name: str, support: Support, shape: Shape = ()) -> _Slot:
        self._make_room(prefixes.size * math.prod(shape))
        ends = ["".join([name, *(f"_{i}" for i in index)]) for index in np.ndindex(shape)]
        names = np.add.outer(prefixes.ravel(), np.array(ends, object))
        self.columns += list(names.ravel())
        return _Slot(names.T.reshape(shape + prefixes.shape), support)

    def _make_room(self, count: int) -> None:
        if len(self.columns) + count > MAX_COLUMNS:
            raise InputError(f"a stored group may have at most {MAX_COLUMNS:,} numbers")

    def _rule(self, description: str, broken: Callable[..., Any], *slots: _Slot) -> None:
        """`broken` takes the slots' values, with the group first, and blames the first slot's."""
        self._rules.append((description, broken, slots))

    def _node(self, node: Any, prefixes: np.ndarray, allowed: Sequence[str], depth: int) -> Any:
        """A record of slots. `prefixes` has an axis for each mixture that it lies in."""
        name = entry(node, "family", str)
        if name not in allowed:
            raise InputError(f"is {name!r}, but must be one of {', '.join(allowed)}", "a family")
        if depth > MAX_AXES:
            raise InputError(f"a structure may be nested at most {MAX_AXES} deep")

        def inner(key: str, allowed: Sequence[str]) -> Any:
            extended = np.asarray(prefixes + f"{key}_", object)
            return self._node(entry(node, key, dict), extended, allowed, depth + 1)

        if name == "Mixture":
            return self._mixture(entry(node, "components", list), prefixes, depth)
        if name == "Point":
            shape = checked_shape("value_shape", entry(node, "value_shape", list), 1)
            return jc.Point._unchecked(*self._pair(prefixes, "value", FINITE, shape), len(shape))
        if name == "Truncated":
            base = inner("base", families.CONTINUOUS)
            low, high = (self._pair(prefixes, end, END) for end in ("lower", "upper"))
            self._rule("at most the upper end", np.greater, low[0], high[0])
            return jc.Truncated._unchecked(base, Complemented(*low), Complemented(*high))
        if name == "NumericalPosterior":
            prior = inner("prior", (*families.CONTINUOUS, "Truncated"))
            return jc.NumericalPosterior(prior, inner("data", list(families.DATA)))
        if name in SCALES:
            return SCALES[name]._unchecked(inner("base", ("Normal", "StudentT")))
        return self._plain(node, prefixes)

    def _pair(self, prefixes: np.ndarray, name: str, *form: Any) -> list[Any]:
        def broken(complement: np.ndarray, value: np.ndarray) -> np.ndarray:
            close = np.isclose(complement, 1 - value, SLACK, SLACK)
            return ~(close | np.isnan(value) | np.isnan(complement))

        value, complement = (self._slot(prefixes, x, *form) for x in (name, f"{name}_complement"))
        self._rule(f"1 - {name}", broken, complement, value)
        return [value, complement]

    def _plain(self, node: Structure, prefixes: np.ndarray) -> Any:
        family, axis = PLAIN[node["family"]], ()
        if family.has_dimension:
            axis = checked_shape("dimension", [entry(node, "dimension", int)], 1)  # type: ignore[assignment]
        slots = {
            name: self._slot(prefixes, name, support, axis * support.rank)
            for name, support in family.parameters.items()
        }
        for slot in slots.values():
            if slot.support.rank == 2:
                self._rule("part of an upper triangular factor", _is_not_root, slot)
        if "scatter_root" in slots:
            least = node["dimension"] - 1
            self._rule(f"at least {least}", lambda df: df < least, slots["df"])
        return family.build(slots)

    def _mixture(self, runs: list[Any], prefixes: np.ndarray, depth: int) -> jc.Mixture:
        counts = [checked_shape("count", [entry(run, "count", int)], 1)[0] for run in runs]
        if not counts:
            raise InputError("must not be empty", "'components'")
        self._make_room(prefixes.size * sum(counts))
        labels = np.array([f"component_{index}_" for index in range(sum(counts))], object)
        extended = np.moveaxis(np.add.outer(prefixes, labels), -1, 0)
        log_weights = self._slot(extended, "log_weight", LOG_WEIGHT)
        self._rule("among the logs of weights that sum to 1", _is_not_normalised, log_weights)
        stacks = tuple(
            self._node(run, part, families.COMPONENTS, depth + 1)
            for run, part in zip(runs, np.split(extended, np.cumsum(counts)[:-1]), strict=True)
        )
        if len({_value_shape(stack, extended.ndim) for stack in stacks}) > 1:
            raise InputError("must have values of one shape", "'components'")
        return jc.Mixture._unchecked(log_weights, stacks)

    def check_shapes(self, record: Any, batch_shape: Shape) -> None:
        for slot, leaf in zip(self._slots, jax.tree.leaves(record), strict=True):
            if tuple(leaf.shape) != (wanted := batch_shape + slot.shape):
                raise InputError(f"has shape {leaf.shape}, not {wanted}", slot.names.flat[0])

    def split(self, leaves: Sequence[np.ndarray], first_row: int = 0) -> dict[str, np.ndarray]:
        """The checked columns of some groups, from leaves with any batch axes."""
        flat = [x.reshape(-1, *slot.shape) for slot, x in zip(self._slots, leaves, strict=True)]
        self._check(flat, first_row)
        found: dict[str, np.ndarray] = {}
        for slot, leaf in zip(self._slots, flat, strict=True):
            columns = np.ascontiguousarray(leaf.reshape(len(leaf), slot.names.size).T)
            found |= dict(zip(slot.names.flat, columns, strict=True))
        return {name: found[name] for name in self.columns}

    def joined(self, column: Callable[[str], Any], shape: Shape, stored: np.dtype) -> Any:
        """The checked record of NumPy arrays, in the stored precision if JAX allows it."""
        leaves, dtype = [], jax.dtypes.canonicalize_dtype(stored)
        for slot in self._slots:
            leaf = aligned_empty((math.prod(shape), slot.names.size), dtype)
            with np.errstate(over="ignore"):
                for index, name in enumerate(slot.names.flat):
                    leaf[:, index] = column(name)
            leaves.append(leaf.reshape(len(leaf), *slot.shape))
        self._check(leaves, 0, " in float32 (enable x64 to keep float64)" * (dtype != stored))
        return jax.tree.unflatten(self._tree, [x.reshape(shape + x.shape[1:]) for x in leaves])

    def _check(self, leaves: Sequence[np.ndarray], first_row: int, advice: str = "") -> None:
        """NaN passes, as it marks a group whose traced input was bad."""
        values = dict(zip(self._slots, leaves, strict=True))

        def refuse(slot: _Slot, broken: np.ndarray, description: str) -> None:
            if broken.any():
                row, *place = np.unravel_index(broken.argmax(), broken.shape)
                problem = f"is {values[slot][row, *place]}, but must be {description}{advice}"
                raise InputError(problem, slot.names[*place], (first_row + int(row),))

        with np.errstate(all="ignore"):
            for slot, x in values.items():
                refuse(slot, ~slot.support.holds(x) & (x == x), slot.support.description)
            for description, broken, slots in self._rules:
                refuse(slots[0], broken(*(values[slot] for slot in slots)), description)


def _value_shape(stack: Any, stacked_axes: int) -> Shape:
    def example(slot: _Slot) -> Any:
        return jax.ShapeDtypeStruct(slot.shape[:-stacked_axes], np.float32)

    return tuple(jax.tree.map(example, stack).event_shape)


def _is_not_normalised(log_weights: np.ndarray) -> np.ndarray:
    return abs(np.exp(log_weights).sum(1, keepdims=True) - 1) > SLACK


def _is_not_root(root: np.ndarray) -> np.ndarray:
    row = np.arange(root.shape[1]).reshape(-1, *[1] * (root.ndim - 2))
    column = row.swapaxes(0, 1)
    return ((row > column) & (abs(root) > 0)) | ((row == column) & (root <= 0))
