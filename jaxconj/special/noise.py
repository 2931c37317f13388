"""Uniform and normal numbers from a seed, which is two 32-bit words.

The generator is JAX's default, Threefry-2x32 with 20 rounds (Salmon and others 2011). On a CPU
JAX runs it as a loop over whole arrays; written out, its rounds fuse into one loop.
It hashes a draw's place and attempt, so no draw depends on the luck of another.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxconj.special.elementwise import once, polynomial, width
from jaxconj.special.logarithms import log, log_ratio

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = np.uint32(0x1BD11BDA)
MULTIPLIERS = np.array([[0x9E3779B1, 0x85EBCA77]], np.uint32)  # Odd, so that no bit is lost.
SINE = {
    bits: [(-1) ** n / math.factorial(2 * n + 1) for n in range(terms)]
    for bits, terms in {32: 7, 64: 11}.items()
}


@jax.jit
def threefry(seed: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Two random words for each pair of counters."""
    words = seed[0], seed[1], seed[0] ^ seed[1] ^ PARITY
    x, y = x + words[0], y + words[1]
    for step in range(1, 6):
        for turn in ROTATIONS[1 - step % 2]:
            x += y
            y = x ^ (y << turn | y >> (32 - turn))
        x, y = x + words[step % 3], y + words[(step + 1) % 3] + step
    return x, y


def places(shape: tuple[int, ...]) -> Array:
    return lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)


def split(seed: Array, count: int = 2) -> Array:
    """So many seeds, one a row. Threefry needs them only to differ, and hashing compiles slowly."""
    return (seed[None] + places((count, 1))) * MULTIPLIERS + np.uint32(1)


def like_draws(seed: Array, x: Array, *parameters: Array) -> Array:
    """x as a loop's carry, which under `shard_map` must vary across devices as the draws will."""
    return sum((jnp.zeros_like(y, x.dtype, shape=()) for y in (seed, *parameters)), x)


def _words(seed: Array, place: Array, count: Array, dtype: Any) -> tuple[Array, Array]:
    """Two random words. Float64 code runs faster if they have a loop of their own."""
    low, high = threefry(seed, place, count)
    if dtype == jnp.float32:
        return low, high
    # Packed, since a loop with two results would be run twice.
    both = lax.optimization_barrier(high.astype(jnp.uint64) << 32 | low.astype(jnp.uint64))
    return both.astype(jnp.uint32), (both >> 32).astype(jnp.uint32)


def _uniform(dtype: Any, *words: Array) -> Array:
    """The fraction with these digits, the least first, kept off 0 and 1."""
    x: Any = 0.5
    for word in words:
        x = (x + word.astype(dtype)) * 2.0**-32
    return jnp.minimum(x, 1 - float(jnp.finfo(dtype).epsneg))


class Uniforms(NamedTuple):
    """Independent and never 0: u and w lie under 1, and v between -1 and 1.

    The first has 64 bits and the others 32, so floats near 0 keep more digits than the rest.
    """

    u: Array
    v: Array
    w: Array

    @classmethod
    def at(cls, seed: Array, place: Array, attempt: Array, dtype: Any) -> "Uniforms":
        u, (v, w) = (_words(seed, place, 2 * attempt + half, dtype) for half in range(2))
        signed = lax.bitcast_convert_type(v, jnp.int32).astype(dtype)
        return cls(_uniform(dtype, *u), (signed + 0.5) * 2.0**-31, _uniform(dtype, w))

    @classmethod
    def like(cls, seed: Array, x: Array) -> "Uniforms":
        return cls.at(seed, places(x.shape), jnp.uint32(0), x.dtype)

    def normal(self) -> Array:
        """A standard normal from u and v, by Box and Muller's method. XLA's own sine is slow."""
        angle = math.pi / 2 * self.v
        sine = angle * polynomial(SINE[width(angle)], angle * angle)
        return lax.optimization_barrier(once(jnp.sqrt(-2 * log(self.u))) * sine)


def level(seed: Array, like: Array) -> tuple[Array, Array]:
    """A uniform p and 1 - p, each at full precision near 0."""
    low, high = _words(seed, places(like.shape), jnp.uint32(0), like.dtype)
    return _uniform(like.dtype, low, high), _uniform(like.dtype, ~low, ~high)


def normal(seed: Array, like: Array) -> Array:
    return Uniforms.like(seed, like).normal()


def exponential(seed: Array, like: Array) -> Array:
    """At full precision in both tails."""
    p, rest = level(seed, like)
    return log_ratio(jnp.ones_like(p), rest, p)
