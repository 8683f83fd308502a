"""The inter-process lock that lets only one window or command at a time modify a project."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from app.errors import DISK_FULL_MESSAGE, ProjectNotWritableError

LOCK_FILE = ".in-use"
LOCK_TIMEOUT_SECONDS = 0.5
_locked_paths: set[Path] = set()


def is_lock_held(catalogue_path: Path) -> bool:
    """Return whether this process is inside `lock_project(catalogue_path)`."""
    return catalogue_path in _locked_paths


@contextmanager
def lock_project(catalogue_path: Path) -> Iterator[None]:
    """Hold an exclusive SQLite lock on the empty `LOCK_FILE` beside `catalogue_path`.

    An SQLite lock works on every file system that the catalogue works on, is released when the
    process exits, and is not carried over when the project directory is copied.
    """
    directory = catalogue_path.parent
    read_only_error = ProjectNotWritableError(
        f"{directory} is read-only. Copy the project to a writable folder."
    )
    if any(path.exists() and not os.access(path, os.W_OK) for path in (directory, catalogue_path)):
        raise read_only_error
    lock_path = directory / LOCK_FILE
    with ExitStack() as stack:
        try:
            # SQLite reports no errno if it cannot create the file, and rejects one with invalid
            # contents. Open it directly only in those cases: closing it releases this process's
            # POSIX locks on it.
            if not lock_path.exists() or lock_path.stat().st_size:
                lock_path.write_bytes(b"")
            connection = sqlite3.connect(
                lock_path,
                timeout=LOCK_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            stack.callback(connection.close)
            connection.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise ProjectNotWritableError(DISK_FULL_MESSAGE) from error
            raise read_only_error from error
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise read_only_error from error
            raise ProjectNotWritableError(
                f"{directory} is open in another RareCam window or command. Close that or let it "
                "finish, and try again.",
                is_in_use=True,
            ) from error
        _locked_paths.add(catalogue_path)
        stack.callback(_locked_paths.discard, catalogue_path)
        yield
