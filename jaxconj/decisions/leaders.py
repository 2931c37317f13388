"""The leading rows of a result, found a slice at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxconj.batch.jobs.column import slices, take


def least_rows(count: int, length: int, keys: Callable[[slice], Sequence[Any]]) -> np.ndarray:
    """So many rows, in order of a first key that is finite and then of a second."""
    best, kept = np.empty(0, int), np.empty((2, 0))
    for rows in slices(length * (count > 0)):
        first, second = keys(rows)
        bar = kept[0, -1] if len(best) == count else np.inf
        near = np.flatnonzero((first <= bar) & (first < np.inf))
        best = np.append(best, rows.start + near)
        kept = np.append(kept, [first[near], second[near]], 1)
        order = np.lexsort(kept[::-1])[:count]
        best, kept = best[order], kept[:, order]
    return best


def most_convincing(
    count: int, column: Callable[[str], Any], has_data: Callable[[slice], Any], claim: str
) -> np.ndarray:
    """A screen's rows of least error probability. Many may be certain; the most extreme lead."""
    extreme = {"above": "lower", "below": "upper", "null": "log_bayes_factor"}[claim]
    errors, extremes, sign = column("error_prob"), column(extreme), 1 if claim == "below" else -1

    def keys(rows: slice) -> tuple[Any, Any]:
        return np.where(has_data(rows), take(errors, rows), np.inf), sign * take(extremes, rows)

    return least_rows(count, len(errors), keys)
