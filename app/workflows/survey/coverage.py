"""Attributes the files without a result or a usable time to their deployments and stations."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from app.catalogue.index.snapshot import ResultSnapshot
from app.catalogue.queries.deployments import membership, removal, sources
from app.catalogue.queries.effort import unscanned
from app.domain.clocks.corrections import TimedFile
from app.domain.clocks.file_order import CameraFile
from app.domain.deployments import DeploymentSite
from app.domain.filters import UNDATED
from app.domain.records import SkipReason
from app.domain.survey import DeploymentRecord
from app.domain.text import make_fuzzy_key
from app.ecology import coverage
from app.ecology.clock_jumps import Timeline
from app.ecology.coverage import Coverage, MissingReason
from app.media.directory_names import remove_visits
from app.workflows.project.lifecycle import Project
from app.workflows.survey import file_assignment
from app.workflows.survey.clocks import timeline as timelines

type _UnreadFiles = dict[CameraFile, MissingReason]

_coverage_cache = timelines.LatestValueCache[Coverage]()


def get_coverage(
    project: Project,
    snapshot: ResultSnapshot,
    sites: Mapping[int, DeploymentSite],
    records: Sequence[DeploymentRecord],
    timeline: Timeline,
) -> Coverage:
    key = (
        timelines.make_survey_key(snapshot, sites, records),
        snapshot.failures.tobytes(),
        project.run_query(unscanned.get_unscanned_version),
        project.run_query(removal.list_removed_directories),
    )
    return _coverage_cache.get_value(
        project, key, lambda: _compute_coverage(project, snapshot, sites, records, timeline)
    )


def count_unread_files(project: Project) -> Counter[MissingReason]:
    """Count the files of the whole project that a scan skipped, or listed but has not read."""
    return Counter(
        reason for reasons in _list_unread_files(project).values() for reason in reasons.values()
    )


def _compute_coverage(
    project: Project,
    snapshot: ResultSnapshot,
    sites: Mapping[int, DeploymentSite],
    records: Sequence[DeploymentRecord],
    timeline: Timeline,
) -> Coverage:
    deployment_ids: dict[tuple[str, ...], int] = {}
    for source in project.run_query(sources.list_sources):
        if source.deployment_id in sites:
            parts = file_assignment.get_source_parts(source)
            deployment_ids |= dict.fromkeys((remove_visits(parts), parts), source.deployment_id)
    missing_counts = defaultdict[str, Counter[MissingReason]](Counter)
    unread_files = defaultdict[int, _UnreadFiles](dict)
    for (root_path, directory), reasons in _list_unread_files(project).items():
        card = timelines.get_card(root_path, directory)
        if deployment_id := deployment_ids.get(card) or deployment_ids.get(remove_visits(card)):
            unread_files[deployment_id] |= {
                CameraFile(root_path, f"{directory}/{name}".removeprefix("/")): reason
                for name, reason in reasons.items()
            }
        else:
            missing_counts[_derive_station(root_path, directory, records)].update(reasons.values())
    images = snapshot.images
    untimed_mask = timeline.mistimed_mask | (images["timestamp"] == UNDATED)
    dated_counts, untimed_counts, failed_counts = (
        np.bincount(keys, minlength=max(sites, default=0) + 1)
        for keys in (
            images["deployment_id"][~untimed_mask],
            images["deployment_id"][untimed_mask],
            snapshot.failures[:, 1],
        )
    )
    gaps = {}
    for key, site in sites.items():
        missing_count = int(untimed_counts[key] + failed_counts[key])
        is_negligible = missing_count < coverage.MIN_GAP_FILE_COUNT and coverage.is_tolerable(
            missing_count, int(dated_counts[key])
        )
        if unread_files[key] or not is_negligible:
            files = timelines.load_timed_files(project, snapshot, timeline, key)
            gaps[key], counts = coverage.find_gaps(_merge_files(files, unread_files[key]))
            missing_counts[site.station] += counts
    return Coverage(gaps, {name: counts for name, counts in missing_counts.items() if counts})


def _list_unread_files(project: Project) -> dict[tuple[str, str], dict[str, MissingReason]]:
    """Return the skipped and pending files by root path and directory, and then by name."""
    files = defaultdict[tuple[str, str], dict[str, MissingReason]](dict)
    for root_path, path, reason in project.run_query(unscanned.list_skipped_media):
        if reason is not SkipReason.UNLISTED:
            directory, _, name = path.rpartition("/")
            files[root_path, directory][name] = MissingReason[reason.name]
        elif not project.run_query(membership.count_images_by_deployment, Path(root_path, path)):
            files[root_path, path][""] = MissingReason.UNLISTED
    # One transaction for each directory, so that a running scan can commit in between.
    for key, root_path, directory in project.run_query(unscanned.list_pending_directories):
        for name in project.run_query(unscanned.get_unread_files, key):
            files[root_path, directory][name] = MissingReason.PENDING
    removed_directories = project.run_query(removal.list_removed_directories)
    # Scan roots may overlap, and then list a directory twice.
    keys = {Path(*key): key for key in files}
    return {
        key: files[key]
        for path, key in keys.items()
        if not any(map(path.is_relative_to, removed_directories))
    }


def _merge_files(files: Sequence[TimedFile], unread: _UnreadFiles) -> list[int | MissingReason]:
    """Return the input of `find_gaps`. A raw file or clip with a scanned twin is not missing."""
    stems = {(item.file.directory, item.file.stem) for item in files if item.file.image_id}
    unread_items = [
        TimedFile(file, None, is_mistimed=False)
        for file, reason in unread.items()
        if reason is MissingReason.PENDING or (file.directory, file.stem) not in stems
    ]

    def classify_file(item: TimedFile) -> int | MissingReason:
        if not item.file.image_id:
            return unread.get(item.file, MissingReason.FAILED)
        if item.seconds is None:
            return MissingReason.UNDATED
        return MissingReason.MISTIMED if item.is_mistimed else item.file.image_id

    # The files of a reused card's earlier contents precede the rest, in scan order.
    ordered = [item for item in files if item.file.is_replaced]
    current = [item for item in files if not item.file.is_replaced]
    return list(map(classify_file, ordered + timelines.sort_files(current + unread_items)))


def _derive_station(root_path: str, directory: str, records: Sequence[DeploymentRecord]) -> str:
    """Return the station that the files of `directory` would be at, had any been scanned."""
    source_directory = file_assignment.get_file_directory(f"{directory}/")
    name = file_assignment.derive_station_name(root_path, source_directory)
    keys = {make_fuzzy_key(part) for part in (name, *name.split("/"))}
    matches = {record.station for record in records if make_fuzzy_key(record.station) in keys}
    return matches.pop() if len(matches) == 1 else name
