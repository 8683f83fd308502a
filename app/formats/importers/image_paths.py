"""Matching the image paths in a file, which may come from another computer, to a directory."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from app.domain.records import SkipReason
from app.domain.text import make_name_key
from app.errors import UserError
from app.formats.importers.spool import Spool
from app.media.discovery import ListedFile, SkippedFile

MAX_PREFIX_DEPTH = 32
# A root, a drive letter or a parent directory.
_EXTERNAL_PATH_PATTERN = re.compile(r"/|.:|\.\.(/|$)")


class DirectoryIndex:
    """The images and videos that `list_files` yields for `root`. It is called on first use."""

    def __init__(
        self, root: Path, list_files: Callable[[], Iterable[ListedFile | SkippedFile]]
    ) -> None:
        self.root = root
        self.list_files = list_files

    @cached_property
    def spool(self) -> Spool:
        """The table `files`, in listing order. A video has no `size`."""
        spool = Spool("CREATE TABLE files (path, key, size, modified_ns)")
        for file in self.list_files():
            if isinstance(file, ListedFile):
                stat_values: tuple[int | None, ...] = file.size, file.modified_ns
            elif file.reason == SkipReason.VIDEO:
                stat_values = None, None
            else:
                continue
            spool.fetch_rows(
                "INSERT INTO files VALUES (?, ?, ?, ?)",
                os.fsencode(file.path),
                make_name_key(file.path),
                *stat_values,
            )
        spool.fetch_rows("CREATE INDEX files_by_key ON files (key)")
        return spool

    def list_image_paths(self) -> list[str]:
        rows = self.spool.iterate_rows("SELECT path FROM files WHERE size IS NOT NULL")
        return [os.fsdecode(path) for (path,) in rows]

    def find_listed_file(self, path: str) -> tuple[int, str] | None:
        """Return the row id and path of the file at `path`, or of the only one spelled like it."""
        # Windows paths are case-insensitive, and macOS stores decomposed Unicode.
        rows = self.spool.fetch_rows(
            "SELECT rowid, path FROM files WHERE key = ?", make_name_key(path)
        )
        matches = [(row_id, os.fsdecode(listed_path)) for row_id, listed_path in rows]
        if len(matches) > 1:
            matches = [match for match in matches if match[1] == path]
        return matches[0] if matches else None

    def find_path(self, path: str) -> str | None:
        """Like `find_listed_file`, but `root` is listed only if `path` does not exist as given."""
        if os.path.isfile(self.root / path):
            return path
        return match[1] if (match := self.find_listed_file(path)) else None

    def has_directory(self, path: str) -> bool:
        query = "SELECT 1 FROM files WHERE key > ? || '/' AND key < ? || '0' LIMIT 1"
        key = make_name_key(path)
        return os.path.isdir(self.root / path) or bool(self.spool.fetch_rows(query, key, key))


def create_path_translator(
    list_declared_paths: Callable[[], Iterable[str]], index: DirectoryIndex
) -> Callable[[str], str]:
    """Return a function that makes any of `list_declared_paths()` relative to `index.root`.

    No path outside that directory is accessed or returned.
    """
    first_path = None
    common_parts: list[str] = []
    for declared_path in list_declared_paths():
        if _EXTERNAL_PATH_PATTERN.match(path := _normalize_path(declared_path)):
            parts = path.split("/")[:-1]
            if first_path is None:
                first_path, common_parts = declared_path, parts
            while parts[: len(common_parts)] != common_parts:
                common_parts.pop()
    if first_path is None:
        return _normalize_path
    # Strip the same prefix from all paths, or one camera's IMG_0001 could match another's.
    for depth in range(1, min(len(common_parts), MAX_PREFIX_DEPTH) + 1):
        directory = "/".join(common_parts[depth:])
        if depth < len(common_parts) and (
            not common_parts[depth]
            or _EXTERNAL_PATH_PATTERN.match(directory)
            or not index.has_directory(directory)
        ):
            continue
        if _is_matching_depth(list_declared_paths(), depth, index):
            return lambda declared_path: _strip_prefix(_normalize_path(declared_path), depth)
    raise UserError(
        f"The photo {first_path} was not found in {index.root}. "
        "Choose the folder that contains all of the file's photos."
    )


def _is_matching_depth(declared_paths: Iterable[str], depth: int, index: DirectoryIndex) -> bool:
    """Return whether stripping `depth` components makes all paths relative, and finds an image."""
    has_match = False
    for path in filter(_EXTERNAL_PATH_PATTERN.match, map(_normalize_path, declared_paths)):
        if _EXTERNAL_PATH_PATTERN.match(stripped_path := _strip_prefix(path, depth)):
            return False
        has_match = has_match or index.find_path(stripped_path) is not None
    return has_match


def _normalize_path(declared_path: str) -> str:
    return posixpath.normpath(declared_path.replace("\\", "/"))


def _strip_prefix(path: str, depth: int) -> str:
    return path.split("/", depth)[-1] if _EXTERNAL_PATH_PATTERN.match(path) else path
