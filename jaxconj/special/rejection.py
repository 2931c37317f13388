"""Rejection sampling for a whole batch, at little more than the mean cost of a draw.

Repeating a whole batch until its unluckiest draw is accepted suits only a small one. A large one
gets a single round. A few lanes then each work through a long queue of the rejected draws, over
which luck evens out. Both ways give the same draws.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxconj.special.noise import Uniforms, like_draws, places
from jaxconj.special.sizes import exceeds

REJECTED = -1.0
SMALL = 1024
WORD = 32  # Draws whose rejections are the bits of one integer.
QUEUE, LEAST_LANES = 64, 64  # Words for each lane, if there are enough.
PATIENCE = 1000  # Attempts before a draw is NaN; no sampler here needs 3 on average.

Attempt = Callable[[Array, Array], Array]  # From places, and the attempts made there, to draws.


class _Lanes(NamedTuple):
    word: Array
    pending: Array  # The word's bits that are left; the lowest is being tried.
    attempts: Array


@custom_vmap
def _anywhere(flags: Array) -> Array:
    """Any, across `vmap` too: a loop with a batched condition copies its state at every step."""
    return flags.any()


_anywhere.def_vmap(lambda size, batched, flags: (_anywhere(flags), False))


def _in_rounds(attempt: Callable[[Array], Array], draws: Array) -> Array:
    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        attempts, draws = state
        return attempts + 1, jnp.where(draws == REJECTED, attempt(attempts), draws)

    def unfinished(state: tuple[Array, Array]) -> Array:
        return _anywhere(state[1] == REJECTED)

    return lax.while_loop(unfinished, step, (jnp.uint32(0), draws))[1]


def _in_queues(attempt: Attempt, draws: Array) -> Array:
    rejected = jnp.pad(draws == REJECTED, (0, -draws.size % WORD)).reshape(-1, WORD)
    words = (rejected.astype(jnp.uint32) << places((1, WORD))).sum(-1, dtype=jnp.uint32)
    count = min(words.size, max(LEAST_LANES, words.size // QUEUE))

    def step(state: tuple[_Lanes, Array]) -> tuple[_Lanes, Array]:
        (word, pending, attempts), draws = state
        rest = pending & (pending - 1)
        bit = lax.population_count((pending ^ rest) - 1)
        place = jnp.where(pending == 0, draws.size, word * WORD + bit)
        draw = lax.optimization_barrier(attempt(place, attempts))
        again = (draw == REJECTED) & (pending != 0)
        onward = ~again & (rest == 0) & (word < words.size)
        following = words.at[word + count].get(mode="fill", fill_value=0)
        lanes = _Lanes(
            jnp.where(onward, word + count, word),
            jnp.where(again, pending, jnp.where(onward, following, rest)),
            jnp.where(again, attempts + 1, 1),
        )
        return lanes, draws.at[place].set(draw, mode="drop")

    def unfinished(state: tuple[_Lanes, Array]) -> Array:
        return _anywhere(state[0].word < words.size)

    zeros = jnp.zeros_like(words[:count])
    start = _Lanes(zeros + places((count,)), words[:count], zeros + 1)
    return lax.while_loop(unfinished, step, (start, draws))[1]


def first_accepted(propose: Callable[..., Array], seed: Array, *parameters: Array) -> Array:
    """For each element, the first propose(uniforms, *parameters) that is not REJECTED.

    The parameters have one shape.
    """
    flat = [x.ravel() for x in parameters]

    def attempt(place: Array, attempts: Array, given: list[Array]) -> Array:
        draw = propose(Uniforms.at(seed, place, attempts, flat[0].dtype), *given)
        return jnp.where(attempts < PATIENCE, draw, jnp.nan)

    def everywhere(attempts: Array) -> Array:
        return attempt(places(flat[0].shape), attempts, flat)

    def again(place: Array, attempts: Array) -> Array:
        given = lax.optimization_barrier([x.at[place].get(mode="clip") for x in flat])
        return attempt(place, attempts, given)

    if not exceeds(flat[0].size, SMALL):
        draws = _in_rounds(everywhere, like_draws(seed, jnp.full_like(flat[0], REJECTED), *flat))
    else:
        draws = _in_queues(again, lax.optimization_barrier(everywhere(jnp.uint32(0))))
    return draws.reshape(parameters[0].shape)
