"""From the paths on the command line to files of plain UTF-8 or Parquet that DuckDB can read."""

import glob
import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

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
    """A file, and the keys of the folders `key=value` between it and the folder that was named."""

    path: Path
    keys: dict[str, str]

    @property
    def is_stdin(self) -> bool:
        return self.path == Path("-")

    def __str__(self) -> str:
        return "standard input" if self.is_stdin else str(self.path)


def _in_order(paths: Iterator[Path]) -> list[Path]:
    """With part-2 before part-10."""

    def key(path: Path) -> list[Any]:
        return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(path)))]

    return sorted(paths, key=key)


def _in_folder(folder: Path) -> Iterator[Source]:
    """Hidden files and markers such as _SUCCESS hold no rows."""
    for path in _in_order(folder.iterdir()):
        key, is_key, value = path.name.partition("=")
        if path.name.startswith((".", "_")) and not is_key:
            continue
        for source in _in_folder(path) if path.is_dir() else [Source(path, {})]:
            keys = {key: value} if is_key and path.is_dir() else {}
            yield Source(source.path, keys | source.keys)


def find_sources(names: Sequence[str]) -> list[Source]:
    sources: list[Source] = []
    for name in names:
        is_literal = name == "-" or Path(name).exists()
        paths = (
            [Path(name)] if is_literal else _in_order(map(Path, glob.iglob(name, recursive=True)))
        )
        found = [x for p in paths for x in (_in_folder(p) if p.is_dir() else [Source(p, {})])]
        if not found:
            raise InputError(f"there is no file in {name}" if paths else f"there is no file {name}")
        sources += found
    seen = set()
    for source in sources:
        if (path := source.path.resolve()) in seen:
            raise InputError(f"{source} is named twice, which would count its rows twice")
        seen.add(path)
    return sources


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
