"""Editing, splitting, merging and removing the rows of the deployment table, each as one undo step.

Only the catalogue changes. Images keep their results, labels and corrected times.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate, chain
from pathlib import Path

from app.catalogue.database import Session
from app.catalogue.queries import stations
from app.catalogue.queries.deployments import membership, removal, sources
from app.domain.deployments import DeploymentFile, DeploymentQuestion, DeploymentRow
from app.domain.field_sheet import records_overlap
from app.domain.survey import DeploymentRecord
from app.domain.text import encode_path, make_name_key, normalize_name
from app.errors import UserError
from app.workflows.project.lifecycle import Project, wrap_query
from app.workflows.survey import record_intervals
from app.workflows.survey.camera_matching import settle_deployments
from app.workflows.survey.deployment_table import (
    TableEntry,
    build_table,
    get_entry,
    list_row_files,
)
from app.workflows.survey.file_assignment import DeploymentResolver, reassign_copies

list_removed_directories = wrap_query(removal.list_removed_directories)


def edit_row(project: Project, row: DeploymentRow, edited: DeploymentRow) -> None:
    """Give `row` the station, camera, serial number, coordinates, dates and downtime of `edited`.

    A season whose station, camera or serial number changes becomes a deployment of its own.
    """
    table = build_table(project)
    entry = get_entry(table, row)
    camera = normalize_name(edited.camera)
    has_new_station = make_name_key(edited.station) != make_name_key(row.station)
    has_new_camera = camera != row.camera
    if row.deployment_id and not camera:
        raise UserError("A camera that has photos needs a name. Type one.")
    if edited.serial_number != row.serial_number and not row.deployment_id:
        raise UserError("A row without photos has no serial number. Put it under Camera instead.")
    with project.history.record_edit(f"Edit the deployment at {row.station}") as session:
        station = _resolve_station(session, edited.station, row.station)
        if row.deployment_id and (
            has_new_station or has_new_camera or edited.serial_number != row.serial_number
        ):
            deployment_id = _isolate_row(session, table, entry)
            stations.assign_stations(session, {deployment_id: station}, is_manual=True)
            if has_new_camera:
                sources.set_camera(session, deployment_id, camera)
            sources.set_serial_number(session, deployment_id, normalize_name(edited.serial_number))
        stored = stations.get_records_by_id(session).get(row.record_id or 0)
        if stored and not (has_new_station or has_new_camera):
            camera = stored.camera
        elif row.deployment_id and not (stored and stored.camera):
            camera = camera if _has_other_cameras(table, station, [row]) else ""
        record = DeploymentRecord(
            station,
            camera,
            edited.coordinates,
            edited.dates,
            edited.downtime,
            covariates=stored.covariates if stored else frozendict(),
        )
        # The other cameras that share the field sheet row keep it.
        is_detached = (has_new_station or has_new_camera) and _is_record_shared(table, row, [row])
        record_id = None if is_detached else row.record_id
        if record == DeploymentRecord(station, camera) and row.deployment_id:
            stations.delete_records(session, [record_id] if record_id else [])
        elif record != stored:
            _save_checked_record(session, record_id, record)


def add_row(project: Project, record: DeploymentRecord) -> None:
    """Add `record` as a field sheet row, as for another season or a camera without images."""
    with project.history.record_edit("Add a deployment") as session:
        station = _resolve_station(session, record.station)
        camera = normalize_name(record.camera)
        _save_checked_record(session, None, replace(record, station=station, camera=camera))


def split_row(
    project: Project, row: DeploymentRow, at: datetime | DeploymentFile, station: str = ""
) -> int:
    """Make the files of `row` from `at` onwards a new deployment, and return their number.

    It is at `station`, or if that is empty, at the same one. The field sheet row is divided too.
    """
    files = list_row_files(project, row)
    is_later = _mask_later_files(files, at)
    earlier_files = [file for file, flag in zip(files, is_later, strict=True) if not flag]
    later_files = [file for file, flag in zip(files, is_later, strict=True) if flag]
    if not row.deployment_id or not earlier_files or not later_files:
        raise UserError(
            f"{row.station} has no files {'from' if earlier_files else 'before'} "
            f"{at if isinstance(at, datetime) else at.path}. Choose a point between two files."
        )
    selection = membership.FileSelection(
        [file.image_id for file in later_files if file.image_id],
        [file.location_id for file in later_files if not file.image_id],
    )
    # After a clock reset, only the last time before the split is within the row's dates.
    times = [at] if isinstance(at, datetime) else [at.timestamp, earlier_files[-1].timestamp]
    is_shared = _is_record_shared(build_table(project), row, [row])
    with project.history.record_edit(f"Split the deployment at {row.station}") as session:
        part_id = membership.split_deployment(session, row.deployment_id, selection)
        station = _resolve_station(session, station or row.station)
        stations.assign_stations(session, {part_id: station}, is_manual=True)
        record = stations.get_records_by_id(session).get(row.record_id or 0)
        if record and not is_shared:
            inner_times = (
                time for time in times if time and record_intervals.holds_time(record, time)
            )
            if time := next(inner_times, None):
                first, second = record_intervals.split_record(record, time)
                if station != row.station:
                    second = replace(
                        second, station=station, coordinates=None, covariates=frozendict()
                    )
                stations.save_record(session, row.record_id, first)
                stations.save_record(session, None, second)
    return selection.file_count


def merge_rows(project: Project, rows: Sequence[DeploymentRow]) -> str:
    """Make `rows` one deployment at the station of the first, and return that station.

    Field sheet rows that overlap or touch become one. So do seasons of a single deployment, with
    the time between them as downtime.
    """
    table = build_table(project)
    with project.history.record_edit(f"Merge deployments into {rows[0].station}") as session:
        _merge_rows(session, table, rows)
    return rows[0].station


def answer_questions(
    project: Project, questions: Sequence[DeploymentQuestion], is_same: bool
) -> None:
    """Merge the newer deployment of each question into the older one, or close the questions."""
    if not is_same:
        with project.history.record_edit("Keep deployments apart") as session:
            sources.delete_questions(session, [question.id for question in questions])
        return
    table = build_table(project)
    groups: dict[int, list[int]] = {}  # by deployment id: all the ids to be merged with it
    for question in questions:
        ids = question.other_deployment_id, question.deployment_id
        group = list(dict.fromkeys(chain.from_iterable(groups.get(id, [id]) for id in ids)))
        groups |= dict.fromkeys(group, group)
    with project.history.record_edit("Merge deployments") as session:
        for merged_ids in dict.fromkeys(map(tuple, groups.values())):
            rows = [
                entry.row for id in merged_ids for entry in table if entry.row.deployment_id == id
            ]
            _merge_rows(session, table, rows)


def remove_row(project: Project, row: DeploymentRow) -> int:
    """Take the files and the field sheet row of `row` out of the survey. Return the file count."""
    table = build_table(project)
    selection = get_entry(table, row).selection
    with project.history.record_edit(f"Remove the deployment at {row.station}") as session:
        removal.remove_files(session, selection)
        if row.record_id and not _is_record_shared(table, row, [row]):
            stations.delete_records(session, [row.record_id])
        if row.deployment_id:
            membership.delete_empty_deployments(session, [row.deployment_id])
        for directory in row.directories:
            if not removal.has_files(session, directory):
                removal.remove_directory(session, directory)
    return selection.file_count


def remove_directory(project: Project, directory: Path) -> int:
    """Take the files under `directory` out of the survey, and return their number.

    An image with a copy elsewhere stays, at the station of that copy. Field sheet rows stay too,
    for the station's right files.
    """
    directory = _resolve_directory(directory)
    with project.history.record_edit(f"Remove {directory}") as session:
        result = removal.remove_directory(session, directory)
        if not result.file_count and not result.skipped_count:
            raise UserError(
                f"No scanned file is in {directory}. See `rarecam deployments` for the folders."
            )
        reassign_copies(session, DeploymentResolver(), result, directory)
        settle_deployments(session)
    return result.file_count


def restore_directory(project: Project, directory: Path) -> None:
    """Let the next scan read the removed files under `directory`, which then have their labels."""
    directory = _resolve_directory(directory)
    with project.history.record_edit(f"Bring back {directory}") as session:
        if not removal.restore_directory(session, directory):
            raise UserError(f"Nothing in {directory} has been removed. Check the path.")


def _resolve_directory(directory: Path) -> Path:
    return Path(encode_path(directory.resolve()))


def _resolve_station(session: Session, name: str, current_name: str = "") -> str:
    """Return the stored spelling of `name`. If it is `current_name` respelled, store that."""
    if not make_name_key(name):
        raise UserError("A station needs a name. Type one.")
    if name != current_name and make_name_key(name) == make_name_key(current_name):
        stored_name = stations.get_or_create_station_name(session, name)
        if stored_name == current_name:
            stations.rename_station(session, current_name, normalize_name(name))
    return stations.get_or_create_station_name(session, name)


def _save_checked_record(session: Session, record_id: int | None, record: DeploymentRecord) -> None:
    for other_id, other in stations.get_records_by_id(session).items():
        if (
            other_id != record_id
            and record.dates
            and other.dates
            and records_overlap(record, other)
        ):
            raise UserError(
                f"{record.station} has a row from {other.dates[0]} to {other.dates[1]} already. "
                "Change the dates, name another camera, or merge the two."
            )
    stations.save_record(session, record_id, record)


def _is_record_shared(
    table: Sequence[TableEntry], row: DeploymentRow, selected_rows: Sequence[DeploymentRow]
) -> bool:
    """Return whether a row of `table` outside `selected_rows` has the field sheet row of `row`."""
    keys = {selected.key for selected in selected_rows}
    return row.record_id is not None and any(
        entry.row.record_id == row.record_id and entry.row.key not in keys for entry in table
    )


def _has_other_cameras(
    table: Sequence[TableEntry], station: str, rows: Sequence[DeploymentRow]
) -> bool:
    cameras = {row.camera for row in rows}
    return any(entry.row.station == station and entry.row.camera not in cameras for entry in table)


def _count_seasons(table: Sequence[TableEntry], deployment_id: int) -> int:
    return sum(entry.row.deployment_id == deployment_id for entry in table)


def _isolate_row(session: Session, table: Sequence[TableEntry], entry: TableEntry) -> int:
    """Return the id of a deployment with just the files of `entry`, splitting it off if needed."""
    deployment_id = entry.row.deployment_id
    assert deployment_id, f"row {entry.row.key} has no deployment"
    if _count_seasons(table, deployment_id) == 1:
        return deployment_id
    return membership.split_deployment(session, deployment_id, entry.selection)


def _merge_rows(
    session: Session, table: Sequence[TableEntry], rows: Sequence[DeploymentRow]
) -> None:
    if len({row.key for row in rows}) < 2:
        raise UserError("A merge needs two or more deployments. Choose another one too.")
    entries = [get_entry(table, row) for row in rows]
    station = rows[0].station
    target_id = _merge_files(session, table, entries, station)
    stored = stations.get_records_by_id(session)
    records = {
        row.record_id: stored[row.record_id]
        for row in rows
        if row.record_id and not _is_record_shared(table, row, rows)
    }
    if records:
        camera = stored[rows[0].record_id].camera if rows[0].record_id else ""
        if not camera and _has_other_cameras(table, station, rows):
            camera = rows[0].camera
        is_one_deployment = all(row.deployment_id in (target_id, None) for row in rows)
        joined = record_intervals.join_records(list(records.values()), is_one_deployment)
        stations.delete_records(session, list(records)[len(joined) :])
        for record_id, record in zip(records, joined, strict=False):
            stations.save_record(
                session, record_id, replace(record, station=station, camera=camera)
            )


def _merge_files(
    session: Session, table: Sequence[TableEntry], entries: Sequence[TableEntry], station: str
) -> int | None:
    """Put the files of `entries` in one deployment at `station`, and return its id."""
    target_id = None
    for entry in entries:
        source_id = entry.row.deployment_id
        if source_id is None or source_id == target_id:
            continue
        if target_id is None:
            target_id = (
                source_id if entry.row.station == station else _isolate_row(session, table, entry)
            )
            stations.assign_stations(session, {target_id: station}, is_manual=True)
        else:
            membership.merge_files(session, entry.selection, source_id, target_id)
    return target_id


def _mask_later_files(files: Sequence[DeploymentFile], at: datetime | DeploymentFile) -> list[bool]:
    """Mask `files` from `at` on. By time, a file without a usable time follows the one before."""
    if not isinstance(at, datetime):
        return [*accumulate((file.location_id == at.location_id for file in files), max)]
    times = [None if file.is_mistimed else file.timestamp for file in files]
    if not any(times):
        times = [file.timestamp for file in files]
    first_time = next(filter(None, times), datetime.min)
    filled_times = accumulate(times, lambda previous, time: time or previous, initial=first_time)
    return [time >= at for time in filled_times][1:]
