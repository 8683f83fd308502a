"""Records of the outputs that a project wrote, which are the only ones that it replaces unasked.

A record is a small file, named by a hash of the output's name and contents, so it is valid wherever
the output moves and void once that changes. It holds the directory of the project that wrote it.
Records are not catalogue rows, because a read-only or locked project can be exported too.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

lazy from platformdirs import user_state_path

from app.catalogue.lock import is_lock_held
from app.catalogue.settings import get_project_id
from app.workflows.project.lifecycle import RECORD_DIRECTORY_NAME, Project, is_project


def compute_record_key(name: str, content_path: Path) -> str:
    """Return the key of an output called `name` that has the contents of `content_path`."""
    with content_path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(name))).hexdigest()[:32]


def is_recorded(project: Project, key: str, output_path: Path) -> bool:
    """Return whether `project` wrote the output `key`, which is at the resolved `output_path`.

    A moved project keeps its outputs. A copy has only those that were copied inside its directory.
    """
    for directory in _list_record_directories(project):
        with suppress(OSError, ValueError):
            writer_directory = Path(os.fsdecode((directory / key).read_bytes()))
            if (
                output_path.is_relative_to(project.directory)
                or not is_project(writer_directory)
                or writer_directory.samefile(project.directory)
            ):
                return True
    return False


def add_record(project: Project, key: str) -> None:
    """Record the output `key`. If that is impossible, replacing it will need a confirmation."""
    project_directory, user_directory = _list_record_directories(project)
    directory = project_directory if is_lock_held(project.catalogue.path) else user_directory
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / key).write_bytes(os.fsencode(project.directory))


def _list_record_directories(project: Project) -> tuple[Path, Path]:
    """Return the project's record directory, and the user's, for exports without the lock."""
    project_id = project.run_query(get_project_id)
    return (
        project.directory / RECORD_DIRECTORY_NAME,
        user_state_path("RareCam", appauthor=False) / "outputs" / project_id,
    )
