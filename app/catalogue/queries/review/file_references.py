"""Finds the scanned image that a row of a user's table refers to."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select
from sqlalchemy.orm import Session

from app.catalogue.queries.common import is_in
from app.catalogue.tables.deployments import Deployment, Station
from app.catalogue.tables.files import FileLocation, Image, ScanRoot
from app.domain.review.answers import FileMatch, FileReference
from app.domain.text import make_name_key

# Covers a change of time zone in Timelapse, but not the time between two cards.
_CLOCK_TOLERANCE = timedelta(days=1)


def resolve_file_references(
    session: Session, references: Collection[FileReference]
) -> dict[FileReference, FileMatch]:
    """Match each of `references` by its path below a scan root, or else by the end of its path.

    Separators, case and Unicode normalization may differ. The other fields of a reference decide
    between several matches, and its checksum finds a file that has since moved.
    """
    rows_by_path = defaultdict(list)
    for row in _fetch_rows(session, is_in(FileLocation.path, {item.path for item in references})):
        rows_by_path[row.path].append(row)
    matches = {item: rows_by_path[item.path] for item in references}
    if unmatched := [item for item, rows in matches.items() if not rows]:
        matches |= _match_path_suffixes(session, unmatched)
    if checksums := {item.sha256 for item, rows in matches.items() if not rows and item.sha256}:
        rows_by_checksum = {
            row.sha256: [row] for row in _fetch_rows(session, is_in(Image.sha256, checksums))
        }
        matches = {
            item: rows or rows_by_checksum.get(item.sha256, []) for item, rows in matches.items()
        }
    return {item: _choose_match(item, rows) for item, rows in matches.items()}


def _match_path_suffixes(
    session: Session, references: list[FileReference]
) -> dict[FileReference, list[Row[Any]]]:
    names = {_make_path_key(item.path).rpartition("/")[2] for item in references}
    location_ids = [
        location_id
        for location_id, path in session.connection().execute(
            select(FileLocation.id, FileLocation.path)
        )
        if _fold_text(path.rpartition("/")[2]) in names
    ]
    rows_by_suffix, rows_by_relative_path = defaultdict(list), defaultdict(list)
    for row in _fetch_rows(session, is_in(FileLocation.id, location_ids)):
        rows_by_relative_path[_make_path_key(row.path)].append(row)
        for suffix in _list_suffixes(_make_path_key(f"{row.root_path}/{row.path}")):
            rows_by_suffix[suffix].append(row)
    matches = {}
    for item in references:
        key = _make_path_key(item.path)
        matches[item] = rows_by_relative_path.get(key) or rows_by_suffix.get(key) or []
        if not matches[item]:
            # The drive may have had another mount point. The root's own name must still agree.
            suffixes = _list_suffixes(key)
            matches[item] = [
                row
                for suffix in suffixes
                for row in rows_by_relative_path.get(suffix, ())
                if f"{_make_path_key(row.root_path).rpartition('/')[2]}/{suffix}" in suffixes
            ]
    return matches


def _choose_match(reference: FileReference, rows: list[Row[Any]]) -> FileMatch:
    if rows and reference.capture_intervals is not None:
        # Another season's card has the same file names, but not the same root name or time.
        tolerance = timedelta() if reference.root_name else _CLOCK_TOLERANCE
        rejected_time = rows[0].taken_at
        rows = [
            row
            for row in rows
            if row.taken_at is None
            or reference.matches_time(row.taken_at, tolerance)
            or _has_root_name(row, reference)
        ]
        if not rows:
            return FileMatch(0, None, rejected_time)
    preferences: tuple[Callable[[Row[Any]], bool], ...] = (
        lambda row: row.sha256 == reference.sha256,
        lambda row: _has_root_name(row, reference),
        lambda row: reference.matches_time(row.taken_at),
        lambda row: _make_path_key(row.root_path) == _make_path_key(reference.directory),
        lambda row: make_name_key(row.station) == make_name_key(reference.station),
    )
    for is_preferred in preferences:
        if len(rows) > 1:
            rows = list(filter(is_preferred, rows)) or rows
    # A reused card has had several files at one path. A person opens the one that is there now.
    current_paths = {(row.root_path, row.path) for row in rows if not row.replaced}
    rows = [
        row for row in rows if not (row.replaced and (row.root_path, row.path) in current_paths)
    ]
    image_ids = {row.image_id for row in rows}
    return FileMatch(len(image_ids), image_ids.pop() if len(image_ids) == 1 else None)


def _has_root_name(row: Row[Any], reference: FileReference) -> bool:
    suffix = _make_path_key(f"{reference.root_name}/{reference.path}")
    return bool(reference.root_name) and suffix in _list_suffixes(
        _make_path_key(f"{row.root_path}/{row.path}")
    )


def _fetch_rows(session: Session, condition: ColumnElement[bool]) -> list[Row[Any]]:
    query = (
        select(
            FileLocation.path,
            FileLocation.image_id,
            FileLocation.replaced,
            Image.taken_at,
            ScanRoot.path.label("root_path"),
            Station.name.label("station"),
            func.coalesce(FileLocation.sha256, Image.sha256).label("sha256"),
        )
        .select_from(FileLocation)
        .join(ScanRoot, ScanRoot.id == FileLocation.root_id)
        .join(Deployment, Deployment.id == FileLocation.deployment_id)
        .join(Station, Station.id == Deployment.station_id)
        .outerjoin(Image, Image.id == FileLocation.image_id)
        .where(condition)
    )
    return list(session.connection().execute(query))


def _fold_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _make_path_key(path: str) -> str:
    parts = _fold_text(path).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def _list_suffixes(path_key: str) -> list[str]:
    parts = path_key.split("/")
    return ["/".join(parts[index:]) for index in range(len(parts))]
