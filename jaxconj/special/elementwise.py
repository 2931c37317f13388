"""What every kernel shares: polynomials, and derivatives that are safe at any order."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

Kernel = Callable[..., Array]
Flag = Array | bool


def width(x: Array) -> int:
    """The bits in x's float type, which choose the length of each approximation."""
    return jnp.finfo(x.dtype).bits


def once(x: Array) -> Array:
    """x unchanged. Wraps a quotient, root or exponential whose result is used twice.

    The oldest supported XLA ends a fused loop at a costly operation with several users, which
    makes kernels up to five times slower. This no-op becomes that operation's only user.
    """
    info = jnp.finfo(x.dtype)
    return jax.lax.reduce_precision(x, info.nexp, info.nmant)


def inverse_root(x: Array) -> Array:
    """1 / sqrt(x), in the one spelling that XLA vectorises in float64."""
    return once(jnp.sqrt(1 / x))


def swap(condition: Flag, first: Array, second: Array) -> tuple[Array, Array]:
    return jnp.where(condition, second, first), jnp.where(condition, first, second)


def polynomial(coefficients: Sequence[float | Array], x: Array) -> Array:
    """Coefficients are in ascending powers. Long chains are split so that they overlap."""
    if len(coefficients) > 5:
        square = x * x
        return polynomial(coefficients[::2], square) + polynomial(coefficients[1::2], square) * x
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return jnp.asarray(total, x.dtype)


def partial_derivative(kernel: Kernel, index: int) -> Kernel:
    """The derivative of an elementwise kernel in one argument, by forward mode."""

    def slope(*args: Array) -> Array:
        def along(x: Array) -> Array:
            return kernel(*args[:index], x, *args[index + 1 :])

        return jax.jvp(along, (args[index],), (jnp.ones_like(args[index]),))[1]

    return slope


def staged(part: Kernel) -> Kernel:
    """Marks a long part of a kernel, whose value and derivative then get a loop each.

    A whole kernel's derivative holds more values at once than XLA allows in one loop, and is
    otherwise cut into hundreds.
    """
    function, barrier = jax.custom_jvp(part), jax.lax.optimization_barrier

    @function.defjvp
    def rule(args: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        change = jax.jvp(part, *barrier((args, tangents)))[1]
        return barrier(function(*barrier(args))), barrier(change)

    return function


def carried(*args: Array) -> Array:
    """The slope in a complement such as 1 - x: zero, as the slope in x carries both."""
    return jnp.zeros_like(args[0])


def _aligned(args: Sequence[Array]) -> list[Array]:
    """Numbers in one float type, flags as they are, and all of one rank."""
    arrays = [jnp.asarray(x) for x in args]
    typed = [x for x in arrays if x.dtype != bool and not x.weak_type]
    dtype = jnp.dtype(f"float{max(map(width, typed))}") if typed else float
    rank = max(x.ndim for x in arrays)
    return [
        jax.lax.broadcast_to_rank(x if x.dtype == bool else x.astype(dtype), rank) for x in arrays
    ]


def elementwise(
    slopes: Mapping[int, Kernel] | None = None, *, fenced: bool = True
) -> Callable[[Kernel], Kernel]:
    """Give a kernel derivatives of every order: `slopes` by argument, else forward mode.

    Kernels compute every regime and select one. Reverse mode would multiply the discarded
    regimes' NaNs by zero, where forward mode drops them. An element whose value is not
    finite has zero slope, so that masking it out also keeps it out of shared gradients.
    A result with two consumers would split the kernel into many loops, so it is fenced off,
    unless the caller will add to it and fence the sum.
    """

    def decorate(kernel: Kernel) -> Kernel:
        # With its own jit, a kernel is traced once for all its callers.
        function = jax.custom_jvp(jax.jit(lambda *args: kernel(*args)))

        @cache
        def slope(index: int) -> Kernel:
            return elementwise()((slopes or {}).get(index) or partial_derivative(kernel, index))

        def rule(args: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
            value = function(*args)
            change = jnp.zeros_like(value)
            for index, tangent in enumerate(tangents):
                if not isinstance(tangent, SymbolicZero) and args[index].dtype != bool:
                    change += jnp.where(jnp.isfinite(value), slope(index)(*args), 0) * tangent
            return value, change

        function.defjvp(rule, symbolic_zeros=True)

        @wraps(kernel)
        def call(*args: Array) -> Array:
            value = function(*_aligned(args))
            return jax.lax.optimization_barrier(value) if fenced else value

        return call

    return decorate
