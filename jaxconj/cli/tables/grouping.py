"""From raw rows to a row for each group, in the order of their first rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jaxconj.batch.checks import InputError
from jaxconj.cli.tables.table import Table


def grouped(
    table: Table,
    keys: Mapping[str, str],
    statistics: Mapping[str, str],
    constants: Sequence[tuple[str, str]],
) -> Table:
    """Each is a name with its SQL: of a label, of an aggregate, or of what no group may vary in."""
    by = f"GROUP BY {', '.join(keys.values())}"
    for name, value in constants:
        varies = f"HAVING min({value}) < max({value}) ORDER BY 1 LIMIT 1"
        found = f"min(rowid), arg_min(rowid, {value}), arg_max(rowid, {value})"
        for _, *rows in table.select(found, f"{by} {varies}"):
            problem = f"differs from that in {table.place(min(rows))}, but they are one group"
            raise table.cell_error(name, max(rows), problem)
    kept = {name: f"min({value})" for name, value in constants if name not in keys}
    names, cells = (
        [*keys, *kept, *statistics],
        [*keys.values(), *kept.values(), *statistics.values()],
    )
    if len(set(names)) < len(names):
        raise InputError("a column of the data cannot also label or describe the groups")
    select = ", ".join(f"{cell} AS c{index}" for index, cell in enumerate(cells))
    table.database.execute(
        f"CREATE TABLE grouped AS SELECT {select} FROM {table.relation} {by} ORDER BY min(rowid)"
    )
    return replace(table, relation="grouped", names=names, parts=[(0, "group")], size=0)
