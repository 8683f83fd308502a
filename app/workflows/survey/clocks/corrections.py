"""Correcting the clock of a deployment or a range of its files. Every change can be undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

from app.catalogue.queries.effort import timestamps
from app.domain.clocks.corrections import ClockRange, CorrectionSummary, TimedFile
from app.domain.deployments import DeploymentSummary
from app.domain.survey import to_epoch_seconds
from app.domain.text import encode_path, make_name_key
from app.ecology.clock_jumps import MAX_QUIET_SECONDS, MIN_JUMP_SECONDS
from app.errors import UserError
from app.workflows.project.lifecycle import Project
from app.workflows.survey.clocks.timeline import get_clock_statuses, list_timed_files

MAX_CLOCK_OFFSET = timedelta(days=200 * 365)


@dataclass(frozen=True)
class DeploymentClock:
    """A deployment's files in the camera's order. A file's index refers to `files`."""

    deployment: DeploymentSummary
    files: Sequence[TimedFile]
    ranges: Sequence[ClockRange]

    def find_files(self, name: str) -> list[int]:
        """Return the indices of the files whose absolute path is `name`, or ends with it."""
        paths = [Path(item.file.root_path, item.file.path).as_posix() for item in self.files]
        absolute_path = Path(encode_path(Path(name).resolve())).as_posix()
        suffix = "/" + encode_path(name).replace("\\", "/").removeprefix("./").lstrip("/")
        return (
            [index for index, path in enumerate(paths) if path.endswith(suffix)]
            or [index for index, path in enumerate(paths) if path == absolute_path]
            or [
                index
                for index, path in enumerate(paths)
                if make_name_key(path).endswith(make_name_key(suffix))
            ]
        )

    def find_file(self, name: str | None, camera_time: datetime | None = None) -> int | None:
        """Return the index of the file `name`, or None for None.

        Of several files that a reused card had at one path, that nearest `camera_time` is taken.
        """
        if name is None:
            return None
        station = self.deployment.station
        if not (indices := self.find_files(name)):
            raise UserError(
                f"{station} has no file “{name}”. Give it as the CSV export's file column does."
            )
        if len(paths := sorted({self.files[index].file.path for index in indices})) > 1:
            raise UserError(
                f"{station} has {len(paths):,} files called “{name}”. Give its folder too, as in "
                f"{paths[-1]}."
            )
        if camera_time is None:
            return indices[-1]
        seconds = to_epoch_seconds(camera_time)
        return min(
            indices, key=lambda index: abs((self.files[index].file.camera_seconds or 0) - seconds)
        )

    def get_index_range(self, first_index: int | None, last_index: int | None) -> range:
        """Return the indices from `first_index` to `last_index`. None is that end of the files."""
        if first_index is not None and last_index is not None and first_index > last_index:
            first, last = (self.files[index].file.path for index in (first_index, last_index))
            raise UserError(f"The camera wrote {first} after {last}. Swap the first and last file.")
        return range(first_index or 0, len(self.files) if last_index is None else last_index + 1)

    def get_neighbor_times(self, clock_range: ClockRange) -> tuple[int | None, int | None]:
        """Return the nearest usable time before and after `clock_range`, in file order."""
        before, after = (
            next((item.seconds for item in items if item.seconds and not item.is_mistimed), None)
            for items in (
                self.files[: clock_range.start_index][::-1],
                self.files[clock_range.stop_index :],
            )
        )
        return before, after

    def is_separate_clock(self, clock_range: ClockRange) -> bool:
        """Return whether `clock_range` is a clock jump, corrected or not."""
        return clock_range.is_mistimed or (
            len(self.ranges) > 1 and abs(clock_range.offset.total_seconds()) > MIN_JUMP_SECONDS
        )


def load_clock(project: Project, deployment: DeploymentSummary) -> DeploymentClock:
    files = list_timed_files(project, deployment.id)
    return DeploymentClock(deployment, files, _split_into_ranges(files))


def list_jumped_clocks(
    project: Project, deployments: Sequence[DeploymentSummary]
) -> list[DeploymentClock]:
    """Return the clocks of those `deployments` that have an uncorrected jump."""
    statuses = get_clock_statuses(project, project.snapshot_cache.get_snapshot())
    return [load_clock(project, item) for item in deployments if statuses[item.id].mistimed_count]


def select_clock(
    project: Project, deployments: Sequence[DeploymentSummary], file_name: str | None
) -> DeploymentClock:
    """Return the clock of the only one of `deployments`, or of the one that has `file_name`."""
    clocks = [load_clock(project, deployment) for deployment in deployments]
    if len(clocks) > 1 and file_name is not None:
        clocks = [clock for clock in clocks if clock.find_files(file_name)] or clocks[:1]
    if len(clocks) > 1:
        first = clocks[0].deployment
        raise UserError(
            f"{first.station} has several deployments. Name one by its folder, such as "
            f"{first.directory}, or by its ID, such as '#{first.id}'."
        )
    return clocks[0]


def correct_clock(
    project: Project,
    clock: DeploymentClock,
    camera_time: datetime,
    true_time: datetime,
    first_index: int | None = None,
    last_index: int | None = None,
) -> CorrectionSummary:
    """Add `true_time - camera_time` to the camera times from `first_index` to `last_index`.

    Where an index is None, the range takes in only the files whose clock had not jumped relative
    to the other index, or to `camera_time`.
    """
    offset = true_time - camera_time
    if abs(offset) > MAX_CLOCK_OFFSET:
        raise UserError(
            f"A clock correction of {offset.days:,} days is more than 200 years. Check the two "
            "times."
        )
    indices: Sequence[int] = clock.get_index_range(first_index, last_index)
    is_open = last_index is None
    if clock.ranges and None in (first_index, last_index):
        if first_index is None and last_index is None:
            ranges = _select_ranges_by_time(clock, camera_time, true_time)
        else:
            ranges = _select_ranges_by_file(clock, indices, is_backwards=first_index is None)
        is_open &= clock.ranges[-1] in ranges
        indices = [
            index
            for item in ranges
            for index in range(item.start_index, item.stop_index)
            if index in indices
        ]
    return _save_offset(project, clock, indices, offset, is_open)


def reset_clock(
    project: Project,
    clock: DeploymentClock,
    first_index: int | None = None,
    last_index: int | None = None,
) -> CorrectionSummary:
    """Give the files from `first_index` to `last_index` their camera's own times again."""
    indices = clock.get_index_range(first_index, last_index)
    return _save_offset(project, clock, indices, timedelta(), is_open=last_index is None)


def _save_offset(
    project: Project,
    clock: DeploymentClock,
    indices: Sequence[int],
    offset: timedelta,
    is_open: bool,
) -> CorrectionSummary:
    deployment = clock.deployment
    files = tuple(
        clock.files[index].file for index in indices if clock.files[index].offset is not None
    )
    if not files:
        raise UserError(
            f"None of those photos at {deployment.station} has a date to correct. Give the undated "
            "photos their times instead."
        )
    with project.history.record_edit(f"Correct the clock at {deployment.station}") as session:
        image_ids = [file.image_id for file in files]
        seconds = round(offset.total_seconds())
        timestamps.set_offset(session, deployment.id, image_ids, seconds, is_open)
    statuses = get_clock_statuses(project, project.snapshot_cache.get_snapshot())
    return CorrectionSummary(
        deployment.station,
        offset,
        files,
        is_whole_deployment=len(files) == sum(len(item.files) for item in clock.ranges),
        remaining_mistimed_count=statuses[deployment.id].mistimed_count,
    )


def _select_ranges_by_time(
    clock: DeploymentClock, camera_time: datetime, true_time: datetime
) -> list[ClockRange]:
    """Return the ranges of the clock that showed `camera_time`."""
    camera_seconds, true_seconds = map(to_epoch_seconds, (camera_time, true_time))

    def compute_distance(item: ClockRange) -> int:
        start, end = item.camera_interval
        return max(start - camera_seconds, camera_seconds - end, 0)

    nearest = min(clock.ranges, key=compute_distance)
    if not clock.is_separate_clock(nearest):
        return [item for item in clock.ranges if not clock.is_separate_clock(item)]
    # Every reset starts from the same date, so only `true_time` can tell several apart.
    candidates = [
        item
        for item in clock.ranges
        if clock.is_separate_clock(item)
        and compute_distance(item) <= compute_distance(nearest) + MIN_JUMP_SECONDS
    ]
    if len(candidates) > 1:
        candidates = [
            item
            for item in candidates
            for before, after in [clock.get_neighbor_times(item)]
            if (before or true_seconds) <= true_seconds <= (after or true_seconds)
        ]
    if len(candidates) != 1:
        raise UserError(
            f"The clock at {clock.deployment.station} showed that time more than once. Give the "
            "first and last file to correct."
        )
    return candidates


def _select_ranges_by_file(
    clock: DeploymentClock, indices: Sequence[int], is_backwards: bool
) -> list[ClockRange]:
    """Return the ranges on the clock of the first of `indices` (the last if `is_backwards`)."""
    ranges = [
        item
        for item in (clock.ranges[::-1] if is_backwards else clock.ranges)
        if item.start_index <= indices[-1] and item.stop_index > indices[0]
    ]
    if ranges and clock.is_separate_clock(ranges[0]):
        return list(takewhile(clock.is_separate_clock, ranges))[:: -1 if is_backwards else 1]
    return [item for item in clock.ranges if item in ranges and not clock.is_separate_clock(item)]


def _split_into_ranges(files: Sequence[TimedFile]) -> list[ClockRange]:
    groups: list[list[tuple[int, int, TimedFile]]] = []  # (index, camera time, file)
    for index, item in enumerate(files):
        if (time := item.file.camera_seconds) is None or item.offset is None:
            continue
        if groups:
            _, previous_time, previous = groups[-1][-1]
            is_same_state = (item.offset, item.is_mistimed) == (
                previous.offset,
                previous.is_mistimed,
            )
            is_new_jump = item.is_mistimed and not 0 <= time - previous_time <= MAX_QUIET_SECONDS
            if is_same_state and not is_new_jump:
                groups[-1].append((index, time, item))
                continue
        groups.append([(index, time, item)])
    return [
        ClockRange(
            files=tuple(item.file for item in items),
            start_index=indices[0],
            stop_index=indices[-1] + 1,
            camera_interval=(min(times), max(times)),
            offset=timedelta(seconds=items[0].offset or 0),
            is_mistimed=items[0].is_mistimed,
        )
        for group in groups
        for indices, times, items in [zip(*group, strict=True)]
    ]
