"""Atomic file writes: a crash or a full disk never leaves a partially written file."""

import os
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# On Windows, virus scanners open each new file, and an open file cannot be renamed.
RETRY_DELAYS_SECONDS = (0.05, 0.2, 0.5, 1.0) if sys.platform == "win32" else ()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block exits without an exception."""
    temporary_path = make_temporary_path(path)
    try:
        yield temporary_path
        sync_file(temporary_path)
        replace_path(temporary_path, path)
        _sync_directory(path.parent)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def replace_path(source: Path, target: Path) -> None:
    """Rename `source` to `target`, retrying on Windows after a `PermissionError`."""
    for delay in RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay)
    source.replace(target)


def make_temporary_path(path: Path) -> Path:
    return path.with_name(f".{_hash_name(path.name)}-{secrets.token_hex(4)}.part")


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def delete_temporary_files(directory: Path, name: str | None = None) -> None:
    """Delete the temporary paths that a killed process left in `directory`.

    If `name` is given, delete only those that were to replace the file of that name.
    """
    hex_pattern = "[0-9a-f]" * 8
    for path in directory.glob(f".{_hash_name(name) if name else hex_pattern}-{hex_pattern}.part*"):
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _hash_name(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, so that a rename survives a power failure."""
    # Windows and some network drives do not support fsync on a directory.
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
