"""The jitted steps of a job, which a process may take from an earlier one and not trace again."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")

# If set, it makes every call, given the jitted function, the arguments and the static options.
keeper: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any] | None = None


def program(function: Callable[P, T]) -> Callable[P, T]:
    """`jax.jit` for a function of its arguments alone. Those that are keyword-only are static."""
    jitted = jax.jit(function, static_argnames=inspect.getfullargspec(function).kwonlyargs)

    @wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        return jitted(*args, **options) if keeper is None else keeper(jitted, args, options)

    return call
