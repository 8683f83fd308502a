"""Writing an export that is a directory, without destroying what is there.

Its `EXPORT_MARKER` file holds the format and a checksum of every file, and the project's record of
that marker shows who wrote it. `overwrite` never deletes a file that no export wrote.
"""

import json
import os
import shutil
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.errors import OutputExistsError, UserError, require_parent_directory
from app.media.discovery import EXPORT_MARKER
from app.media.originals import may_be_original
from app.media.paths import decode_path, to_os_path
from app.workflows.project import output_records, outputs
from app.workflows.project.lifecycle import CATALOGUE_FILENAME, Project
from app.workflows.review.browse import list_scanned_directories
from detector.utils.atomic_io import (
    delete_temporary_files,
    make_temporary_path,
    replace_path,
    sync_file,
)

# File managers create these in any directory that they display.
_FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_output_directory(
    project: Project, directory: Path, export_format: str, overwrite: bool = False
) -> None:
    """Check that an export of `export_format` may be written to `directory`.

    Raises:
        OutputExistsError: If that needs `overwrite`, because `directory` is neither empty nor an
            unchanged export of `project` in the same `export_format`.
        UserError: If `directory` may not be written at all.
    """
    directory = directory.resolve()
    require_parent_directory(directory)
    outputs.require_outside_project_data(directory)
    if directory.exists() and not directory.is_dir():
        raise UserError(
            f"Cannot export to {directory}: it is a file, and this export is a folder. "
            "Choose another name."
        )
    # The directory's contents do not reveal this: it may be the empty mount point of an unplugged
    # drive, or an earlier export that was scanned.
    if any(
        decode_path(root).is_relative_to(directory) for root in list_scanned_directories(project)
    ):
        raise UserError(
            f"Cannot export to {directory}: it holds photos that were scanned. Choose "
            "another folder."
        )
    if (reason := _find_conflict(project, directory, export_format)) and not overwrite:
        raise OutputExistsError(f"The folder {directory} {reason}.")


@contextmanager
def write_output_directory(
    project: Project, directory: Path, export_format: str, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a staging directory whose files replace the export in `directory` on success."""
    directory = directory.resolve()
    check_output_directory(project, directory, export_format, overwrite)
    os_directory = to_os_path(directory)
    initial_states = _get_entry_states(os_directory)
    delete_temporary_files(os_directory.parent, directory.name)
    staging_directory = make_temporary_path(os_directory)
    try:
        staging_directory.mkdir()
        yield staging_directory
        _write_marker(project, staging_directory, export_format)
        # The user may have saved a file there during the export.
        if (states := _get_entry_states(os_directory)) != initial_states:
            check_output_directory(project, directory, export_format, overwrite)
        exported_names = _read_marker(os_directory)[1].keys()
        if states.keys() <= exported_names:
            _swap_directory(staging_directory, os_directory)
        else:
            _merge_directory(staging_directory, os_directory, exported_names)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _find_conflict(project: Project, directory: Path, export_format: str) -> str | None:
    """Return why replacing `directory` needs a confirmation, or None if it does not."""
    os_directory = to_os_path(directory)
    marker_format, manifest = _read_marker(os_directory)
    names = []
    for name in _iterate_entries(os_directory):
        path = os_directory / name
        if path.name == CATALOGUE_FILENAME or (
            name not in manifest and path.is_file() and may_be_original(path)
        ):
            raise UserError(
                f"Cannot export to {directory}: it holds {name}, which could be an original photo "
                "or a project. Choose a new folder."
            )
        names.append(name)
    if not names:
        return None
    if foreign_name := next((name for name in names if name not in manifest), None):
        return f"holds {foreign_name}, which no export wrote"
    key = output_records.compute_record_key(EXPORT_MARKER, os_directory / EXPORT_MARKER)
    if not output_records.is_recorded(project, key, directory):
        return "holds an export that this project has no record of"
    if marker_format != export_format:
        return "holds an export with another format or filter"
    for name in names:
        if _compute_checksum(os_directory / name) != manifest[name]:
            return f"holds {name}, which has changed since it was exported"
    return None


def _read_marker(directory: Path) -> tuple[str, dict[str, int]]:
    """Return the format and the checksums by name of the export in `directory`, or empty ones."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        marker = json.loads((directory / EXPORT_MARKER).read_bytes())
        return marker["format"], dict(marker["files"])
    return "", {}


def _write_marker(project: Project, directory: Path, export_format: str) -> None:
    manifest = {name: _compute_checksum(directory / name) for name in _iterate_entries(directory)}
    marker_path = directory / EXPORT_MARKER
    marker_path.write_text(
        json.dumps({"format": export_format, "files": manifest}), encoding="ascii"
    )
    key = output_records.compute_record_key(EXPORT_MARKER, marker_path)
    output_records.add_record(project, key)
    file_names = [EXPORT_MARKER, *(name for name in manifest if not name.endswith("/"))]
    if sys.platform != "win32" and len(file_names) > 100:
        os.sync()  # much faster than one fsync per file
    else:
        for name in file_names:
            sync_file(directory / name)


def _swap_directory(staging_directory: Path, directory: Path) -> None:
    backup_directory = make_temporary_path(directory)
    try:
        if directory.exists():
            replace_path(directory, backup_directory)
        replace_path(staging_directory, directory)
    except BaseException:
        if backup_directory.exists() and not directory.exists():
            replace_path(backup_directory, directory)
        raise
    shutil.rmtree(backup_directory, ignore_errors=True)


def _merge_directory(
    staging_directory: Path, directory: Path, exported_names: Collection[str]
) -> None:
    """Move the staged files in among the user's, and delete what remains of `exported_names`."""
    # The marker's names are not trusted to stay inside `directory`.
    stale_names = [name for name in _iterate_entries(directory) if name in exported_names]
    staged_names = dict.fromkeys(_iterate_entries(staging_directory))
    for name in staged_names:
        if (directory / name).is_symlink():
            (directory / name).unlink()
        if name.endswith("/"):
            (directory / name).mkdir(exist_ok=True)
        else:
            replace_path(staging_directory / name, directory / name)
    for name in reversed(stale_names):
        path = directory / name
        if name in staged_names:
            continue
        if not name.endswith("/") or path.is_symlink():
            path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()
    replace_path(staging_directory / EXPORT_MARKER, directory / EXPORT_MARKER)


def _iterate_entries(directory: Path) -> Iterator[str]:
    """Yield the relative paths under `directory`, parents first. A directory's ends in a slash."""
    for parent, directory_names, file_names in os.walk(directory):
        prefix = Path(parent).relative_to(directory)
        yield from (f"{(prefix / name).as_posix()}/" for name in directory_names)
        for name in file_names:
            if name not in (*_FILE_MANAGER_FILES, EXPORT_MARKER) and not name.startswith("._"):
                yield (prefix / name).as_posix()


def _get_entry_states(directory: Path) -> dict[str, tuple[int, int] | None]:
    return {name: outputs.get_file_state(directory / name) for name in _iterate_entries(directory)}


def _compute_checksum(path: Path) -> int:
    """Return the CRC-32 of the file `path`, or 0 for a directory."""
    checksum = 0
    if path.is_file():
        with path.open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
    return checksum
