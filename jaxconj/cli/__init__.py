"""The command line: the only part that touches files, and the only user of DuckDB."""
