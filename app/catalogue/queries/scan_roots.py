"""Queries on the stored paths of scan roots, the directories that were scanned."""

import os
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.catalogue.tables.files import ScanRoot
from app.domain.text import encode_path


class ScanRootRecord(NamedTuple):
    id: int
    path: str
    former_path: str | None  # before the last relink
    relative_path: str | None  # from the project directory; None if it is on another drive


def list_scan_roots(session: Session) -> list[ScanRootRecord]:
    query = select(ScanRoot.id, ScanRoot.path, ScanRoot.former_path, ScanRoot.from_project)
    return [ScanRootRecord(*row) for row in session.execute(query)]


def move_scan_root(session: Session, root_id: int, path: str, project_directory: Path) -> None:
    root = session.get_one(ScanRoot, root_id)
    root.former_path, root.path = root.path, path
    root.changed_ns = None  # a copy of the files has other status change times
    update_relative_path(session, root_id, project_directory)


def update_relative_path(session: Session, root_id: int, project_directory: Path) -> None:
    """Store the path from `project_directory` to `root_id`, which finds the root if both move."""
    root = session.get_one(ScanRoot, root_id)
    try:
        root.from_project = Path(
            os.path.relpath(root.path, encode_path(project_directory))
        ).as_posix()
    except ValueError:  # The two are on different Windows drives.
        root.from_project = None


def get_change_time(session: Session, root_path: str) -> int | None:
    return session.scalar(select(func.max(ScanRoot.changed_ns)).filter_by(path=root_path))


def advance_change_time(session: Session, root_path: str, changed_ns: int) -> None:
    for root in session.scalars(select(ScanRoot).filter_by(path=root_path)):
        root.changed_ns = max(root.changed_ns or 0, changed_ns) or None
