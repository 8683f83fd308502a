"""Listing the images under a directory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from app.domain.file_types import UNSUPPORTED_IMAGE_SUFFIXES, VIDEO_SUFFIXES
from app.domain.records import SkipReason
from app.errors import UserError
from app.media.paths import decode_path, to_os_path

EXPORT_MARKER = ".rarecam-export"
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp",
)  # fmt: skip
_SYSTEM_FILE_NAMES = {
    "$recycle.bin", "recycler", "#recycle", "system volume information", "thumbs.db",
    "desktop.ini", "__macosx", "@eadir", "lost+found",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class ListedFile:
    path: str  # relative to the scan root, with forward slashes
    size: int
    modified_ns: int
    changed_ns: int = field(default=0, compare=False)  # the status change time (ctime)


@dataclass(frozen=True, slots=True)
class SkippedFile:
    path: str  # a file, or a directory that is skipped with all its contents
    reason: SkipReason


def require_directory(directory: Path) -> Path:
    directory = decode_path(directory)
    if not directory.is_dir():
        raise UserError(
            f"{directory} is not a folder. Check the path and that its drive is connected."
        )
    return directory.resolve()


def list_media(root: Path, project_marker: str) -> Iterator[ListedFile | SkippedFile]:
    """Yield every entry under `root` in name order, as an image file or with its skip reason.

    A directory that contains a file named `project_marker` is skipped as a project.
    """
    visited: set[Path] = set()
    pending = [""]
    # Symlinks are followed last, so that a directory under `root` is listed by its real name.
    symlinks: list[str] = []
    while pending or symlinks:
        relative_directory = pending.pop() if pending else symlinks.pop(0)
        directory = to_os_path(root / relative_directory)
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            if not relative_directory:
                raise create_listing_error(root) from error
            yield SkippedFile(relative_directory, SkipReason.UNLISTED)
            continue
        if (real_path := directory.resolve()) in visited:
            yield SkippedFile(relative_directory, SkipReason.LOOP)
            continue
        visited.add(real_path)
        if any(entry.name == project_marker for entry in entries):
            yield SkippedFile(relative_directory, SkipReason.PROJECT)
            continue
        # Exported copies hash differently from their originals, so they would be counted twice.
        if relative_directory and any(entry.name == EXPORT_MARKER for entry in entries):
            yield SkippedFile(relative_directory, SkipReason.EXPORT)
            continue
        subdirectories: list[str] = []
        for entry in entries:
            path = f"{relative_directory}/{entry.name}" if relative_directory else entry.name
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILE_NAMES:
                yield SkippedFile(path, SkipReason.LITTER)
            elif entry.is_symlink() and os.path.isdir(entry):
                symlinks.append(path)
            elif entry.is_dir(follow_symlinks=False):
                subdirectories.append(path)
            else:
                yield _classify_file(entry, path)
        pending += reversed(subdirectories)


def create_listing_error(directory: Path) -> UserError:
    return UserError(
        f"{directory} cannot be listed. Check its drive and your permission to read it, "
        "and try again."
    )


def _classify_file(entry: os.DirEntry[str], path: str) -> ListedFile | SkippedFile:
    name = entry.name.lower()
    if name.endswith(VIDEO_SUFFIXES):
        return SkippedFile(path, SkipReason.VIDEO)
    if name.endswith(UNSUPPORTED_IMAGE_SUFFIXES):
        return SkippedFile(path, SkipReason.FORMAT)
    if not name.endswith(IMAGE_SUFFIXES):
        return SkippedFile(path, SkipReason.NO_PHOTO)
    try:
        stat_result = entry.stat()
    except OSError:
        # A broken symlink or a bad sector. Reading the file will report the cause.
        return ListedFile(path, size=0, modified_ns=0)
    if not entry.is_file():  # reading a pipe or a device could block forever
        return SkippedFile(path, SkipReason.NO_PHOTO)
    return ListedFile(path, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns)


def is_disconnected(directory: Path) -> bool:
    """Return whether `directory` is unreadable or empty, like an unplugged drive's mount point."""
    try:
        with os.scandir(to_os_path(directory)) as entries:
            return next(entries, None) is None
    except OSError:
        return True
