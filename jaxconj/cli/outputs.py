"""A command's files, which appear together and whole, and never in the place of an input."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax

from jaxconj.batch.checks import InputError
from jaxconj.cli.tables.sources import Source, would_find
from jaxconj.cli.tables.writing import format_of
from jaxconj.storage.files import whole_file

OPTIONS = ("output", "report", "save_prior", "save_posteriors")


def _stamp(path: Path) -> tuple[int, ...]:
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns


def _check(path: Path, inputs: Sequence[Path], patterns: Sequence[str]) -> None:
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"the output {path} would replace the input")
    for name in patterns:
        if would_find(name, path):
            raise InputError(f"the output {path} would be read as part of {name} next time")


class Outputs(ExitStack):
    """`drafts` holds the path to write for each option given. Only the first process has any."""

    def __init__(self, args: argparse.Namespace, sources: Sequence[Source]) -> None:
        super().__init__()
        self._paths = {x: path for x in OPTIONS if (path := vars(args)[x])}
        inputs = [x for x in (*(x.path for x in sources), args.prior) if x and x.is_file()]
        self._stamps = {path: _stamp(path) for path in inputs}
        self.format = format_of(args.output) if args.output else ""
        for path in self._paths.values():
            _check(path, [*inputs, *_redirected(sources)], args.files)
        if len({path.resolve() for path in self._paths.values()}) < len(self._paths):
            raise InputError("two outputs have the same path")
        self.drafts: dict[str, Path] = {}

    def __enter__(self) -> "Outputs":
        with ExitStack() as stack:
            if jax.process_index() == 0:
                for option, path in self._paths.items():
                    self.drafts[option] = stack.enter_context(whole_file(path))
            self.push(stack.pop_all())
        self.push(self._require_unchanged)
        return self

    def _require_unchanged(self, *failure: Any) -> None:
        """Parquet is read again for the output, whose rows would then have others' results."""
        for path, stamp in self._stamps.items():
            if not path.exists() or _stamp(path) != stamp:
                raise InputError(f"{path} changed while it was being read")


def _redirected(sources: Sequence[Source]) -> list[Path]:
    """Standard input may be a file too."""
    path = Path("/dev/stdin")
    return [path] if any(x.is_stdin for x in sources) and path.exists() else []
