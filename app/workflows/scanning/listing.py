"""Listing of the files that a scan must read or has skipped. This module must not import torch."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from app.catalogue.queries import scan_roots
from app.catalogue.queries.deployments import removal
from app.catalogue.queries.files import (
    get_or_create_root_id,
    get_scanned_files,
    list_failures_and_skips,
    replace_skipped_paths,
)
from app.domain.records import SkipReason, UnscannedFile
from app.domain.scanning import FileRecord
from app.domain.text import encode_path
from app.errors import UserError
from app.media.discovery import (
    ListedFile,
    SkippedFile,
    is_disconnected,
    list_media,
    require_directory,
)
from app.workflows.project.lifecycle import CATALOGUE_FILENAME, Project
from detector.utils.progress import ProgressCallback

PATHS_PER_QUERY = 50_000
# A directory without images is still accepted if it has such a skip, which may be camera output.
_POSSIBLE_MEDIA_SKIPS = (SkipReason.UNLISTED, SkipReason.FORMAT, SkipReason.VIDEO)


@dataclass
class FileListing:
    """Image files and skipped paths, each keyed by scan root."""

    images: dict[Path, list[ListedFile]] = field(default_factory=dict)
    skipped: dict[Path, list[SkippedFile]] = field(default_factory=dict)

    @property
    def image_count(self) -> int:
        return sum(map(len, self.images.values()))


@dataclass
class PendingFiles:
    files: list[FileRecord] = field(default_factory=list)
    # Those of `files` that have no result from any model, keyed by scan root.
    unread: dict[Path, list[ListedFile]] = field(default_factory=dict)
    removed_count: int = 0
    already_scanned_count: int = 0


def list_images(directories: Sequence[Path], progress: ProgressCallback) -> FileListing:
    listing = FileListing()
    for root in dict.fromkeys(map(require_directory, directories)):
        images = listing.images[root] = []
        skipped = listing.skipped[root] = []
        for index, file in enumerate(list_media(root, CATALOGUE_FILENAME)):
            if index % 500 == 0:
                progress("Looking for photos", index, 0)
            if isinstance(file, ListedFile):
                images.append(file)
            else:
                skipped.append(file)
        if not images and not any(skip.reason in _POSSIBLE_MEDIA_SKIPS for skip in skipped):
            raise UserError(
                f"There are no photos in {root}. Check that its drive is connected, or choose "
                "a folder from a camera."
            )
    return listing


def restore_removed_roots(project: Project, roots: Collection[Path]) -> None:
    """Bring back the `roots` in a removed directory, since the user now asks for them by name."""
    removed_directories = project.run_query(removal.list_removed_directories)
    for root in map(Path, map(encode_path, roots)):
        if any(map(root.is_relative_to, removed_directories)):
            with project.catalogue.begin_write() as session:
                removal.restore_directory(session, root)


def exclude_removed_files(project: Project, listing: FileListing) -> FileListing:
    """Return `listing` without what the user removed. A root in a removed directory stays whole."""
    removed_directories = project.run_query(removal.list_removed_directories)
    included = FileListing(dict(listing.images), dict(listing.skipped))
    for root in listing.images:
        root_path = Path(encode_path(root))
        if any(map(root_path.is_relative_to, removed_directories)):
            continue
        prefixes = tuple(
            f"{directory.relative_to(root_path).as_posix()}/"
            for directory in removed_directories
            if directory.is_relative_to(root_path)
        )
        removed_files = {
            ListedFile(Path(stored_root, path).relative_to(root_path).as_posix(), *status)
            for stored_root, path, *status in project.run_query(removal.list_removed_files, root)
        }
        if prefixes or removed_files:
            included.images[root] = [
                file
                for file in listing.images[root]
                if not (path := encode_path(file.path)).startswith(prefixes)
                and ListedFile(path, file.size, file.modified_ns) not in removed_files
            ]
            included.skipped[root] = [
                skip
                for skip in listing.skipped.get(root, ())
                if not f"{encode_path(skip.path)}/".startswith(prefixes)
            ]
    return included


def list_pending_files(
    project: Project, listing: FileListing, model_digests: Collection[str] | None
) -> PendingFiles:
    """Return the images in `listing` with no result from `model_digests` (None: any model).

    A file that may have changed since its result is pending too. Redating can preserve the size
    and the modification time, so the status change time is compared as well.
    """
    included = exclude_removed_files(project, listing)
    pending = PendingFiles(removed_count=listing.image_count - included.image_count)
    for root, root_files in included.images.items():
        unread = pending.unread[root] = []
        scanned_ns = project.run_query(scan_roots.get_change_time, encode_path(root)) or math.inf
        for files in batched(root_files, PATHS_PER_QUERY, strict=False):
            paths = [encode_path(file.path) for file in files]
            digests = project.run_query(get_scanned_files, encode_path(root), paths)
            for file, path in zip(files, paths, strict=True):
                digest = digests.get((path, file.size, file.modified_ns))
                if digest is None or file.changed_ns > scanned_ns:
                    unread.append(file)
                elif model_digests is None or digest in model_digests:
                    pending.already_scanned_count += 1
                    continue
                pending.files.append(FileRecord(root, file.path, file.size, file.modified_ns))
    return pending


def record_change_times(project: Project, listing: FileListing) -> None:
    """Record that every change to the files in `listing` has been scanned."""
    with project.catalogue.begin_write() as session:
        for root, files in listing.images.items():
            changed_ns = max((file.changed_ns for file in files), default=0)
            scan_roots.advance_change_time(session, encode_path(root), changed_ns)


def record_skips(
    project: Project, listing: FileListing, displaced_root_ids: Collection[int]
) -> None:
    listing = exclude_removed_files(project, listing)
    with project.catalogue.begin_write() as session:
        for root, skips in listing.skipped.items():
            root_id = get_or_create_root_id(session, encode_path(root), displaced_root_ids)
            replace_skipped_paths(
                session, root_id, ((encode_path(skip.path), skip.reason) for skip in skips)
            )


def list_unscanned_files(project: Project) -> list[UnscannedFile]:
    with project.catalogue.begin_read() as session:
        return list_failures_and_skips(session)


def get_root_availability(project: Project) -> dict[str, bool]:
    with project.catalogue.begin_read() as session:
        roots = scan_roots.list_scan_roots(session)
        removed_directories = removal.list_removed_directories(session)
    return {
        root.path: not is_disconnected(Path(root.path))
        for root in sorted(roots)
        if Path(root.path) not in removed_directories
    }
