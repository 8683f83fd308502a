"""The seasons and clock jumps of a survey, and the files of a deployment in the camera's order."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from app.catalogue.index.snapshot import ResultSnapshot, SnapshotCache
from app.catalogue.queries import stations
from app.catalogue.queries.effort import timestamps
from app.domain.clocks.corrections import ClockStatus, TimedFile
from app.domain.clocks.file_order import CameraFile, make_natural_key, sort_directory_files
from app.domain.deployments import DeploymentSite
from app.domain.filters import UNDATED
from app.domain.survey import DeploymentRecord, to_epoch_interval
from app.ecology.clock_jumps import CardFile, Timeline, build_timeline
from app.media.directory_names import remove_dcf_components, remove_visits
from app.workflows.project.lifecycle import Project

type _DirectoryKey = tuple[str, str]  # a root path, and a directory relative to it


class LatestValueCache[Value]:
    """Keeps one value for each open project, until its key changes."""

    def __init__(self) -> None:
        self._entries = WeakKeyDictionary[SnapshotCache, tuple[object, Value]]()

    def get_value(self, project: Project, key: object, compute: Callable[[], Value]) -> Value:
        entry = self._entries.get(project.snapshot_cache)
        if entry is None or entry[0] != key:
            entry = self._entries[project.snapshot_cache] = key, compute()
        return entry[1]


_timeline_cache = LatestValueCache[Timeline]()


def make_survey_key(
    snapshot: ResultSnapshot,
    sites: Mapping[int, DeploymentSite],
    records: Sequence[DeploymentRecord],
) -> tuple[object, ...]:
    """Return a key that changes with the files, times and deployments, but not with the labels."""
    columns = (snapshot.images[name] for name in ("location_id", "deployment_id", "timestamp"))
    return *(zlib.crc32(column.data) for column in columns), sites, records


def get_timeline(project: Project, snapshot: ResultSnapshot) -> Timeline:
    with project.catalogue.begin_read() as session:
        sites = stations.get_deployment_sites(session)
        records = stations.list_deployment_records(session)

    def load_files(image_ids: list[int]) -> dict[int, CardFile]:
        location_ids = snapshot.images["location_id"][image_ids].tolist()
        # A location may have been deleted since `snapshot` was taken.
        files = dict.fromkeys(image_ids, CameraFile("", "")) | {
            file.image_id: file
            for file in project.run_query(timestamps.list_camera_files, location_ids)
        }
        return {
            image_id: CardFile(file, get_card(file.root_path, file.directory))
            for image_id, file in files.items()
        }

    def compute_timeline() -> Timeline:
        intervals = defaultdict(list)
        for record in records:
            if record.dates:
                intervals[record.station].append(to_epoch_interval(*record.dates))
        by_deployment = {key: intervals[site.station] for key, site in sites.items()}
        return build_timeline(snapshot, by_deployment, load_files)

    key = make_survey_key(snapshot, sites, records)
    return _timeline_cache.get_value(project, key, compute_timeline)


def get_clock_statuses(project: Project, snapshot: ResultSnapshot) -> dict[int, ClockStatus]:
    """Return the status of every deployment, by id."""
    with project.catalogue.begin_read() as session:
        deployments = stations.list_deployments(session)
        overrides = timestamps.count_overrides(session)
    deployment_ids = snapshot.images["deployment_id"]
    dated_counts, mistimed_counts = (
        np.bincount(
            deployment_ids[selection],
            minlength=max((item.id for item in deployments), default=0) + 1,
        )
        for selection in (
            snapshot.find_dated_images(),
            get_timeline(project, snapshot).mistimed_mask,
        )
    )
    statuses = {}
    for deployment in deployments:
        counts = overrides.get(deployment.id, {})
        offsets = {timedelta(seconds=seconds) for seconds in counts if seconds is not None}
        if dated_counts[deployment.id] > sum(counts.values()):
            offsets.add(deployment.clock_offset)
        statuses[deployment.id] = ClockStatus(
            tuple(sorted(offsets)), int(mistimed_counts[deployment.id])
        )
    return statuses


def list_timed_files(project: Project, deployment_id: int) -> list[TimedFile]:
    """Return the images and failures of `deployment_id` in the order that the camera wrote them."""
    snapshot = project.snapshot_cache.get_snapshot()
    files = load_timed_files(project, snapshot, get_timeline(project, snapshot), deployment_id)
    # On a reused card the names repeat, and only the scan order tells which file came first.
    return files if any(item.file.is_replaced for item in files) else sort_files(files)


def load_timed_files(
    project: Project, snapshot: ResultSnapshot, timeline: Timeline, deployment_id: int
) -> list[TimedFile]:
    """Return the images and failures of `deployment_id` in scan order."""
    images = snapshot.images
    location_ids = [
        *images["location_id"][images["deployment_id"] == deployment_id].tolist(),
        *snapshot.failures[snapshot.failures[:, 1] == deployment_id, 0].tolist(),
    ]
    files = project.run_query(timestamps.list_camera_files, location_ids)
    # A failed file may have been read since `snapshot` was taken.
    image_ids = [file.image_id if file.image_id < len(images["timestamp"]) else 0 for file in files]
    times = images["timestamp"][image_ids].tolist()
    flags = timeline.mistimed_mask[image_ids].tolist()
    return [
        TimedFile(file, time if image_id and time != UNDATED else None, is_mistimed)
        for file, image_id, time, is_mistimed in zip(files, image_ids, times, flags, strict=True)
    ]


def sort_files(files: Iterable[TimedFile]) -> list[TimedFile]:
    """Sort `files` by card, overflow directory and counter.

    Cards are in time order if each has a usable time, and otherwise in name order.
    """
    by_directory = defaultdict[_DirectoryKey, dict[CameraFile, TimedFile]](dict)
    for item in files:
        by_directory[item.file.root_path, item.file.directory][item.file] = item
    _join_sorted_directories(by_directory)
    card_starts = dict.fromkeys((get_card(*key) for key in by_directory), UNDATED)
    for key, items in by_directory.items():
        times = (item.seconds for item in items.values() if not item.is_mistimed)
        card = get_card(*key)
        card_starts[card] = min([card_starts[card], *(time for time in times if time is not None)])
    has_times = UNDATED not in card_starts.values()

    def make_sort_key(key: _DirectoryKey) -> tuple[int, list[str]]:
        start = card_starts[get_card(*key)] if has_times else 0
        return start, [make_natural_key(part) for part in Path(*key).parts]

    return [
        by_directory[key][file]
        for key in sorted(by_directory, key=make_sort_key)
        for file in sort_directory_files(list(by_directory[key]))
    ]


def _join_sorted_directories(
    by_directory: dict[_DirectoryKey, dict[CameraFile, TimedFile]],
) -> None:
    """Join the entries of `by_directory` among which one card was sorted, as by species.

    Their file names interleave without repeating. Visits and overflow directories stay apart.
    """
    cameras = {key: remove_visits(get_card(*key)) for key in by_directory}
    if len(set(cameras.values())) < 2:
        return
    groups: dict[_DirectoryKey, tuple[set[str], str, str]] = {}  # the names, the first and the last
    for key in sorted(by_directory, key=lambda key: (len(cameras[key]), -len(by_directory[key]))):
        names = {make_natural_key(file.name) for file in by_directory[key]}
        group = names, min(names), max(names)
        for other_key, (other_names, first, last) in groups.items():
            is_interleaved = group[1] < last and first < group[2] and names.isdisjoint(other_names)
            if is_interleaved and cameras[key] != cameras[other_key]:
                by_directory[other_key] |= by_directory.pop(key)
                other_names |= names
                groups[other_key] = other_names, min(first, group[1]), max(last, group[2])
                break
        else:
            groups[key] = group


@cache
def get_card(root_path: str, directory: str) -> tuple[str, ...]:
    """Return the components of the absolute directory, without its overflow directories."""
    return remove_dcf_components(Path(root_path, directory).parts)
