"""Connections, transactions, integrity checks and schema upgrades of the catalogue."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool, create_engine, func, inspect, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session as Session  # the only SQLAlchemy name that workflows use

from app.errors import DISK_FULL_MESSAGE, DamagedCatalogueError, UserError

BUSY_TIMEOUT_SECONDS = 20
MIN_VACUUM_FRACTION = 0.1
# A write transaction is one unit of work, plus one for each so many rows that it changes.
ROWS_PER_WORK_UNIT = 100
_ERROR_MESSAGES = {
    sqlite3.SQLITE_FULL: DISK_FULL_MESSAGE,
    sqlite3.SQLITE_BUSY: "Another program is using {path}. Let it finish and try again.",
    sqlite3.SQLITE_READONLY: "{path} is read-only. Copy the project to a writable folder.",
    sqlite3.SQLITE_CANTOPEN: "{path} cannot be opened. Check that its drive is connected.",
    sqlite3.SQLITE_IOERR: (
        "{path} cannot be read or written. Check that its drive is connected and not full."
    ),
}


class Catalogue:
    """A thread-safe handle on the SQLite database at `path`.

    Every transaction opens its own connection, so no file stays open between transactions.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # SQLite's busy handler polls, so a background job could starve a user's edit for seconds.
        self._write_lock = threading.Lock()
        self._engine = create_engine("sqlite://", creator=self.open_connection, poolclass=NullPool)

    @classmethod
    def create_file(cls, path: Path) -> None:
        path.touch(exist_ok=False)
        upgrade_schema(path)

    def is_outdated(self) -> bool:
        """Return whether `upgrade_schema` is needed. Raise `UserError` on an unknown revision."""
        revision = self.get_revision()
        migrations = ScriptDirectory.from_config(_create_alembic_config())
        if revision not in {script.revision for script in migrations.walk_revisions()}:
            raise UserError(
                f"{self.path.parent} was made by a newer RareCam (catalogue revision {revision}). "
                "Update RareCam to open it."
            )
        return revision != migrations.get_current_head()

    def check_integrity(self, include_indexes: bool = False) -> None:
        """Read every page, and raise `DamagedCatalogueError` if one is corrupt.

        `include_indexes` also compares each index with its table, which is slower.
        """
        self.get_revision()
        with self.begin_read() as session:
            pragma = text(f"PRAGMA {'integrity' if include_indexes else 'quick'}_check(1)")
            if session.scalar(pragma) != "ok":
                raise DamagedCatalogueError(self.path)

    def release_free_pages(self) -> None:
        """Rewrite the file if at least `MIN_VACUUM_FRACTION` of its pages are unused."""
        with translate_sqlite_errors(self.path), closing(self.open_connection()) as connection:
            free_count, page_count = connection.execute(
                "SELECT * FROM pragma_freelist_count, pragma_page_count"
            ).fetchone()
            if free_count >= MIN_VACUUM_FRACTION * page_count:
                connection.execute("VACUUM")

    def get_revision(self) -> str:
        with self.begin_read() as session:
            revision = MigrationContext.configure(session.connection()).get_current_revision()
        if revision is None:
            raise DamagedCatalogueError(self.path)
        return revision

    def get_work_count(self) -> int:
        """Return a count that every change increases. Backups use it in place of the clock."""
        with self.begin_read() as session:
            return _read_work_count(session)

    def begin_read(self) -> AbstractContextManager[Session]:
        """Open a read transaction. Keep it short: with a rollback journal, it blocks writers."""
        return self._begin_transaction("BEGIN")

    @contextmanager
    def begin_write(self, foreign_keys: bool = True, is_derived: bool = False) -> Iterator[Session]:
        """Open a write transaction that commits on exit, and rolls back on an exception.

        If `is_derived`, its rows can be computed again from others, and add no work count.
        """
        # IMMEDIATE locks up front, so a concurrent writer waits instead of failing midway.
        statements = f"PRAGMA foreign_keys = {int(foreign_keys)}", "BEGIN IMMEDIATE"
        with self._write_lock, self._begin_transaction(*statements) as session:
            yield session
            session.flush()
            if not is_derived and (row_count := session.scalar(select(func.total_changes()))):
                work_count = _read_work_count(session) + 1 + row_count // ROWS_PER_WORK_UNIT
                session.execute(text(f"PRAGMA user_version = {work_count % 2**31}"))
            session.commit()

    @contextmanager
    def _begin_transaction(self, *statements: str) -> Iterator[Session]:
        with (
            translate_sqlite_errors(self.path),
            Session(self._engine, expire_on_commit=False) as session,
        ):
            for statement in statements:
                session.execute(text(statement))
            yield session

    def open_connection(self) -> sqlite3.Connection:
        # `sqlite3.connect` would silently create an empty database if the file is missing.
        if not self.path.is_file():
            raise UserError(_ERROR_MESSAGES[sqlite3.SQLITE_CANTOPEN].format(path=self.path))
        # Keep the default rollback journal: WAL is unsafe on removable drives and network shares.
        connection = sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
        try:
            # Applies only to a new file. A default page fits two embeddings and wastes 25%.
            connection.execute("PRAGMA page_size = 16384")
            # With weaker settings, power loss can undo the last commit or, on macOS, corrupt data.
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = 1")
        except sqlite3.Error:
            # On Windows, an open handle would stop `restore_backup` from moving a corrupt file.
            connection.close()
            raise
        return connection


def _read_work_count(session: Session) -> int:
    return session.execute(text("PRAGMA user_version")).scalar_one()


@contextmanager
def translate_sqlite_errors(path: Path) -> Iterator[None]:
    """Re-raise the SQLite errors that a user can fix as a `UserError` that names `path`."""
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        primary_code = getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF
        if primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedCatalogueError(path) from error
        if primary_code not in _ERROR_MESSAGES:
            raise
        raise UserError(_ERROR_MESSAGES[primary_code].format(path=path)) from error


def upgrade_schema(path: Path, revision: str = "head") -> None:
    config = _create_alembic_config()
    # A batch migration copies a table and drops the original, which would cascade to child rows.
    with Catalogue(path).begin_write(foreign_keys=False) as session:
        config.attributes["connection"] = session.connection()
        command.upgrade(config, revision)
        if inspect(session.connection()).has_table("edits"):
            # The undo history holds rows of the previous schema.
            session.execute(text("DELETE FROM edit_batches"))
            session.execute(text("DELETE FROM edits"))
        if session.execute(text("PRAGMA foreign_key_check")).first():
            raise DamagedCatalogueError(path)


def _create_alembic_config() -> Config:
    config = Config()
    config.set_main_option(
        "script_location", str(files("app.catalogue.migrations")).replace("%", "%%")
    )
    return config
