"""Storage of the images whose entry in a MegaDetector file has a non-finite value."""

from collections.abc import Container
from pathlib import Path

from app.catalogue.queries.files import find_locations
from app.catalogue.queries.privacy import record_person_labels
from app.domain.scanning import INVALID_BOX_FAILURE, FileRecord
from app.errors import UserError
from app.media.discovery import ListedFile
from app.workflows.annotation.examples import identify_image_file, register_image
from app.workflows.project.lifecycle import Project
from app.workflows.scanning.listing import FileListing, exclude_removed_files
from app.workflows.scanning.store import ScanStore


def record_invalid_entries(
    store: ScanStore, root: Path, files: list[ListedFile], private_paths: Container[str]
) -> None:
    """Store `files` as failures, and make those with a path in `private_paths` private.

    A file that has an earlier result keeps it.
    """
    if not files:
        return
    project = store.project
    records = []
    for file in exclude_removed_files(project, FileListing({root: files})).images[root]:
        path = root / file.path
        sha256 = _record_private_image(project, path) if file.path in private_paths else None
        with project.catalogue.begin_read() as session:
            has_result = any(location.image_id for location in find_locations(session, path))
        if not has_result:
            records.append(
                FileRecord(
                    root, file.path, file.size, file.modified_ns, sha256, INVALID_BOX_FAILURE
                )
            )
    store.commit_records(store.register_scan([root]), records, {})


def _record_private_image(project: Project, path: Path) -> str | None:
    """Make the image at `path` private. Return its checksum, or None if it is unreadable."""
    try:
        file = identify_image_file(project, path)
    except UserError:
        return None
    with project.catalogue.begin_write() as session:
        record_person_labels(session, [register_image(session, file)], keep_decisions=True)
    return file.record.sha256
