"""The record of listed files without a result, so that they never read as an absence."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path

from app.catalogue.index.chunks import refresh_image_rows
from app.catalogue.queries.effort import timestamps, unscanned
from app.catalogue.queries.files import get_or_create_root_id
from app.domain.scanning import FileRecord
from app.domain.text import encode_path
from app.media.discovery import ListedFile, SkippedFile
from app.workflows.project.lifecycle import Project
from app.workflows.scanning.listing import (
    PATHS_PER_QUERY,
    FileListing,
    list_pending_files,
    record_skips,
)
from app.workflows.scanning.store import ScanStore


def begin_scan(
    store: ScanStore, listing: FileListing, keep_existing_results: bool = False
) -> list[FileRecord]:
    """Prepare the roots of `listing`, record its unread files, and return its pending ones."""
    store.prepare_roots(listing.images)
    pending = store.select_pending_files(listing, keep_existing_results)
    for root, unread in pending.unread.items():
        record_listing(store, root, [*unread, *listing.skipped[root]])
    return pending.files


def iterate_unread_entries(
    project: Project, root: Path, entries: Iterable[ListedFile | SkippedFile]
) -> Iterator[ListedFile | SkippedFile]:
    """Yield the skips among `entries` of `root`, and the images with no result from any model."""
    for batch in batched(entries, PATHS_PER_QUERY, strict=False):
        yield from (entry for entry in batch if isinstance(entry, SkippedFile))
        listing = FileListing({root: [entry for entry in batch if isinstance(entry, ListedFile)]})
        yield from list_pending_files(project, listing, model_digests=None).unread[root]


def record_listing(
    store: ScanStore, root: Path, entries: Iterable[ListedFile | SkippedFile]
) -> None:
    """Store `entries`, which are all the skipped and unread files that `root` holds.

    Call this after `store.prepare_roots` and before the scan, so that the record survives a crash.
    """
    project = store.project
    with project.catalogue.begin_write() as session:
        root_id = get_or_create_root_id(session, encode_path(root), store.displaced_root_ids)
        unscanned.clear_pending_files(session, Path(encode_path(root)))
    skips: list[SkippedFile] = []

    def iterate_images() -> Iterator[ListedFile]:
        for entry in entries:
            if isinstance(entry, ListedFile):
                yield entry
            else:
                skips.append(entry)

    for batch in batched(iterate_images(), PATHS_PER_QUERY, strict=False):
        with project.catalogue.begin_write() as session:
            unscanned.add_pending_files(
                session, root_id, ((encode_path(file.path), file.size) for file in batch)
            )
    record_skips(project, FileListing({root: []}, {root: skips}), store.displaced_root_ids)


def close_listing(project: Project) -> None:
    """Forget the files that a finished scan has read, and check their inherited corrections."""
    with project.catalogue.begin_write() as session:
        unscanned.prune_pending_files(session)
        refresh_image_rows(session, timestamps.end_obsolete_corrections(session))
