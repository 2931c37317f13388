"""Traced programs on disk. JAX's cache holds compiled ones, but must trace each to look it up."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib.version

from jaxconj.batch.record import is_traced
from jaxconj.storage.files import whole_file

PACKAGE = Path(__file__).parents[1]


def _setting() -> bytes:
    """What a trace depends on, besides its function's name and its arguments' types."""
    source = b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    options = sorted(x for x in os.environ.items() if x[0].startswith("JAX_"))
    versions = jax.__version__, jaxlib.version.__version__, jax.default_backend()
    return hashlib.sha256(source + repr([options, versions]).encode()).digest()


class Traces:
    """A keeper of programs, for a process with one device."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._setting = folder, _setting()
        self._loaded: dict[Any, Any] = {}
        for kind in tuple.__subclasses__():
            if kind.__module__.startswith("jaxconj."):
                name = f"{kind.__module__}.{kind.__name__}"
                jax.export.register_namedtuple_serialization(kind, serialized_name=name)

    def __call__(self, jitted: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        leaves, structure = jax.tree.flatten(args)
        if any(map(is_traced, leaves)):
            return jitted(*args, **options)
        key = (
            jitted.__module__,
            jitted.__name__,
            structure,
            *map(jax.typeof, leaves),
            *options.items(),
        )
        if key not in self._loaded:

            def flat(*leaves: Any) -> Any:
                return jitted(*jax.tree.unflatten(structure, leaves), **options)

            self._loaded[key] = jax.jit(self._exported(key, flat, leaves).call)
        return self._loaded[key](*leaves)

    def _exported(self, key: Any, flat: Any, leaves: list[Any]) -> jax.export.Exported:
        path = self._folder / hashlib.sha256(self._setting + repr(key).encode()).hexdigest()
        with suppress(OSError):
            return jax.export.deserialize(bytearray(path.read_bytes()))
        written = jax.export.export(jax.jit(flat))(*leaves).serialize()
        with suppress(OSError):  # A cache that cannot be written only costs time.
            self._folder.mkdir(parents=True, exist_ok=True)
            with whole_file(path) as draft:
                draft.write_bytes(written)
        return jax.export.deserialize(written)
