"""Records the row changes of a transaction with temporary triggers.

The triggers are generated from `Base.metadata`, and see bulk statements and cascades too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sqlalchemy import Table
from sqlalchemy.orm import Session

from app.catalogue.history.changes import (
    ChangeBatch,
    Row,
    get_driver_connection,
    get_parent_tables,
    join_columns,
    list_column_names,
)
from app.catalogue.tables.base import Base
from app.catalogue.tables.detections import ImageInference
from app.catalogue.tables.files import FileLocation, Image
from app.catalogue.tables.index import IndexChunk
from app.catalogue.tables.models import SpeciesPrediction
from app.catalogue.tables.project import EditBatch, EditRecord, Setting

ROWS_PER_BATCH = 10_000
# An edit changes an `ImageInference` only to protect it from pruning, which must survive an undo.
# A `SpeciesPrediction` is derived, and any reclassification rewrites it.
_UNRECORDED_TABLES = {
    table.__tablename__
    for table in (IndexChunk, ImageInference, SpeciesPrediction, Setting, EditRecord, EditBatch)
}


@dataclass
class ChangedImages:
    ids: set[int] = field(default_factory=set)
    # False if only their files' rows were updated, which leaves their indexed boxes valid.
    affects_boxes: bool = False


def mark_images_changed(session: Session, image_ids: Iterable[int]) -> None:
    """Have the edit in `session`, and its undo and redo, refresh the index for `image_ids`.

    This is needed only for images that no changed row refers to by a foreign key.
    """
    changed_images = get_changed_images(session)
    changed_images.ids.update(map(int, image_ids))
    changed_images.affects_boxes = True


def get_changed_images(session: Session) -> ChangedImages:
    """Return the images that `session` changed. It is complete after `iterate_changes` ends."""
    return session.info.setdefault("changed_images", ChangedImages())


def start_recording(session: Session) -> None:
    """Copy each row to the temporary table `original_rows` when `session` first changes it.

    The table and the triggers end with the transaction's connection.
    """
    connection = get_driver_connection(session)
    tables = [
        table for name, table in Base.metadata.tables.items() if name not in _UNRECORDED_TABLES
    ]
    # Without this, the deletions of `INSERT OR REPLACE` fire no trigger.
    connection.execute("PRAGMA recursive_triggers = 1")
    value_columns = _list_value_columns(max(len(table.columns) for table in tables))
    connection.execute(
        f"CREATE TEMP TABLE original_rows (table_name, row_id, {join_columns(value_columns)}, "
        "PRIMARY KEY (table_name, row_id)) WITHOUT ROWID"
    )
    for table in tables:
        # An `Image` row describes a file, and must survive the undo of the edit that added it.
        inserts = () if table.name == Image.__tablename__ else ("INSERT",)
        for operation in (*inserts, "UPDATE", "DELETE"):
            connection.execute(_build_trigger(table, operation))


def iterate_changes(session: Session) -> Iterator[ChangeBatch]:
    """Yield the net changes since `start_recording`, and mark the images that they refer to."""
    connection = get_driver_connection(session)
    changed_images = get_changed_images(session)
    for (name,) in connection.execute("SELECT DISTINCT table_name FROM original_rows").fetchall():
        columns = list_column_names(Base.metadata.tables[name])
        image_columns = [
            index
            for index, column in enumerate(columns)
            if get_parent_tables(name).get(column, column == "id" and name) == Image.__tablename__
        ]
        cursor = connection.execute(
            f"SELECT {join_columns(_list_value_columns(len(columns)), 'original.')}, "
            f"{join_columns(columns, 'latest.')} FROM original_rows AS original "
            f'LEFT JOIN "{name}" AS latest ON latest.id = original.row_id '
            "WHERE original.table_name = ?",
            (name,),
        )
        while rows := cursor.fetchmany(ROWS_PER_BATCH):
            pairs = [(row[: len(columns)], row[len(columns) :]) for row in rows]
            pairs = [(old, new) for old, new in pairs if old != new]
            image_ids = {row[index] for pair in pairs for row in pair for index in image_columns}
            image_ids.discard(None)
            changed_images.ids |= image_ids
            for batch in _group_changes(name, columns, pairs):
                # A batch of inserted or deleted rows has every column.
                is_file_update = (
                    name == FileLocation.__tablename__ and "image_id" not in batch.columns
                )
                changed_images.affects_boxes |= bool(image_ids) and not is_file_update
                yield batch


def _build_trigger(table: Table, operation: str) -> str:
    row, columns = ("new", []) if operation == "INSERT" else ("old", list_column_names(table))
    targets = join_columns(["table_name", "row_id", *_list_value_columns(len(columns))])
    # `INSERT OR IGNORE` would not do: the conflict clause of the firing statement overrides it.
    return (
        f'CREATE TEMP TRIGGER "record_{operation}_{table.name}" AFTER {operation} '
        f'ON main."{table.name}" WHEN NOT EXISTS (SELECT 1 FROM original_rows '
        f"WHERE table_name = '{table.name}' AND row_id = +{row}.id) "
        f"BEGIN INSERT INTO original_rows ({targets}) "
        f"VALUES ('{table.name}', {join_columns(['id', *columns], f'{row}.')}); END"
    )


def _list_value_columns(column_count: int) -> list[str]:
    return [f"value_{index}" for index in range(column_count)]


def _group_changes(
    table_name: str, columns: list[str], pairs: list[tuple[Row, Row]]
) -> Iterator[ChangeBatch]:
    """Group (old row, new row) `pairs` into batches. An absent row has a null id."""
    if inserted_rows := [new for old, new in pairs if old[0] is None]:
        yield ChangeBatch(table_name, columns, [], inserted_rows)
    if deleted_rows := [old for old, new in pairs if new[0] is None]:
        yield ChangeBatch(table_name, columns, deleted_rows, [])
    updates = defaultdict(list)
    for old, new in pairs:
        if old[0] == new[0]:
            changed_indices = [index for index, value in enumerate(old) if value != new[index]]
            updates[0, *changed_indices].append((old, new))
    for indices, group in updates.items():
        yield ChangeBatch(
            table_name,
            [columns[index] for index in indices],
            [[old[index] for index in indices] for old, _ in group],
            [[new[index] for index in indices] for _, new in group],
        )
