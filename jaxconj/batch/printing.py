"""Records as text that is short however many groups they hold."""

import re
import sys
import textwrap
from collections.abc import Iterable

import jax
import numpy as np

WIDTH, MOST_SHOWN = 100, 8


def enclosed(opening: str, parts: Iterable[str], closing: str) -> str:
    """On one line if that is short, and otherwise with a line for each part."""
    parts = list(parts)
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= WIDTH and "\n" not in line:
        return line
    return "\n".join([opening, textwrap.indent(",\n".join(parts), "  ") + ",", closing])


def _array(array: np.ndarray) -> str:
    text = np.array2string(
        array,
        max_line_width=sys.maxsize,
        precision=6,
        threshold=MOST_SHOWN,
        edgeitems=2 if array.ndim < 2 else 1,
        separator=", ",
    )
    return re.sub(r"\n\s*", " ", text) + f" of shape {array.shape}" * ("..." in text)


def show(value: object) -> str:
    if isinstance(value, dict):
        return enclosed("{", (f"{key!r}: {show(x)}" for key, x in value.items()), "}")
    if isinstance(value, jax.core.Tracer) or not isinstance(value, jax.Array | np.ndarray):
        return repr(value)
    if isinstance(value, jax.Array) and not (
        value.is_fully_addressable or value.is_fully_replicated
    ):
        return f"[on several hosts] of shape {value.shape}"
    return _array(np.asarray(value))
