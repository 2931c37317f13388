"""The groups' ids, which are always text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxconj.batch.checks import InputError

ID = "id"
PIECE = 2**20
TEXT = (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _is_arrow(value: Any) -> bool:
    return isinstance(value, pa.Array | pa.ChunkedArray)


def _pieces(ids: Any) -> Iterator[Any]:
    if isinstance(ids, str | bytes | set) or len(getattr(ids, "shape", "1")) != 1:
        raise InputError("must be a sequence with one text for each group", "ids")
    if _is_arrow(ids):
        yield ids
    elif hasattr(ids, "__arrow_c_stream__") or hasattr(ids, "__arrow_c_array__"):
        yield pa.chunked_array(ids) if hasattr(ids, "__arrow_c_stream__") else pa.array(ids)
    elif hasattr(ids, "shape"):
        for start in range(0, ids.shape[0], PIECE):
            stop = min(start + PIECE, ids.shape[0])
            yield pa.array(np.asarray(ids[start:stop]), from_pandas=True)
    elif isinstance(ids, list | tuple) and not (ids and _is_arrow(ids[0])):
        yield pa.array(ids, from_pandas=True)
    else:
        for piece in ids:
            if not _is_arrow(piece):
                raise InputError("must be a column, a list of texts or Arrow arrays", "ids")
            yield piece


def texts(ids: Any) -> Iterator[Any]:
    """The ids in order, as Arrow arrays of any lengths."""
    done = 0
    try:
        for piece in _pieces(ids):
            kind = piece.type.value_type if pa.types.is_dictionary(piece.type) else piece.type
            if len(piece) and kind not in TEXT:
                raise InputError(f"must be text, not {kind}, so that 007 and 7 differ", "ids")
            for part in getattr(piece, "chunks", [piece]):
                if pa.types.is_dictionary(part.type):
                    part = part.dictionary.cast(pa.large_string()).take(part.indices)
                if part.null_count:
                    raise InputError("is missing", "ids", (done + first(part.is_null()),))
                done += len(part)
                yield part.cast(pa.large_string())
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise InputError(f"must all be text ({error})", "ids") from error


def first(flags: Any) -> int:
    return pc.index(flags, True).as_py()


def all_texts(ids: Any) -> Any:
    return pa.chunked_array(list(texts(ids)), pa.large_string())


def _codes(ids: Any) -> np.ndarray:
    """A number for each different id, counting from 0 as they first appear."""
    parts = [chunk.indices.to_numpy() for chunk in ids.dictionary_encode().chunks]
    return np.concatenate([np.zeros(0, np.int32), *parts])


def require_unique(ids: Any, field: str = "ids") -> None:
    codes = _codes(ids)
    if (repeated := codes != np.arange(len(ids))).any():
        index = int(repeated.argmax())
        problem = f"is {ids[index].as_py()!r}, and so is {field}[{codes[index]}]"
        raise InputError(problem, field, (index,))


def places(wanted: Any, stored: Any) -> Any:
    """The row of each wanted id, or null. Hashing is slow, so one pass also finds any repeats."""
    own, found = np.split(_codes(all_texts([stored, wanted])), [len(stored)])
    if (own != np.arange(len(own))).any() or np.bincount(found).max(initial=0) > 1:
        require_unique(stored, ID)
        require_unique(wanted)
    return pa.array(found, mask=found >= len(stored))


class IdReader:
    """Hands out ids in the lengths that are asked for."""

    def __init__(self, ids: Any) -> None:
        self._pieces, self._held = texts(ids), all_texts([])

    def take(self, count: int) -> Any:
        """Fewer only at the end."""
        chunks, length = self._held.chunks, len(self._held)
        while length < count and (piece := next(self._pieces, None)) is not None:
            chunks.append(piece)
            length += len(piece)
        held = pa.chunked_array(chunks, pa.large_string())
        self._held = held[count:]
        return held[:count]
