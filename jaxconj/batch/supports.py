"""The values that fields may take."""

from collections.abc import Callable
from typing import Any, NamedTuple

# Products of a few such numbers stay within the range of float32.
SMALLEST, LARGEST = 1e-30, 1e30


class Support(NamedTuple):
    """A condition on each element of a field, which has `rank` axes after the batch's."""

    description: str
    holds: Callable[[Any], Any]
    rank: int = 0

    @property
    def vectors(self) -> "Support":
        return self._replace(rank=1)

    @property
    def matrices(self) -> "Support":
        return self._replace(rank=2)


def _is_count(x: Any) -> Any:
    return (x >= 0) & (x <= LARGEST) & (x == x.round()) if x.dtype.kind == "f" else x >= 0


COUNT = Support(f"a whole number from 0 to {LARGEST:g}", _is_count)
POSITIVE = Support(
    f"positive, from {SMALLEST:g} to {LARGEST:g}", lambda x: (x >= SMALLEST) & (x <= LARGEST)
)
NON_NEGATIVE = Support(f"from 0 to {LARGEST:g}", lambda x: (x >= 0) & (x <= LARGEST))
FINITE = Support(f"from {-LARGEST:g} to {LARGEST:g}", lambda x: abs(x) <= LARGEST)
NUMBER = Support("a number", lambda x: x == x)
PROBABILITY = Support("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
PROPER_FRACTION = Support("above 0 and below 1", lambda x: (x > 0) & (x < 1))
POSITIVE_OR_INFINITE = Support(f"positive, from {SMALLEST:g} to infinity", lambda x: x >= SMALLEST)
POSITIVE_COUNT = Support(f"a whole number from 1 to {LARGEST:g}", lambda x: _is_count(x) & (x > 0))
BINARY = Support("0 or 1", lambda x: (x == 0) | (x == 1))
