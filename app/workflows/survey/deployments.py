"""Listing deployments, and assigning them to stations. Every change can be undone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from app.catalogue.database import Session
from app.catalogue.index.snapshot import ResultSnapshot
from app.catalogue.queries import stations
from app.domain import filters, survey
from app.domain.deployments import DeploymentSummary, StationAssignment
from app.domain.text import encode_path, make_name_key, normalize_name
from app.ecology.effort import matches_camera_name
from app.errors import UserError
from app.media.directory_names import remove_visits
from app.workflows.project.lifecycle import Project, wrap_edit
from app.workflows.survey.clocks.timeline import get_clock_statuses, get_timeline

delete_field_sheet_rows = wrap_edit("Remove a station's rows", stations.delete_field_sheet_rows)


def list_deployments(project: Project) -> list[DeploymentSummary]:
    """Return the deployments that have images, sorted by station.

    An image counts at one location only, so a second copy of a directory is not listed.
    """
    snapshot = project.snapshot_cache.get_snapshot()
    summaries = summarize_deployments(project, snapshot, group_images_by_deployment(snapshot))
    return [summary for summary in summaries if summary.image_count]


def count_mistimed_images(project: Project) -> Counter[str]:
    """Return the number of images in uncorrected clock jumps, for each station that has any."""
    counts = Counter[str]()
    for deployment in list_deployments(project):
        counts[deployment.station] += deployment.clock.mistimed_count
    return +counts


def summarize_deployments(
    project: Project, snapshot: ResultSnapshot, image_ids: Mapping[int, filters.IntArray]
) -> list[DeploymentSummary]:
    """Return every deployment, with the statistics of its `image_ids`."""
    deployments = project.run_query(stations.list_deployments)
    statuses = get_clock_statuses(project, snapshot)
    mistimed_mask = get_timeline(project, snapshot).mistimed_mask
    return [
        add_image_statistics(
            replace(deployment, clock=statuses[deployment.id]),
            snapshot.images["timestamp"][image_ids[deployment.id]],
            mistimed_mask[image_ids[deployment.id]],
        )
        for deployment in deployments
        if deployment.id in statuses
    ]


def group_images_by_deployment(snapshot: ResultSnapshot) -> defaultdict[int, filters.IntArray]:
    """Return the ascending image ids by deployment id, which are empty for any other id."""
    image_ids = np.argsort(snapshot.images["deployment_id"], kind="stable")
    deployment_ids, offsets = np.unique(
        snapshot.images["deployment_id"][image_ids], return_index=True
    )
    groups = zip(deployment_ids.tolist(), np.split(image_ids, offsets)[1:], strict=True)
    return defaultdict(lambda: image_ids[:0], groups)


def add_image_statistics(
    deployment: DeploymentSummary, timestamps: filters.IntArray, mistimed_mask: filters.BoolArray
) -> DeploymentSummary:
    """Return `deployment` with the count and the range of the corrected image `timestamps`.

    The range omits the clock jumps in `mistimed_mask`, unless there is no other time.
    """
    dated_mask = timestamps != filters.UNDATED
    usable_mask = dated_mask & ~mistimed_mask
    dated = timestamps[usable_mask if usable_mask.any() else dated_mask]
    return replace(
        deployment,
        image_count=len(timestamps),
        undated_count=int((~dated_mask).sum()),
        first_timestamp=survey.from_epoch_seconds(dated.min()) if len(dated) else None,
        last_timestamp=survey.from_epoch_seconds(dated.max()) if len(dated) else None,
    )


def find_deployments(project: Project, name: str) -> list[DeploymentSummary]:
    """Return the deployments at the station `name`, or else in that directory, or with that ID.

    `#3` is an ID even if a station is called `3`. Raise `UserError` if there is none.
    """
    deployments = list_deployments(project)
    directory = Path(encode_path(Path(name).resolve()))
    predicates: list[Callable[[DeploymentSummary], bool]] = [
        lambda deployment: make_name_key(deployment.station) == make_name_key(name),
        lambda deployment: directory in deployment.directories,
        lambda deployment: (
            remove_visits(directory.parts)
            in [remove_visits(path.parts) for path in deployment.directories]
        ),
        lambda deployment: str(deployment.id) == name.removeprefix("#"),
    ]
    matches = next(filter(None, (list(filter(test, deployments)) for test in predicates)), [])
    if not matches:
        raise UserError(
            f"No station or camera is called “{name}”. See `rarecam cameras` for the list."
        )
    return matches


def list_station_names(project: Project) -> list[str]:
    with project.catalogue.begin_read() as session:
        sites = stations.get_deployment_sites(session).values()
        records = stations.list_deployment_records(session)
    return sorted({site.station for site in sites} | {record.station for record in records})


def assign_station(project: Project, deployment_ids: Sequence[int], name: str) -> StationAssignment:
    """Move `deployment_ids` and their field sheet rows to the station `name`, which may be new.

    The station takes the spelling of `name` unless other deployments are there already.
    """
    if not make_name_key(name):
        raise UserError("A station needs a name. Type one.")
    # Deployments without images (second copies of a directory) must not retain a station's rows.
    summaries = list_deployments(project)
    other_ids = {deployment.id for deployment in summaries} - set(deployment_ids)
    with project.history.record_edit("Change a station") as session:
        target = stations.get_or_create_station_name(session, name)
        sites = stations.get_deployment_sites(session)
        moved_sites = [sites[deployment_id] for deployment_id in deployment_ids]
        other_sites = [sites[deployment_id] for deployment_id in other_ids]
        is_merge = any(site.station == target for site in other_sites)
        for source in {site.station for site in moved_sites} - {target}:
            _reassign_field_sheet_rows(
                session,
                source_station=source,
                target_station=target,
                moved_cameras={site.camera for site in moved_sites if site.station == source},
                other_cameras={site.camera for site in other_sites if site.station == source},
                is_merge=is_merge,
                retained_ids=_find_retained_records(session, summaries, deployment_ids),
            )
        stations.assign_stations(session, dict.fromkeys(deployment_ids, target), is_manual=True)
        station_name = target if is_merge else normalize_name(name)
        stations.rename_station(session, target, station_name)
    return StationAssignment(station_name, len(deployment_ids))


def _find_retained_records(
    session: Session, summaries: Sequence[DeploymentSummary], moved_ids: Sequence[int]
) -> set[int]:
    """Return the rows of the parts of a split deployment that are not among `moved_ids`."""
    moved_sites = {(item.station, item.camera) for item in summaries if item.id in moved_ids}
    return {
        record_id
        for record_id, record in stations.get_records_by_id(session).items()
        for part in summaries
        if part.id not in moved_ids
        and (record.station, part.camera) in moved_sites
        and part.station == record.station
        and (not record.dates or _has_midpoint_within(part, record.dates))
    }


def _has_midpoint_within(deployment: DeploymentSummary, dates: tuple[date, date]) -> bool:
    first, last = deployment.first_timestamp, deployment.last_timestamp
    start, end = survey.to_epoch_interval(*dates)
    return (
        not (first and last) or start <= survey.to_epoch_seconds(first + (last - first) / 2) < end
    )


def _reassign_field_sheet_rows(
    session: Session,
    *,
    source_station: str,
    target_station: str,
    moved_cameras: set[str],
    other_cameras: set[str],
    is_merge: bool,
    retained_ids: set[int],
) -> None:
    """Move the rows of `source_station` that describe only `moved_cameras` to `target_station`.

    `other_cameras` remain at `source_station`. `is_merge` means that the target has deployments.
    The rows `retained_ids` stay in any case.
    """
    cameras = moved_cameras | other_cameras
    row_cameras = stations.get_cameras_by_row_id(session, source_station)
    matches = {
        row_id: {camera for camera in cameras if matches_camera_name(row_camera, camera)}
        for row_id, row_camera in row_cameras.items()
    }
    # A row that matches no camera describes the cameras that no row matches.
    unmatched_cameras = cameras.difference(*matches.values()) or cameras
    # After a merge, a row needs its camera's name for the stations to be separable again.
    default_camera = next(iter(moved_cameras)) if is_merge and len(moved_cameras) == 1 else ""
    for row_id, row_camera in row_cameras.items():
        if (matches[row_id] or unmatched_cameras) <= moved_cameras and row_id not in retained_ids:
            stations.move_field_sheet_row(
                session, row_id, target_station, row_camera or default_camera
            )
