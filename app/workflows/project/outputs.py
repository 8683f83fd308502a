"""Writing a file that the user named, without destroying what is there.

An existing file is replaced if the project wrote it and it has not changed, or if `overwrite` is
set. An image, a video or a part of any project is never replaced.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from app.catalogue.queries.files import find_locations
from app.errors import OutputExistsError, UserError, require_parent_directory
from app.media.originals import may_be_original
from app.workflows.project import output_records
from app.workflows.project.lifecycle import Project, is_project_data
from detector.utils.atomic_io import delete_temporary_files, write_atomically


def check_output_file(project: Project | None, path: Path, overwrite: bool = False) -> None:
    """Check that `path` may be written. Without a `project`, any existing file needs `overwrite`.

    Raises:
        OutputExistsError: If `path` may be written only with `overwrite`.
        UserError: If `path` may not be written at all.
    """
    path = path.resolve()
    require_parent_directory(path)
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a folder or a device. Give a file name.")
    require_outside_project_data(path)
    is_scanned = project is not None and bool(project.run_query(find_locations, path))
    if not is_scanned and (not path.exists() or (project and _is_recorded_output(project, path))):
        return
    if is_scanned or may_be_original(path):
        raise UserError(
            f"Cannot write {path}: it could be an original photo or video. Choose another name."
        )
    if not overwrite:
        reason = ", and this project did not write it or it has changed since" if project else ""
        raise OutputExistsError(f"{path} already exists{reason}.")


@contextmanager
def write_output_file(
    project: Project | None, path: Path, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success, subject to `check_output_file`."""
    path = path.resolve()
    initial_state = get_file_state(path)
    check_output_file(project, path, overwrite)
    delete_temporary_files(path.parent, path.name)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        if project is not None:
            # Record it first, so that a crash cannot leave an output without its record.
            key = output_records.compute_record_key(path.name, temporary_path)
            output_records.add_record(project, key)
        if get_file_state(path) != initial_state:
            check_output_file(project, path, overwrite)


def require_outside_project_data(path: Path) -> None:
    if is_project_data(path):
        raise UserError(f"Cannot write {path}: it is a part of a project. Choose another name.")


def get_file_state(path: Path) -> tuple[int, int] | None:
    """Return the size and modification time of `path`, or None if it does not exist."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.lstat()
        return status.st_size, status.st_mtime_ns
    return None


def _is_recorded_output(project: Project, path: Path) -> bool:
    key = output_records.compute_record_key(path.name, path)
    return output_records.is_recorded(project, key, path)
