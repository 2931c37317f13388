"""A scratch database, and users' text as SQL that stays text."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

Database = duckdb.DuckDBPyConnection

SETTINGS = {
    "memory_limit": "1GB",  # Past this, tables spill into the scratch folder.
    "autoinstall_known_extensions": "false",
    "enable_external_file_cache": "false",
    "arrow_lossless_conversion": "true",
    "arrow_large_buffer_size": "true",
}
MOST_THREADS = 4  # Each needs its share of that memory.


@contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    """The database, and a folder that goes with it."""
    with (
        tempfile.TemporaryDirectory(prefix="jaxconj-") as folder,
        duckdb.connect(config={**SETTINGS, "temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false")
        database.execute(f"SET threads = least(current_setting('threads'), {MOST_THREADS})")
        yield database, Path(folder)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
