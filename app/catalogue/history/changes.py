"""The row changes of an edit, in SQLite's own value types, and their stored form."""

import json
import sqlite3
import zlib
from dataclasses import dataclass
from typing import Any, Self, cast

from sqlalchemy import Table
from sqlalchemy.orm import Session

from app.catalogue.tables.base import Base

type Row = list[Any]


@dataclass(frozen=True)
class ChangeBatch:
    """Rows of one table that changed in the same way.

    `old_rows` is empty if they were inserted, and `new_rows` if they were deleted. Otherwise the
    two are aligned, and `columns` has only the changed columns. The first column is always `id`.
    """

    table_name: str
    columns: list[str]
    old_rows: list[Row]
    new_rows: list[Row]

    @property
    def is_update(self) -> bool:
        return bool(self.old_rows and self.new_rows)

    def invert(self) -> ChangeBatch:
        return ChangeBatch(self.table_name, self.columns, self.new_rows, self.old_rows)

    def serialize(self) -> bytes:
        text = json.dumps(
            [self.columns, self.old_rows, self.new_rows],
            separators=(",", ":"),
            default=lambda blob: {"hex": blob.hex()},
        )
        return zlib.compress(text.encode(), level=1)

    @classmethod
    def deserialize(cls, table_name: str, data: bytes) -> Self:
        fields = json.loads(
            zlib.decompress(data), object_hook=lambda blob: bytes.fromhex(blob["hex"])
        )
        return cls(table_name, *fields)


def get_driver_connection(session: Session) -> sqlite3.Connection:
    """Return the connection of `session`, through which values pass without type conversion."""
    return cast(sqlite3.Connection, session.connection().connection.driver_connection)


def list_column_names(table: Table) -> list[str]:
    return ["id", *(column.name for column in table.columns if column.name != "id")]


def get_parent_tables(table_name: str) -> dict[str, str]:
    """Map each foreign key column of `table_name` to the name of the table that it refers to."""
    return {
        key.parent.name: key.column.table.name
        for key in Base.metadata.tables[table_name].foreign_keys
    }


def join_columns(columns: list[str], prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{column}"' for column in columns)
