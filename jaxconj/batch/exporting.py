"""Records among the arguments and results of a function that `jax.export` serialises."""

import json
from typing import Any

import jax

_TYPES: dict[str, type] = {}


def make_serialisable(cls: type) -> None:
    """Its name omits the file that it is in, which may move."""
    name = f"{cls.__module__.partition('.')[0]}.{cls.__qualname__}"
    while name in _TYPES:  # A notebook may define a subclass again.
        name += "'"
    _TYPES[name] = cls
    jax.export.register_pytree_node_serialization(
        cls, serialized_name=name, serialize_auxdata=_written, deserialize_auxdata=_read
    )


def _written(static: tuple[Any, ...]) -> bytes:
    names = {cls: name for name, cls in _TYPES.items()}
    return json.dumps(static, default=lambda cls: {"type": names[cls]}).encode()


def _read(written: bytes) -> tuple[Any, ...]:
    static = json.loads(written, object_hook=lambda x: _TYPES[x["type"]])
    return tuple(tuple(x) if isinstance(x, list) else x for x in static)
