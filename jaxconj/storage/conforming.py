"""Giving the prior of new groups the structure of the posteriors that they join."""

from typing import Any

import jax
import numpy as np

import jaxconj as jc
from jaxconj.batch.checks import InputError
from jaxconj.storage.layout import Layout
from jaxconj.storage.structure import Structure, in_words, structure_of


def conformed(prior: Any, structure: Structure) -> Any:
    """The same distribution in that structure, of NumPy arrays."""
    given = structure_of(prior)
    found = _conformed(jax.tree.map(np.asarray, prior), structure)
    if found is None:
        raise InputError(
            f"is {in_words(given)}, which cannot stand among groups of {in_words(structure)}",
            "prior",
        )
    return found


def _conformed(prior: Any, structure: Structure) -> Any:
    structure = {key: x for key, x in structure.items() if key != "count"}
    if structure_of(prior) == structure:
        return prior
    if structure["family"] == "Mixture":
        return _padded(prior, structure["components"])
    if structure["family"] == "NumericalPosterior" and structure_of(prior) == structure["prior"]:
        like, data = jax.tree.leaves(prior)[0], Layout(structure).template.data
        return jc.NumericalPosterior(prior, jax.tree.map(lambda _: np.zeros_like(like), data))
    return None


def _padded(prior: Any, runs: list[Structure]) -> jc.Mixture | None:
    """The components in their order. Each run's spare places repeat one, with no weight."""
    if not isinstance(prior, jc.Distribution):
        return None
    waiting: list[Any] = [(np.zeros(prior.batch_shape, np.float32), prior)]
    if isinstance(prior, jc.Mixture):
        waiting = [(prior.log_weights[..., i], part) for i, part in enumerate(prior.components)]
    log_weights, stacks = [], []
    for run in runs:
        parts: list[Any] = []
        while waiting and len(parts) < run["count"] and (part := _conformed(waiting[0][1], run)):
            log_weights.append(waiting.pop(0)[0])
            parts.append(part)
        if not parts:
            return None
        spare = run["count"] - len(parts)
        log_weights += [np.full_like(log_weights[-1], -np.inf)] * spare
        stacks.append(jax.tree.map(lambda *x: np.stack(x, -1), *parts, *parts[-1:] * spare))
    return None if waiting else jc.Mixture._unchecked(np.stack(log_weights, -1), tuple(stacks))
