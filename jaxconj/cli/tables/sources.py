"""From the paths on the command line to files of plain UTF-8 or Parquet that DuckDB can read."""

import glob
import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from jaxconj.batch.checks import InputError

MAX_LINE_BYTES = 2_000_000
# What files begin with, since standard input has no suffix.
PARQUET = b"PAR1\x15"
CODECS: dict[bytes, Any] = {b"\x1f\x8b": "gzip", b"[(]\xb5\x2f\xfd": "zstd", b"BZh[1-9]1AY": "bz2"}
UNREAD = {
    b"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or zip archive; save or unpack it as CSV",
    b"\xfd7zXZ": "compressed with xz; pipe it through xz -dc",
}


class Source(NamedTuple):
    """A file, and the keys of the folders `key=value` below the folder or glob that gave it."""

    path: Path
    keys: dict[str, str]

    @property
    def is_stdin(self) -> bool:
        return self.path == Path("-")

    def __str__(self) -> str:
        return "standard input" if self.is_stdin else str(self.path)


def _is_hidden(name: str) -> bool:
    """Such files, and markers such as _SUCCESS, hold no rows."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _in_order(path: Path) -> list[Any]:
    """With part-2 before part-10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(path)))]


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        if not _is_hidden(child.name):
            yield from _files(child)


def _named(name: str) -> Iterator[Source]:
    root, matched = Path(name), [Path(name)]
    if name != "-" and not root.exists():
        root = Path(*takewhile(lambda part: glob.escape(part) == part, root.parts))
        matched = list(map(Path, glob.glob(name, recursive=True)))
    for path in sorted({file for x in matched for file in _files(x)}, key=_in_order):
        below = path.relative_to(root).parts
        if not any(map(_is_hidden, below)):
            pairs = (unquote(part).split("=", 1) for part in below[:-1] if "=" in part)
            yield Source(path, dict(pairs))


def find_sources(names: Sequence[str]) -> list[Source]:
    sources: dict[Path, Source] = {}
    for name in names:
        if not (found := list(_named(name))):
            raise InputError(f"there is no file {'in ' * Path(name).is_dir()}{name}")
        for source in found:
            if sources.setdefault(source.path.resolve(), source) is not source:
                raise InputError(f"{source} is named twice, which would count its rows twice")
    return list(sources.values())


def would_find(name: str, path: Path) -> bool:
    """Whether a file that is yet to be written would be among those that a name gives."""

    def covers(pattern: Sequence[str], parts: Sequence[str]) -> bool:
        if not (pattern and parts):
            return not (pattern or any(map(_is_hidden, parts)))
        if pattern[0] == parts[0]:
            return covers(pattern[1:], parts[1:])
        if pattern[0] == "**" and covers(pattern[1:], parts):
            return True
        is_match = fnmatchcase(parts[0], pattern[0]) and not _is_hidden(parts[0])
        return is_match and covers(pattern[pattern[0] != "**" :], parts[1:])

    return covers(Path(name).resolve().parts, path.resolve().parts)


def _copy_text(stream: Any, encoding: str, copy: Path, shown: Any) -> None:
    """Every kind of line end becomes one. A line that is too long stops the copy at once."""
    with io.TextIOWrapper(stream, encoding) as text, copy.open("wb") as file:
        while block := text.read(MAX_LINE_BYTES):
            rest = text.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise InputError(f"a line is over the limit of {MAX_LINE_BYTES:,} bytes")
            shown.update(file.write((block + rest).encode()))


def prepared(source: Source, encoding: str, copy: Path, shown: Any) -> tuple[Path, bool]:
    """The file itself or its `copy`, and whether that is Parquet."""
    with ExitStack() as stack:
        raw: Any = (
            sys.stdin.buffer if source.is_stdin else stack.enter_context(source.path.open("rb"))
        )
        stream, head = raw, raw.peek(8)
        for signature, cause in UNREAD.items():
            if re.match(signature, head):
                raise InputError(f"it is {cause}")
        for signature, codec in CODECS.items():
            if re.match(signature, head):
                stream = io.BufferedReader(pa.CompressedInputStream(raw, codec))
        if not stream.peek(8).startswith(PARQUET):
            try:
                _copy_text(stream, encoding, copy, shown)
            except UnicodeError as error:
                raise InputError(
                    f"its text is not {encoding}: name its encoding with --encoding, such as "
                    "cp1252 or utf-16, or save it as UTF-8"
                ) from error
            return copy, False
        if stream is raw and not source.is_stdin and source.path.is_file():
            return source.path, True
        with copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        return copy, True
