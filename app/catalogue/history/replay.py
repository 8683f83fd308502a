"""Applies stored row changes, unless that would overwrite or orphan later work.

Foreign keys must be off, so that no deletion cascades. They are checked here instead.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from sqlalchemy.orm import Session

from app.catalogue.history.changes import (
    ChangeBatch,
    get_driver_connection,
    get_parent_tables,
    join_columns,
    list_column_names,
)
from app.catalogue.tables.base import Base

_ID_LIST = "(SELECT value FROM json_each(?))"
# The words for a table in a conflict's reason. Any other table is called by its name.
_TABLE_DESCRIPTIONS = {
    "decisions": "boxes",
    "denials": "marks",
    "findings": "scan results",
    "images": "photos",
    "locations": "scanned files",
    "model_species": "trained species",
    "placements": "field sheet rows",
    "roots": "scanned folders",
}


class ConflictError(Exception):
    """The changes cannot be applied. The message is the reason, as a clause."""


def find_reused_ids(session: Session, batches: Iterable[ChangeBatch]) -> dict[str, list[int]]:
    """Return, by table name, the ids of rows that `batches` insert and that other rows now have."""
    connection = get_driver_connection(session)
    reused_ids = defaultdict(list)
    for batch in batches:
        if not batch.old_rows:
            query = f'SELECT id FROM "{batch.table_name}" WHERE id IN {_ID_LIST}'
            for (row_id,) in connection.execute(query, [_encode_ids(batch)]):
                reused_ids[batch.table_name].append(row_id)
    return reused_ids


def get_id_columns(batch: ChangeBatch, table_name: str) -> list[int]:
    """Return the indices of the columns of `batch` that hold ids of `table_name`."""
    tables = get_parent_tables(batch.table_name) | {"id": batch.table_name}
    return [index for index, name in enumerate(batch.columns) if tables.get(name) == table_name]


def renumber_rows(batch: ChangeBatch, table_name: str, new_ids: Mapping[int, int]) -> None:
    """Replace the ids of `table_name` in `batch`, in primary and foreign keys, by `new_ids`."""
    for index in get_id_columns(batch, table_name):
        for row in (*batch.old_rows, *batch.new_rows):
            row[index] = new_ids.get(row[index], row[index])


def apply_changes(session: Session, load_batches: Callable[[], Iterable[ChangeBatch]]) -> None:
    """Turn the old rows of `load_batches()` into its new rows, or raise `ConflictError`.

    Every old row is deleted before any new row is inserted, because SQLite checks a unique
    constraint row by row. Meanwhile an updated row is held in a temporary table.
    """
    connection = get_driver_connection(session)
    staged_tables: set[str] = set()
    for batch in load_batches():
        if batch.old_rows:
            _require_old_rows(connection, batch)
            if batch.is_update:
                _stage_updated_rows(connection, batch)
                staged_tables.add(batch.table_name)
            connection.execute(
                f'DELETE FROM "{batch.table_name}" WHERE id IN {_ID_LIST}', [_encode_ids(batch)]
            )
    name = ""
    try:
        for name in staged_tables:
            columns = join_columns(list_column_names(Base.metadata.tables[name]))
            connection.execute(f'INSERT INTO "{name}" ({columns}) SELECT * FROM "staged_{name}"')
        for batch in load_batches():
            name = batch.table_name
            if not batch.old_rows:
                connection.executemany(
                    f'INSERT INTO "{name}" ({join_columns(batch.columns)}) '
                    f"VALUES ({', '.join('?' * len(batch.columns))})",
                    batch.new_rows,
                )
    except sqlite3.IntegrityError as error:
        raise ConflictError(f"the same {_describe_table(name)} were added again since") from error
    for batch in load_batches():
        if batch.new_rows:
            _require_parent_rows(connection, batch)
        else:
            _require_no_child_rows(connection, batch)


def _require_old_rows(connection: sqlite3.Connection, batch: ChangeBatch) -> None:
    rows = connection.execute(
        f'SELECT {join_columns(batch.columns)} FROM "{batch.table_name}" WHERE id IN {_ID_LIST}',
        [_encode_ids(batch)],
    )
    if set(rows) != set(map(tuple, batch.old_rows)):
        raise ConflictError(
            f"a scan, training or a skipped step has since changed its "
            f"{_describe_table(batch.table_name)}"
        )


def _stage_updated_rows(connection: sqlite3.Connection, batch: ChangeBatch) -> None:
    name = batch.table_name
    columns = list_column_names(Base.metadata.tables[name])
    connection.execute(f'CREATE TEMP TABLE IF NOT EXISTS "staged_{name}" ({join_columns(columns)})')
    values = ", ".join(
        f"?{batch.columns.index(column) + 1}" if column in batch.columns else f'"{column}"'
        for column in columns
    )
    connection.executemany(
        f'INSERT INTO "staged_{name}" SELECT {values} FROM "{name}" WHERE id = ?1', batch.new_rows
    )


def _require_parent_rows(connection: sqlite3.Connection, batch: ChangeBatch) -> None:
    for column, parent in get_parent_tables(batch.table_name).items():
        query = (
            f'SELECT 1 FROM "{batch.table_name}" WHERE id IN {_ID_LIST} '
            f'AND "{column}" NOT NULL AND "{column}" NOT IN (SELECT id FROM "{parent}")'
        )
        if column in batch.columns and connection.execute(query, [_encode_ids(batch)]).fetchone():
            raise ConflictError(f"the {_describe_table(parent)} that it needs no longer exist")


def _require_no_child_rows(connection: sqlite3.Connection, batch: ChangeBatch) -> None:
    for child in Base.metadata.tables:
        for column, parent in get_parent_tables(child).items():
            query = f'SELECT 1 FROM "{child}" WHERE "{column}" IN {_ID_LIST}'
            if (
                parent == batch.table_name
                and connection.execute(query, [_encode_ids(batch)]).fetchone()
            ):
                raise ConflictError(
                    f"{_describe_table(child)} that were added since depend on its "
                    f"{_describe_table(parent)}"
                )


def _encode_ids(batch: ChangeBatch) -> str:
    return json.dumps([row[0] for row in batch.old_rows or batch.new_rows])


def _describe_table(table_name: str) -> str:
    return _TABLE_DESCRIPTIONS.get(table_name, table_name.replace("_", " "))
