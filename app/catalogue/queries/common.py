"""Helpers shared by the query modules."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.catalogue.tables.base import Base
from app.domain.filters import IntArray


def get_or_create[Row: Base](
    session: Session, table: type[Row], key: dict[str, object], **defaults: object
) -> Row:
    row = session.scalar(select(table).filter_by(**key))
    if row is None:
        row = table(**key, **defaults)
        session.add(row)
        session.flush()
    return row


def is_in(column: InstrumentedAttribute[Any], ids: Iterable[int | str]) -> ColumnElement[bool]:
    """Build `column IN ids` with one JSON parameter, which avoids SQLite's parameter limit."""
    return column.in_(select(func.json_each(json.dumps(list(ids))).table_valued("value").c.value))


def fetch_integer_columns(session: Session, query: Select[*tuple[Any, ...]]) -> IntArray:
    """Return the result of `query` as an array of shape (columns, rows)."""
    rows = list(map(tuple, session.connection().execute(query)))
    return np.array(rows, np.int64).reshape(-1, len(query.selected_columns)).T
