"""Progress bars, which show on a terminal and nowhere else, and notes."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")


def note(text: str) -> None:
    tqdm.write(f"jaxconj: note: {text}", sys.stderr)


def bar(task: str, total: int | None = None, unit: str = " rows") -> Any:
    """Without a total it only names the task."""
    layout = None if total else "{desc}..."
    return tqdm(
        desc=task,
        total=total,
        unit=unit,
        unit_scale=True,
        bar_format=layout,
        leave=False,
        disable=None,
    )


def counted(task: str, parts: Iterable[T], total: int, each: int) -> Iterator[T]:
    """Parts that have `each` of the rows."""
    with bar(task, total) as shown:
        for done, part in enumerate(parts):
            yield part
            shown.update(min(each, total - done * each))
