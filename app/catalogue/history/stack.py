"""The bounded undo and redo stacks, which are stored in the catalogue."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import count

from sqlalchemy import Select, delete, func, insert, select, update
from sqlalchemy.orm import Session

from app.catalogue.database import Catalogue
from app.catalogue.history import imports, recording, replay
from app.catalogue.history.changes import ChangeBatch, get_parent_tables
from app.catalogue.index.chunks import refresh_chunks, refresh_image_rows
from app.catalogue.tables.annotations import Species
from app.catalogue.tables.base import Base
from app.catalogue.tables.deployments import Deployment, Station
from app.catalogue.tables.detections import ImageInference
from app.catalogue.tables.files import FileLocation
from app.catalogue.tables.models import ModelRecord
from app.catalogue.tables.observations import BurstObservation
from app.catalogue.tables.project import EditBatch, EditRecord
from app.domain.outcomes import Edit
from app.errors import EditConflictError, UserError

# The oldest edits beyond either limit are forgotten, but never the latest one.
MAX_EDIT_COUNT = 1000
MAX_HISTORY_BYTES = 100_000_000
_DEPLOYMENT_TABLES = {table.__tablename__ for table in (Deployment, FileLocation, Station)}
_MODEL_TABLES = {table.__tablename__ for table in (ImageInference, ModelRecord)}


class History:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    @property
    def undo_stack(self) -> list[Edit]:
        """The edits that can be undone, with the next one last."""
        with self._catalogue.begin_read() as session:
            return _list_edits(session, is_undone=False)

    @property
    def redo_stack(self) -> list[Edit]:
        """The edits that can be redone, with the next one last."""
        with self._catalogue.begin_read() as session:
            return _list_edits(session, is_undone=True)

    @contextmanager
    def record_edit(self, title: str) -> Iterator[Session]:
        """Open a write transaction that becomes one undo step named `title`, if it changes a row.

        The index is refreshed for the images that the changed rows refer to.
        """
        with self._catalogue.begin_write() as session:
            recording.start_recording(session)
            yield session
            session.flush()
            batches = [
                (batch.table_name, batch.serialize())
                for batch in recording.iterate_changes(session)
            ]
            if batches:
                _refresh_index(session, _push_edit(session, title, batches))

    @contextmanager
    def record_replaced_imports(self) -> Iterator[None]:
        """Make one undo step of the imported results that the block replaces, even if it raises."""
        with self._catalogue.begin_read() as session:
            inference_ids = imports.list_imported_inference_ids(session)
        try:
            yield
        finally:
            with self._catalogue.begin_write() as session:
                if batches := [
                    (batch.table_name, batch.serialize())
                    for batch in imports.iterate_replacements(session, inference_ids)
                ]:
                    _push_edit(session, "Replace the imported results", batches)

    def undo(self) -> Edit:
        return self._replay_next_edit(is_redo=False)

    def redo(self) -> Edit:
        return self._replay_next_edit(is_redo=True)

    def skip_edit(self, is_redo: bool) -> Edit:
        """Forget the next edit to undo or redo, which gives access to the edits beyond it."""
        with self._catalogue.begin_write() as session:
            edit = _get_next_edit(session, is_redo)
            session.execute(delete(EditRecord).filter_by(id=edit.id))
            return edit

    def clear(self) -> None:
        with self._catalogue.begin_write() as session:
            session.execute(delete(EditRecord))

    def _replay_next_edit(self, is_redo: bool) -> Edit:
        with self._catalogue.begin_write(foreign_keys=False) as session:
            edit = _get_next_edit(session, is_redo)

            def load_batches() -> Iterator[ChangeBatch]:
                query = select(EditBatch.id).filter_by(edit_id=edit.id)
                for _, batch in _load_batches(session, query):
                    yield batch if is_redo else batch.invert()

            for table_name, row_ids in replay.find_reused_ids(session, load_batches()).items():
                _renumber_stored_rows(session, table_name, row_ids, is_undone=is_redo)
            try:
                replay.apply_changes(session, load_batches)
            except replay.ConflictError as error:
                raise EditConflictError(
                    f"Cannot {'redo' if is_redo else 'undo'} “{edit.title}”: {error}. Nothing was "
                    "changed."
                ) from error
            record = session.get_one(EditRecord, edit.id)
            record.is_undone = not is_redo
            _refresh_index(session, record)
            return replace(edit, image_ids=record.image_ids)


def _list_edits(session: Session, is_undone: bool) -> list[Edit]:
    query = (
        select(
            EditRecord.id,
            EditRecord.title,
            EditRecord.made_at,
            EditRecord.image_count,
            EditRecord.table_names,
        )
        .filter_by(is_undone=is_undone)
        .order_by(EditRecord.id.desc() if is_undone else EditRecord.id)
    )
    return [
        Edit(
            edit_id,
            title,
            made_at,
            image_count,
            affects_species=Species.__tablename__ in table_names,
            affects_deployments=not _DEPLOYMENT_TABLES.isdisjoint(table_names),
            affects_answers=BurstObservation.__tablename__ in table_names,
            affects_model=not _MODEL_TABLES.isdisjoint(table_names),
        )
        for edit_id, title, made_at, image_count, table_names in session.execute(query)
    ]


def _get_next_edit(session: Session, is_redo: bool) -> Edit:
    if not (edits := _list_edits(session, is_undone=is_redo)):
        raise UserError(f"There is nothing to {'redo' if is_redo else 'undo'}.")
    return edits[-1]


def _refresh_index(session: Session, record: EditRecord) -> None:
    (refresh_chunks if record.affects_boxes else refresh_image_rows)(session, record.image_ids)


def _push_edit(session: Session, title: str, batches: Sequence[tuple[str, bytes]]) -> EditRecord:
    """Store an edit with its (table name, data) `batches`, and empty the redo stack."""
    session.execute(delete(EditRecord).filter_by(is_undone=True))
    changed_images = recording.get_changed_images(session)
    record = EditRecord(
        title=title,
        made_at=datetime.now().replace(microsecond=0),
        is_undone=False,
        table_names=sorted({table_name for table_name, _ in batches}),
        byte_count=sum(len(data) for _, data in batches),
        image_count=len(changed_images.ids),
        image_ids=sorted(changed_images.ids),
        affects_boxes=changed_images.affects_boxes,
    )
    session.add(record)
    session.flush()
    session.execute(
        insert(EditBatch),
        [{"edit_id": record.id, "table_name": name, "data": data} for name, data in batches],
    )
    totals = select(
        EditRecord.id,
        func.count().over(order_by=EditRecord.id.desc()).label("edit_count"),
        func.sum(EditRecord.byte_count).over(order_by=EditRecord.id.desc()).label("byte_count"),
    ).subquery()
    excess_ids = select(totals.c.id).where(
        (totals.c.edit_count > MAX_EDIT_COUNT) | (totals.c.byte_count > MAX_HISTORY_BYTES)
    )
    session.execute(
        delete(EditRecord).where(EditRecord.id.in_(excess_ids), EditRecord.id != record.id),
        execution_options={"synchronize_session": False},
    )
    return record


def _load_batches(session: Session, id_query: Select[int]) -> Iterator[tuple[int, ChangeBatch]]:
    """Yield the id and the contents of each batch in `id_query`, holding one at a time."""
    for batch_id in session.scalars(id_query).all():
        query = select(EditBatch.table_name, EditBatch.data).filter_by(id=batch_id)
        yield batch_id, ChangeBatch.deserialize(*session.execute(query).one())


def _renumber_stored_rows(
    session: Session, table_name: str, row_ids: list[int], is_undone: bool
) -> None:
    """Give unused ids to the deleted rows `row_ids` of `table_name`, in all edits of one stack.

    SQLite reuses the highest ids of deleted rows, so a scan may have given them to other rows.
    """
    related_tables = [
        name
        for name in Base.metadata.tables
        if table_name in (name, *get_parent_tables(name).values())
    ]
    query = (
        select(EditBatch.id)
        .join(EditRecord)
        .where(EditRecord.is_undone == is_undone, EditBatch.table_name.in_(related_tables))
    )
    max_id = session.scalar(select(func.max(Base.metadata.tables[table_name].c.id)))
    for _, batch in _load_batches(session, query):
        for index in replay.get_id_columns(batch, table_name):
            max_id = max(max_id, *(row[index] or 0 for row in batch.old_rows + batch.new_rows))
    new_ids = dict(zip(row_ids, count(max_id + 1)))
    for batch_id, batch in _load_batches(session, query):
        replay.renumber_rows(batch, table_name, new_ids)
        session.execute(update(EditBatch).filter_by(id=batch_id).values(data=batch.serialize()))
