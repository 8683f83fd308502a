"""Temporary disk storage for the entries of files that are too large to hold in memory."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, cast

from app.errors import UserError

_CACHE_KIBIBYTES = 32_000
_ROWS_PER_FETCH = 1000


class Spool:
    """A thread-safe temporary SQLite database with the tables in `schema`.

    SQLite deletes its file when the object is garbage-collected or the process ends.
    """

    def __init__(self, schema: str) -> None:
        self._lock = threading.Lock()
        self._connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIBIBYTES}; {schema}"
        )

    def fetch_rows(self, statement: str, *parameters: object) -> list[Any]:
        """Execute `statement`, which may also be a write, and return all its rows."""
        with self._lock:
            try:
                return self._connection.execute(statement, parameters).fetchall()
            except sqlite3.OperationalError as error:
                _raise_storage_error(error)

    def iterate_rows(self, query: str) -> Iterator[Any]:
        """Yield the rows of `query` without holding them all in memory."""
        cursor = self._connection.cursor()
        try:
            with self._lock:
                cursor.execute(query)
            while True:
                with self._lock:
                    rows: Sequence[Any] = cursor.fetchmany(_ROWS_PER_FETCH)
                if not rows:
                    return
                yield from rows
        except sqlite3.OperationalError as error:
            _raise_storage_error(error)


class SpooledList[T](Sequence[T]):
    """An append-only list whose items are in a `Spool`. It cannot be sliced."""

    def __init__(self) -> None:
        self._spool = Spool("CREATE TABLE items (id INTEGER PRIMARY KEY, item)")
        self._length = 0

    def append(self, item: T) -> None:
        self._spool.fetch_rows("INSERT INTO items VALUES (?, ?)", self._length, pickle.dumps(item))
        self._length += 1

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        query = "SELECT item FROM items WHERE id = ?"
        ((item,),) = self._spool.fetch_rows(query, range(self._length)[index])
        return cast("T", pickle.loads(item))


def _raise_storage_error(error: sqlite3.OperationalError) -> NoReturn:
    if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a faulty statement
        raise error
    raise UserError(
        f"The import could not write its temporary file ({error}). Free some space on the "
        "computer's own disk, and try again."
    ) from error
