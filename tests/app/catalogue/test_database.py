import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from app.catalogue.database import upgrade_schema
from app.catalogue.tables.annotations import Example, Species
from app.catalogue.tables.base import Base
from app.domain.filters import ResultFilter
from app.errors import UserError
from app.workflows.annotation.species import list_species_counts
from app.workflows.project.lifecycle import open_project
from tests.support.factories.examples import list_results
from tests.support.helpers import snapshot_directory

FIRST_REVISION_ROWS = """
INSERT INTO species (id, name, key) VALUES (1, 'okapi', 'okapi');
INSERT INTO roots VALUES (1, '/cards');
INSERT INTO stations VALUES (1, 'ridge');
INSERT INTO cameras VALUES (1, 'ridge');
INSERT INTO deployments VALUES (1, 1, 'ridge', 1, 1);
INSERT INTO images VALUES (1, 'ab', 640, 480, NULL);
INSERT INTO locations VALUES (1, 1, 'a.jpg', 1, 1, NULL, 1, 1, 0);
INSERT INTO models VALUES (1, 'd', 'm', 'ar-fsod', 0.15, 'm.safetensors', 1);
INSERT INTO model_species VALUES (1, 1, 0, 1);
INSERT INTO findings VALUES (1, 1, 1, 1, 1, 0);
INSERT INTO detections VALUES (1, 1, 0.9, 1, 0.75, 1, 0, 0, 50, 50, 'animal');
INSERT INTO decisions VALUES (1, 1, 1, 0, 100, 100, 50, 50, 'animal');
"""


def test_migrated_schema_matches_orm_metadata(project):
    with project.catalogue.begin_read() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Base.metadata) == []


def test_upgrade_from_first_revision_preserves_rows(project):
    project.catalogue.path.write_bytes(b"")
    upgrade_schema(project.catalogue.path, "0001")
    with closing(sqlite3.connect(project.catalogue.path)) as connection:
        connection.executescript(FIRST_REVISION_ROWS)
    (result,) = list_results(open_project(project.directory), ResultFilter(label="okapi"))
    assert [(box.label, box.species_score, box.is_reviewed) for box in result.boxes] == [
        ("okapi", 1.0, True),
        ("okapi", 0.75, False),
    ]


def test_every_foreign_key_is_indexed():
    columns = [key.parent for table in Base.metadata.tables.values() for key in table.foreign_keys]
    assert columns
    assert [column for column in columns if not column.index] == []


def test_foreign_keys_are_enforced(project):
    with pytest.raises(IntegrityError), project.catalogue.begin_write() as session:
        session.add(Example(image_id=99, name="a", file="a"))


def test_connection_uses_rollback_journal(project):
    with project.catalogue.begin_read() as session:
        assert session.scalar(text("PRAGMA journal_mode")) == "delete"


def test_write_transaction_rolls_back_on_exception(project):
    def interrupt_write():
        with project.catalogue.begin_write() as session:
            session.add(Species(name="okapi", key="okapi"))
            session.flush()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt_write()
    assert list_species_counts(project) == []


def test_unknown_revision_is_rejected_without_changes(project):
    with closing(sqlite3.connect(project.catalogue.path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    original_files = snapshot_directory(project.directory)
    with pytest.raises(UserError, match="newer RareCam"):
        open_project(project.directory)
    assert snapshot_directory(project.directory) == original_files


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_corrupt_catalogue_is_rejected_without_changes(project, content):
    project.catalogue.path.write_bytes(content)
    with pytest.raises(UserError, match="is damaged"):
        open_project(project.directory)
    assert project.catalogue.path.read_bytes() == content
