"""The table of deployments, in which each one is joined with the field sheet rows of its images."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from app.catalogue.queries import stations
from app.catalogue.queries.deployments import membership, sources
from app.domain import survey
from app.domain.clocks.file_order import make_natural_key
from app.domain.deployments import (
    DeploymentFile,
    DeploymentQuestion,
    DeploymentRow,
    DeploymentSummary,
)
from app.domain.filters import UNDATED, IntArray
from app.ecology.effort import NOON_HOUR, find_nearest_intervals, matches_camera_name
from app.errors import UserError
from app.workflows.project.lifecycle import Project, wrap_query
from app.workflows.survey.clocks.timeline import get_timeline, list_timed_files
from app.workflows.survey.deployments import (
    add_image_statistics,
    group_images_by_deployment,
    summarize_deployments,
)

# A date without a time means noon, so an image of that day is at most this far outside it.
DATE_TOLERANCE_SECONDS = survey.SECONDS_PER_DAY // 2

list_questions = wrap_query(sources.list_questions)


class TableEntry(NamedTuple):
    row: DeploymentRow
    image_ids: IntArray
    failed_location_ids: Sequence[int]

    @property
    def selection(self) -> membership.FileSelection:
        return membership.FileSelection(self.image_ids.tolist(), self.failed_location_ids)


def list_deployment_rows(project: Project) -> list[DeploymentRow]:
    """Return the rows of the table, sorted by station and time."""
    return [entry.row for entry in build_table(project)]


def find_rows(project: Project, keys: Sequence[str]) -> list[DeploymentRow]:
    """Return the rows with `keys`, in order. A deployment's id stands for all its seasons."""
    rows = list_deployment_rows(project)
    selected_rows: dict[str, DeploymentRow] = {}
    for key in keys:
        matches = [row for row in rows if key.lower() in (row.key, row.key.partition(".")[0])]
        if not matches:
            raise UserError(
                f"No deployment has the ID “{key}”. See the first column of `rarecam deployments`."
            )
        selected_rows |= {row.key: row for row in matches}
    return list(selected_rows.values())


def find_single_row(project: Project, key: str) -> DeploymentRow:
    row, *others = find_rows(project, [key])
    if others:
        raise UserError(f"Deployment {key} has several seasons. Name one, such as {row.key}.")
    return row


def find_questions(project: Project, keys: Sequence[str]) -> list[DeploymentQuestion]:
    """Return the open questions about the one deployment of `keys`, or between several.

    Empty `keys` select every question. Raise `UserError` if there is none.
    """
    ids = {row.deployment_id for row in find_rows(project, keys)}
    questions = [
        question
        for question in list_questions(project)
        if len(ids & {question.deployment_id, question.other_deployment_id}) >= min(len(ids), 2)
    ]
    if not questions:
        raise UserError("There is no such open question. See `rarecam deployments` for the list.")
    return questions


def list_row_files(project: Project, row: DeploymentRow) -> list[DeploymentFile]:
    """Return the files of `row` in the order in which the camera wrote them."""
    entry = get_entry(build_table(project), row)
    if row.deployment_id is None:
        return []
    image_ids, failed_ids = set(entry.image_ids.tolist()), set(entry.failed_location_ids)
    return [
        DeploymentFile(
            file.location_id,
            file.image_id,
            file.path,
            None if seconds is None else survey.from_epoch_seconds(seconds),
            is_mistimed,
        )
        for file, seconds, is_mistimed in list_timed_files(project, row.deployment_id)
        if file.image_id in image_ids or file.location_id in failed_ids
    ]


def find_row_file(project: Project, row: DeploymentRow, name: str) -> DeploymentFile:
    """Return the file of `row` whose path is `name`, or ends with it, or that `name` ends with."""
    path = "/" + name.replace("\\", "/").removeprefix("./").lstrip("/")
    matches = [
        file
        for file in list_row_files(project, row)
        if f"/{file.path}".endswith(path) or path.endswith(f"/{file.path}")
    ]
    if not matches:
        raise UserError(f"Deployment {row.key} has no file “{name}”. Check its name.")
    if len(matches) > 1:
        raise UserError(
            f"Deployment {row.key} has {len(matches):,} files called “{name}”. Give its folder "
            "too, or a time."
        )
    return matches[0]


def get_entry(table: Sequence[TableEntry], row: DeploymentRow) -> TableEntry:
    for entry in table:
        if (entry.row.deployment_id, entry.row.record_id) == (row.deployment_id, row.record_id):
            return entry
    raise UserError(f"The deployment at {row.station} has changed meanwhile. Select it again.")


def build_table(project: Project) -> list[TableEntry]:
    snapshot = project.snapshot_cache.get_snapshot()
    records = project.run_query(stations.get_records_by_id)
    mistimed_mask = get_timeline(project, snapshot).mistimed_mask
    timestamps = snapshot.images["timestamp"]
    image_ids = group_images_by_deployment(snapshot)
    failed_ids = defaultdict(list)
    for location_id, deployment_id in snapshot.failures[:, :2].tolist():
        failed_ids[deployment_id].append(location_id)
    records_by_station = defaultdict[str, dict[int, survey.DeploymentRecord]](dict)
    for record_id, record in records.items():
        records_by_station[record.station][record_id] = record
    summaries = [
        summary
        for summary in summarize_deployments(project, snapshot, image_ids)
        if summary.image_count or failed_ids[summary.id]
    ]
    candidates = {
        summary.id: _filter_by_camera(records_by_station[summary.station], summary)
        for summary in summaries
    }
    seasons = {
        summary.id: _find_seasons(candidates[summary.id], timestamps[image_ids[summary.id]])
        for summary in summaries
    }
    occupied_ids = {record_id for record_ids in seasons.values() for record_id in record_ids}
    table = []
    for summary in summaries:
        ids = image_ids[summary.id]
        # A wrong clock puts every image outside its row's dates, and a row may have no dates.
        free_ids = [key for key in candidates[summary.id] if key not in occupied_ids]
        free_ids.sort(key=lambda key: records[key].dates is None)
        record_ids: Sequence[int | None] = seasons[summary.id] or free_ids[:1] or [None]
        intervals = [[get_interval(records[key])] for key in seasons[summary.id]]
        season_indices, _ = find_nearest_intervals(intervals, timestamps[ids])
        season_indices[timestamps[ids] == UNDATED] = 0
        for index, row_record_id in enumerate(record_ids):
            row_ids = ids[season_indices == index]
            row_failures = [] if index else failed_ids[summary.id]
            row = _create_row(
                f"{summary.id}.{index + 1}" if len(record_ids) > 1 else str(summary.id),
                summary,
                add_image_statistics(summary, timestamps[row_ids], mistimed_mask[row_ids]),
                row_record_id,
                records.get(row_record_id or 0, survey.DeploymentRecord(summary.station)),
                len(row_failures),
            )
            table.append(TableEntry(row, row_ids, row_failures))
    joined_ids = {entry.row.record_id for entry in table}
    table += [
        TableEntry(
            DeploymentRow(key=f"r{record_id}", record_id=record_id, **vars(record)),
            np.zeros(0, np.int64),
            [],
        )
        for record_id, record in records.items()
        if record_id not in joined_ids
    ]
    return sorted(table, key=lambda entry: _make_sort_key(entry.row))


def get_interval(record: survey.DeploymentRecord) -> tuple[int, int]:
    """Return the set-up and retrieval time of the dated `record`, in epoch seconds."""
    assert record.dates, f"the record of {record.station} has no dates"
    setup, retrieval = (survey.to_epoch_seconds(value, NOON_HOUR) for value in record.dates)
    return setup, retrieval


def _filter_by_camera(
    records: Mapping[int, survey.DeploymentRecord], deployment: DeploymentSummary
) -> Mapping[int, survey.DeploymentRecord]:
    """Return the `records` of the camera of `deployment` or of no camera, or else all of them."""
    named = {
        key: record
        for key, record in records.items()
        if matches_camera_name(record.camera, deployment.camera)
    }
    return named | {key: record for key, record in records.items() if not record.camera} or records


def _find_seasons(
    records: Mapping[int, survey.DeploymentRecord], timestamps: IntArray
) -> list[int]:
    """Return the ids of the `records` whose dates hold any of `timestamps`, in time order.

    Consecutive rows share a day. An image of that day adds a row only if no other row holds it.
    """
    intervals = {key: get_interval(record) for key, record in records.items() if record.dates}
    record_ids: list[int] = []
    for margin in (-DATE_TOLERANCE_SECONDS, 0, DATE_TOLERANCE_SECONDS):
        for record_id, (start, end) in intervals.items():
            if np.any((timestamps >= start - margin) & (timestamps < end + margin)):
                record_ids.append(record_id)
                tolerance = 0 if margin == 0 else DATE_TOLERANCE_SECONDS
                timestamps = timestamps[
                    (timestamps < start - tolerance) | (timestamps >= end + tolerance)
                ]
    return sorted(set(record_ids), key=lambda record_id: intervals[record_id])


def _create_row(
    key: str,
    deployment: DeploymentSummary,
    statistics: DeploymentSummary,
    record_id: int | None,
    record: survey.DeploymentRecord,
    failed_count: int,
) -> DeploymentRow:
    return DeploymentRow(
        key=key,
        deployment_id=deployment.id,
        record_id=record_id,
        station=deployment.station,
        camera=record.camera or deployment.camera,
        serial_number=deployment.serial_number,
        coordinates=record.coordinates,
        dates=record.dates,
        downtime=record.downtime,
        directories=deployment.directories,
        image_count=statistics.image_count,
        undated_count=statistics.undated_count,
        failed_count=failed_count,
        first_timestamp=statistics.first_timestamp,
        last_timestamp=statistics.last_timestamp,
        summary=deployment,
    )


def _make_sort_key(row: DeploymentRow) -> tuple[str, str, int]:
    start = row.dates[0] if row.dates else row.first_timestamp or date.max
    return make_natural_key(row.station), row.station, survey.to_epoch_seconds(start)
