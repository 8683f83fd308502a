"""Matching a field sheet to the project's deployments, and importing it as one undoable edit."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from app.catalogue.queries import stations
from app.domain import deployments, survey
from app.domain.field_sheet import (
    FieldSheet,
    FieldSheetImportSummary,
    FieldSheetPreview,
    StationUpdate,
)
from app.domain.text import format_count, make_fuzzy_key, make_name_key
from app.ecology.covariates import select_covariates
from app.errors import UserError
from app.formats.field_sheet import parser, reader, values
from app.workflows.project.lifecycle import Project
from app.workflows.survey.record_merging import merge_station_records

# About 1 km. Rows farther apart suggest that a column such as Site names an area, not a station.
MAX_STATION_SPAN_DEGREES = 0.01
_MONTH_PATTERN = "|".join(f"{month}|{month[:3]}" for month in values.MONTH_NAMES)
# Directory names that denote a date or a visit, and so do not distinguish two stations.
# `site 1` and a bare `2` may denote an area, so they must not match.
_VISIT_PATTERN = re.compile(
    r"\b(?:(?:visit|round|check|trip|season|week|month|year|download|batch)(?: \d+)?"
    rf"|{_MONTH_PATTERN}"
    r"|(?:\d\d? ){0,2}(?:19|20)\d\d(?:\d{4}|(?: \d\d?){0,2}))\b"
)

parse_typed_record = parser.parse_typed_record


def preview_field_sheet(
    project: Project, path: Path, date_order: survey.DateOrder | None = None
) -> FieldSheetPreview:
    """Parse and check the field sheet at `path`, and match it to `project` without changing it."""
    with project.catalogue.begin_read() as session:
        sites = stations.get_deployment_sites(session)
        stored_records = _group_records_by_station(stations.list_deployment_records(session))
    scanned_names = {site.station for site in sites.values()}
    name_parts = {part for name in scanned_names for part in (name, *name.split("/"))}
    field_sheet = parser.read_field_sheet(path, date_order, name_parts | stored_records.keys())
    # A stored station without images takes precedence over a directory with a similar name.
    pending_keys = {make_fuzzy_key(name) for name in stored_records.keys() - scanned_names}
    known_names = stored_records.keys() | {
        name for name in scanned_names if make_fuzzy_key(name) not in pending_keys
    }
    resolved_names = _resolve_station_names(
        (record.station for record in field_sheet.rows.values()), sorted(known_names)
    )
    field_sheet.rows = {
        row_number: replace(record, station=resolved_names[record.station])
        for row_number, record in field_sheet.rows.items()
    }
    for row_number, error in _find_row_conflicts(field_sheet, stored_records).items():
        field_sheet.errors[row_number] = error
        del field_sheet.rows[row_number]
    records = list(field_sheet.rows.values())
    updates = _plan_station_updates(stored_records, records)
    moved_stations = [name for name, update in updates.items() if _has_distant_records(update)]
    return FieldSheetPreview(
        field_sheet,
        _match_deployments(records, sites),
        sites,
        updates,
        moved_stations,
        covariate_names=select_covariates(records, is_exact=True).names,
        location_covariate_names=select_covariates(records, is_exact=False).withheld_names,
    )


def is_field_sheet(path: Path) -> bool:
    """Return whether `path` has a table of stations, which a label file of its suffix has not."""
    return reader.has_station_headings(path)


def validate_preview(preview: FieldSheetPreview) -> None:
    if cell := preview.field_sheet.ambiguous_date:
        dates = (f"{date:%d %B %Y}" for date in dict.fromkeys(cell.date_candidates.values()))
        raise UserError(
            f"“{cell.text}” in row {cell.row_number} could be {' or '.join(dates)}. Say which "
            f"with --date-order {' or '.join(cell.date_candidates)}."
        )
    if errors := preview.field_sheet.errors:
        others = (
            f", and {format_count(len(errors) - 1, 'other row')} too" if len(errors) > 1 else ""
        )
        raise UserError(
            f"Row {min(errors)} is wrong ({errors[min(errors)]}){others}. Correct the field sheet "
            "and import it again."
        )


def import_field_sheet(project: Project, preview: FieldSheetPreview) -> FieldSheetImportSummary:
    """Apply `preview` atomically. Its rows replace only the stored rows that they overlap."""
    validate_preview(preview)
    with project.history.record_edit("Import a field sheet") as session:
        stored_records = _group_records_by_station(stations.list_deployment_records(session))
        updates = _plan_station_updates(stored_records, preview.field_sheet.rows.values())
        changed_records = {
            name: update.records for name, update in updates.items() if update.has_changes
        }
        stations.replace_field_sheet_rows(session, changed_records)
        stations.assign_stations(session, preview.station_assignments, is_manual=False)
    return FieldSheetImportSummary(
        row_count=len(preview.field_sheet.rows),
        station_count=len(updates),
        replaced_count=sum(len(update.replaced_records) for update in updates.values()),
        has_changes=bool(changed_records or preview.station_assignments),
    )


def match_new_deployments(project: Project) -> None:
    """Assign the deployments that scans added, even crashed scans, to field sheet stations."""
    with project.catalogue.begin_write() as session:
        assignments = _match_deployments(
            stations.list_deployment_records(session), stations.get_deployment_sites(session)
        )
        stations.assign_new_deployments(session, assignments)


def _plan_station_updates(
    stored_records: Mapping[str, Sequence[survey.DeploymentRecord]],
    records: Iterable[survey.DeploymentRecord],
) -> dict[str, StationUpdate]:
    return {
        name: merge_station_records(stored_records.get(name, ()), station_records)
        for name, station_records in _group_records_by_station(records).items()
    }


def _has_distant_records(update: StationUpdate) -> bool:
    origin = next((added.coordinates for added in update.added_records if added.coordinates), None)
    return origin is not None and any(
        math.dist(origin, record.coordinates or origin) > MAX_STATION_SPAN_DEGREES
        for record in update.records
    )


def _resolve_station_names(names: Iterable[str], known_names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to its spelling in `known_names`, or else to its first one in `names`.

    An exact match takes precedence over one that ignores case, and that over a unique fuzzy match.
    """
    known_by_key = defaultdict(list)
    for known_name in known_names:
        known_by_key[make_fuzzy_key(known_name)].append(known_name)
    first_spellings: dict[str, str] = {}
    resolved_names = {}
    for name in names:
        fuzzy_matches = known_by_key[make_fuzzy_key(name)]
        matches = [match for match in fuzzy_matches if match == name] or [
            match for match in fuzzy_matches if make_name_key(match) == make_name_key(name)
        ]
        resolved_names[name] = (
            (matches or fuzzy_matches)[0]
            if matches or len(fuzzy_matches) == 1
            else first_spellings.setdefault(make_fuzzy_key(name), name)
        )
    return resolved_names


def _match_deployments(
    records: Sequence[survey.DeploymentRecord], sites: Mapping[int, deployments.DeploymentSite]
) -> dict[int, str]:
    """Return the station in `records` to which each deployment in `sites` should move, by id.

    The directory `2026/ridge/cam1` matches the station `ridge`, and so does `cam1` if `records`
    name it as that station's camera. A deployment is omitted if it matches several stations, or if
    its station name occurs in several areas (parent directories).
    """
    stations_by_key, stations_by_camera = defaultdict(set), defaultdict(set)
    areas_by_station: dict[str, set[str]] = defaultdict(set)
    for record in records:
        stations_by_key[make_fuzzy_key(record.station)].add(record.station)
        stations_by_camera[make_fuzzy_key(record.camera)].add(record.station)
    # The first of two equal names stays `cam1`, and the other becomes `siteB/cam1`.
    namesakes = defaultdict(list)
    for site in sites.values():
        namesakes[site.camera.partition("/")[2]].append(site.camera)
    assignments = {}
    for deployment_id, site in sites.items():
        site_key = make_fuzzy_key(site.station)
        is_assigned = site.station in stations_by_key.get(site_key, ())
        # An assigned deployment keeps its directory in its camera name, which gives the area.
        path = site.camera if is_assigned else site.station
        matches = _find_stations_in_path(path, stations_by_key)
        if not matches and namesakes[path]:
            matches = _find_stations_in_path(f"{Path(site.root_path).name}/{path}", stations_by_key)
        camera_stations = stations_by_camera[site_key] - {
            station
            for namesake in namesakes[path]
            for station, _ in _find_stations_in_path(namesake, stations_by_key)
        }
        if is_assigned:
            areas_by_station[site.station] |= {
                area for station, area in matches if station == site.station
            }
        elif len(matches) == 1:
            assignments[deployment_id], area = matches[0]
            areas_by_station[assignments[deployment_id]].add(area)
        elif not matches and len(stations_by_camera[site_key]) == len(camera_stations) == 1:
            (assignments[deployment_id],) = camera_stations
    return {
        deployment_id: station
        for deployment_id, station in assignments.items()
        if len(areas_by_station[station]) < 2
    }


def _find_stations_in_path(
    path: str, stations_by_key: Mapping[str, set[str]]
) -> list[tuple[str, str]]:
    """Return `(station, area)` for every station named by consecutive components of `path`.

    The area is the fuzzy key of the preceding components, without dates and visit numbers.
    """
    parts = path.split("/")
    area_parts = [
        _VISIT_PATTERN.sub("", " ".join(re.findall(r"\d+|[^\W\d_]+", part.lower())))
        for part in parts
    ]
    return [
        (station, make_fuzzy_key(" ".join(area_parts[:start])))
        for start in range(len(parts))
        for end in range(start, len(parts))
        for station in stations_by_key.get(make_fuzzy_key(" ".join(parts[start : end + 1])), ())
    ]


def _group_records_by_station(
    records: Iterable[survey.DeploymentRecord],
) -> dict[str, list[survey.DeploymentRecord]]:
    groups: dict[str, list[survey.DeploymentRecord]] = {}
    for record in records:
        groups.setdefault(record.station, []).append(record)
    return groups


def _find_row_conflicts(
    field_sheet: FieldSheet, stored_records: Mapping[str, Sequence[survey.DeploymentRecord]]
) -> dict[int, str]:
    rows = field_sheet.rows
    errors = _find_overlapping_rows(rows) | _find_distant_rows(rows)
    # A station's effort comes either from its dated rows or from its images, never from both.
    dated_stations = {
        record.station for record in chain(rows.values(), *stored_records.values()) if record.dates
    }
    return errors | {
        row_number: "retrieval is empty: give the day on which its card was last read"
        for row_number in field_sheet.unretrieved_row_numbers & rows.keys()
        if rows[row_number].station in dated_stations
    }


def _find_overlapping_rows(rows: dict[int, survey.DeploymentRecord]) -> dict[int, str]:
    """Return an error for each row that starts before an earlier row of the same camera ends."""
    intervals = sorted(
        (
            survey.to_epoch_seconds(row.dates[0]),
            survey.to_epoch_seconds(row.dates[1]),
            row_number,
            row.dates[0],
        )
        for row_number, row in rows.items()
        if row.dates
    )
    errors = {}
    latest_ends: dict[tuple[str, str], tuple[int, int]] = {}  # camera -> (end time, row number)
    for _, end_time, row_number, setup_date in intervals:
        camera = rows[row_number].station, make_fuzzy_key(rows[row_number].camera)
        # One row often ends on the day the next begins, so a bare setup date counts as 23:00.
        if (
            camera in latest_ends
            and survey.to_epoch_seconds(setup_date, default_hour=23) < latest_ends[camera][0]
        ):
            errors[row_number] = (
                f"its dates overlap those of row {latest_ends[camera][1]}: if these are two "
                "cameras, name them in a Camera column"
            )
        row_end = end_time, row_number
        latest_ends[camera] = max(latest_ends.get(camera, row_end), row_end)
    return errors


def _find_distant_rows(rows: dict[int, survey.DeploymentRecord]) -> dict[int, str]:
    errors = {}
    first_rows: dict[str, tuple[int, tuple[float, float]]] = {}
    for row_number, row in rows.items():
        if row.coordinates:
            first_number, origin = first_rows.setdefault(row.station, (row_number, row.coordinates))
            if math.dist(origin, row.coordinates) > MAX_STATION_SPAN_DEGREES:
                errors[row_number] = (
                    f"it lies far from row {first_number}, yet both are at “{row.station}”: give "
                    "each place a name of its own, under the heading Station"
                )
    return errors
