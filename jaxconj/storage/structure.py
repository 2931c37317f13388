"""The form of a distribution without its numbers, as JSON."""

import math
from collections.abc import Sequence
from typing import Any

import jax

import jaxconj as jc
from jaxconj.batch.checks import InputError
from jaxconj.batch.record import Shape
from jaxconj.storage.families import NAMES, PLAIN, SCALES

Structure = dict[str, Any]

MAX_COLUMNS, MAX_AXES = 50_000, 16


def outline(tree: Any) -> Any:
    """The shapes and types of the leaves, which need not be arrays."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(tuple(x.shape), x.dtype), tree)


def structure_of(record: Any) -> Structure:
    if type(record) not in NAMES:
        raise TypeError(f"only priors and posteriors can be stored, not {type(record).__name__}")
    record, name = outline(record), NAMES[type(record)]
    details: Structure = {}
    if isinstance(record, jc.Mixture):
        counts = (jax.tree.leaves(stack)[0].shape[-1] for stack in record.stacks)
        runs = zip(counts, record._examples(), strict=True)
        details = {"components": [{"count": n, **structure_of(part)} for n, part in runs]}
    elif isinstance(record, jc.NumericalPosterior):
        details = {"prior": structure_of(record.prior), "data": structure_of(record.data)}
    elif isinstance(record, jc.Point):
        details = {"value_shape": list(record.event_shape)}
    elif name in (*SCALES, "Truncated"):
        details = {"base": structure_of(record.base)}
    elif PLAIN[name].has_dimension:
        details = {"dimension": jax.tree.leaves(record)[0].shape[-1]}
    return {"family": name, **details}


def in_words(structure: Structure) -> str:
    """Such as Mixture(Point, 2 x Beta)."""
    inner = [structure[key] for key in ("base", "prior", "data") if key in structure]
    parts = [in_words(part) for part in structure.get("components", inner)]
    parts += map(str, structure.get("value_shape", [structure.get("dimension", "")]))
    listed, count = ", ".join(filter(None, parts)), structure.get("count", 1)
    return f"{count} x " * (count > 1) + structure["family"] + f"({listed})" * bool(listed)


def entry(table: Any, key: str, kind: type) -> Any:
    """A member of a JSON object from a file."""
    if not isinstance(table, dict) or type(table.get(key)) is not kind:
        raise InputError(f"must be present, and of the type {kind.__name__}", repr(key))
    return table[key]


def checked_shape(key: str, lengths: Sequence[Any], least: int, most: float = math.inf) -> Shape:
    if len(lengths) > MAX_AXES or not all(type(x) is int and least <= x <= most for x in lengths):
        raise InputError(f"must hold whole numbers from {least} to {most}", repr(key))
    return tuple(lengths)
