"""A scratch database, and users' text as SQL that stays text."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

Database = duckdb.DuckDBPyConnection


@contextmanager
def scratch_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="jaxconj-") as folder:
        settings = {"temp_directory": folder, "autoinstall_known_extensions": "false"}
        with duckdb.connect(config={**settings}) as database:
            database.execute("SET enable_progress_bar = false")
            yield database


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
