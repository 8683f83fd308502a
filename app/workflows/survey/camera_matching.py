"""Decides whether each provisional deployment continues an earlier one, or is a new camera.

The evidence is serial numbers, paths and times. Where it is inconclusive, the deployments stay
apart and a question is recorded, because a wrong merge silently drops independent events.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path

import numpy as np

from app.catalogue.database import Session
from app.catalogue.queries import stations
from app.catalogue.queries.deployments import membership, sources
from app.catalogue.queries.deployments.sources import SourceRecord
from app.domain.deployments import QuestionReason
from app.domain.filters import IntArray
from app.domain.survey import SECONDS_PER_DAY, from_epoch_seconds
from app.domain.text import make_name_key
from app.media import directory_names
from app.media.directory_names import remove_possible_visits
from app.workflows.survey import file_assignment
from app.workflows.survey.file_assignment import get_source_parts

# A longer gap between a camera's images is a clock reset or a break, not a time when it worked.
MAX_WORKING_GAP_SECONDS = 180 * SECONDS_PER_DAY
# How far a camera's file counter may advance between two cards, as with a deleted test shot.
MAX_FILE_NUMBER_STEP = 3


def settle_deployments(session: Session, displaced_root_ids: Collection[int] = ()) -> None:
    """Merge each provisional deployment into an earlier one, or give it a station of its own."""
    all_sources = sources.list_sources(session, displaced_root_ids)
    provisional = {
        source.deployment_id: source for source in all_sources[::-1] if source.is_provisional
    }
    if not provisional:
        return
    empty_ids = membership.delete_empty_deployments(session, provisional.keys())
    pending = [provisional[key] for key in sorted(provisional.keys() - empty_ids)]
    matcher = _Matcher(session, [source for source in all_sources if not source.is_provisional])
    matcher.settle_all(pending)


def derive_confirmed_name(root_path: str, directory: str, image_dates: Collection[date]) -> str:
    """Return the station name of a source, without the visits that `image_dates` confirm."""
    parts = file_assignment.get_name_parts(root_path, directory)
    remaining = directory_names.remove_confirmed_visits(parts, image_dates)
    return "/".join(remaining) or file_assignment.derive_station_name(root_path, "")


@dataclass
class _Matcher:
    session: Session
    settled: list[SourceRecord]
    _times: dict[int, IntArray] = field(default_factory=dict)  # sorted, by deployment id
    _names: dict[int, str] = field(default_factory=dict)  # of the deployments being settled
    _taken_names: dict[str, SourceRecord] = field(default_factory=dict)  # by name key

    def settle_all(self, pending: Sequence[SourceRecord]) -> None:
        sites = stations.get_deployment_sites(self.session)
        for source in self.settled:
            site = sites[source.deployment_id]
            for name in (site.camera, site.station):
                self._taken_names.setdefault(make_name_key(name), source)
        self._names = {source.deployment_id: self._derive_name(source) for source in pending}
        sources_by_name = defaultdict(list)
        for source in pending:
            sources_by_name[make_name_key(self._names[source.deployment_id])].append(source)
        for source in pending:
            site = sites[source.deployment_id]
            same_name_sources = sources_by_name[make_name_key(self._names[source.deployment_id])]
            # A field sheet may have assigned it while its scan was interrupted.
            self._settle_source(source, same_name_sources, is_assigned=site.station != site.camera)

    def _settle_source(
        self, source: SourceRecord, same_name_sources: Sequence[SourceRecord], is_assigned: bool
    ) -> None:
        cameras = _group_by_camera(
            other for other in self.settled if self._is_same_camera_path(source, other)
        )
        reasons = [self._find_question_reason(source, camera) for camera in cameras]
        matches = [
            camera for camera, reason in zip(cameras, reasons, strict=True) if reason is None
        ]
        certain = [camera for camera in matches if self._has_proof(source, camera)]
        # Of several cameras that were read at one path, any may have written this card.
        if certain or len(matches) == 1:
            self._continue_camera(source, [*chain.from_iterable(certain or matches)])
        elif original := self._find_original(source):
            self._absorb_source(source, original)
        else:
            conflicting, reason = self._find_conflict(source, cameras, reasons)
            self._create_station(source, conflicting, same_name_sources, is_assigned)
            if conflicting and reason:
                sources.add_question(
                    self.session, source.deployment_id, conflicting.deployment_id, reason
                )

    def _is_same_camera_path(self, source: SourceRecord, other: SourceRecord) -> bool:
        """Return whether the two paths differ only in visits, as far as the images' dates agree."""
        parts, other_parts = _get_camera_parts(source), _get_camera_parts(other)
        if parts == other_parts:
            return True
        if remove_possible_visits(parts) != remove_possible_visits(other_parts):
            return False
        return all(
            remove_possible_visits(file_assignment.get_name_parts(side.root_path, side.directory))
            and all(
                directory_names.matches_image_dates(name, self._get_dates(side.deployment_id))
                for name in set(_get_camera_parts(side)) - (set(parts) & set(other_parts))
            )
            for side in (source, other)
        ) or self._derive_path(source) == self._derive_path(other)

    def _find_question_reason(
        self, source: SourceRecord, camera: Sequence[SourceRecord]
    ) -> QuestionReason | None:
        """Return why `source` may not continue `camera`, which has the same path, if anything."""
        is_reused = any(
            get_source_parts(other) == get_source_parts(source) for other in camera
        ) and (_may_be_mount_point(source) or not self._is_intact(source, camera))
        if self._has_other_serial_number(source, camera):
            # In a camera's own directory, one serial number after another is a replaced camera.
            is_replacement = not is_reused and not self._overlaps(source, camera)
            return None if is_replacement else QuestionReason.SERIAL_NUMBERS
        if self._has_proof(source, camera):
            return None
        if self._overlaps(source, camera):
            return QuestionReason.OVERLAP
        return QuestionReason.SAME_PATH if is_reused and _may_be_mount_point(source) else None

    def _has_proof(self, source: SourceRecord, camera: Sequence[SourceRecord]) -> bool:
        if source.serial_number in self._get_serial_numbers(camera):
            return True
        return not self._has_other_serial_number(source, camera) and (
            self._is_intact(source, camera) or self._continues_numbering(source, camera)
        )

    def _continue_camera(self, source: SourceRecord, camera: Sequence[SourceRecord]) -> None:
        if not self._has_other_serial_number(source, camera):
            same_serial = [other for other in camera if other.serial_number == source.serial_number]
            self._absorb_source(source, self._select_by_time(source, same_serial or camera))
            return
        predecessor = self._select_by_time(source, camera)
        site = stations.get_deployment_sites(self.session)[predecessor.deployment_id]
        self._confirm_source(source, site.station, site.camera)

    def _find_original(self, source: SourceRecord) -> SourceRecord | None:
        """Find the deployment of which `source` is a sorted subdirectory, or a grown copy."""
        parts = get_source_parts(source)
        parents = [
            other
            for other in self.settled
            if source.serial_number
            and other.serial_number == source.serial_number
            and other.directory
            and parts[:-1] == get_source_parts(other)
        ]
        if parents:
            return self._select_by_time(source, parents)
        counts = membership.count_images_by_deployment(self.session, Path(*parts))
        originals = [
            other
            for other in {other.deployment_id: other for other in self.settled}.values()
            if counts.get(other.deployment_id, 0) > 1
            and not Path(*get_source_parts(other)).is_relative_to(Path(*parts))
            and 2 * counts[other.deployment_id]
            > membership.count_images(self.session, other.deployment_id)
        ]
        if len(originals) != 1 or self._has_other_serial_number(source, originals):
            return None
        return None if self._overlaps(source, originals) else originals[0]

    def _find_conflict(
        self,
        source: SourceRecord,
        cameras: Sequence[Sequence[SourceRecord]],
        reasons: Sequence[QuestionReason | None],
    ) -> tuple[SourceRecord | None, QuestionReason | None]:
        """Return the deployment that `source` could be mistaken for, and the reason to ask."""
        if cameras:
            camera, reason = min(
                [*zip(cameras, reasons, strict=True)][::-1],
                key=lambda pair: self._overlaps(source, pair[0]),
            )
            return camera[-1], reason or QuestionReason.SAME_PATH
        if same_name_source := self._taken_names.get(
            make_name_key(self._names[source.deployment_id])
        ):
            return same_name_source, QuestionReason.SAME_NAME
        for other in (
            self.settled[::-1] if source.serial_number and _may_be_mount_point(source) else ()
        ):
            if other.serial_number == source.serial_number and not self._overlaps(source, [other]):
                return other, QuestionReason.SAME_SERIAL_NUMBER
        return None, None

    def _create_station(
        self,
        source: SourceRecord,
        conflicting: SourceRecord | None,
        same_name_sources: Sequence[SourceRecord],
        is_assigned: bool,
    ) -> None:
        name = self._names[source.deployment_id]
        taken_keys = set(self._taken_names)
        # `siteA/cam1` and `siteB/cam1` of one scan are both qualified, not just the second.
        for other in same_name_sources:
            if remove_possible_visits(_get_camera_parts(other)) != remove_possible_visits(
                _get_camera_parts(source)
            ):
                taken_keys.add(make_name_key(name))
                conflicting = conflicting or other
        unique_name = file_assignment.make_unique_name(
            source.root_path,
            source.directory,
            name,
            taken_keys,
            conflicting and get_source_parts(conflicting),
        )
        self._confirm_source(source, None if is_assigned else unique_name, unique_name)
        for key in (name, unique_name):
            self._taken_names.setdefault(make_name_key(key), self.settled[-1])

    def _confirm_source(self, source: SourceRecord, station: str | None, camera: str) -> None:
        if station:
            stations.assign_stations(self.session, {source.deployment_id: station}, is_manual=False)
        camera_id = sources.set_camera(self.session, source.deployment_id, camera)
        sources.confirm_deployment(self.session, source.deployment_id)
        self.settled.append(source._replace(camera_id=camera_id, is_provisional=False))

    def _absorb_source(self, source: SourceRecord, target: SourceRecord) -> None:
        target_id = target.deployment_id
        membership.absorb_provisional_deployment(self.session, source.deployment_id, target_id)
        self._times.pop(target_id, None)
        self.settled.append(source._replace(deployment_id=target_id, camera_id=target.camera_id))
        # A second visit confirms that the first one's number is a date too.
        name = self._names.get(target_id, "")
        shared_parts = set(self._names[source.deployment_id].split("/"))
        short_name = "/".join(
            part
            for part in name.split("/")
            if part in shared_parts or not directory_names.is_possible_visit(part)
        )
        if short_name and make_name_key(short_name) not in self._taken_names:
            stations.assign_stations(self.session, {target_id: short_name}, is_manual=False)
            sources.set_camera(self.session, target_id, short_name)
            self._taken_names[make_name_key(short_name)] = target

    def _select_by_time(self, source: SourceRecord, others: Sequence[SourceRecord]) -> SourceRecord:
        by_id = {other.deployment_id: other for other in others}
        starts = sorted((self._get_first_time(key) or 0, key) for key in by_id)
        time = self._get_first_time(source.deployment_id)
        return by_id[file_assignment.select_by_time(starts, time)]

    def _get_serial_numbers(self, camera: Sequence[SourceRecord]) -> set[str]:
        return file_assignment.get_serial_numbers(self.settled, _get_ids(camera))

    def _has_other_serial_number(
        self, source: SourceRecord, camera: Sequence[SourceRecord]
    ) -> bool:
        return file_assignment.has_other_serial_number(
            self.settled, _get_ids(camera), source.serial_number
        )

    def _is_intact(self, source: SourceRecord, camera: Sequence[SourceRecord]) -> bool:
        parts = get_source_parts(source)
        return any(
            file_assignment.is_deployment_intact(self.session, deployment_id, parts)
            for deployment_id in _get_ids(
                other for other in camera if get_source_parts(other) == parts
            )
        )

    def _overlaps(self, source: SourceRecord, camera: Sequence[SourceRecord]) -> bool:
        times = self._get_times(source.deployment_id)
        return any(
            _is_any_within_runs(times, other_times) or _is_any_within_runs(other_times, times)
            for other_times in map(self._get_times, _get_ids(camera))
        )

    def _continues_numbering(self, source: SourceRecord, camera: Sequence[SourceRecord]) -> bool:
        """Return whether `source` starts after `camera` ends, with the next file number."""
        times = self._get_times(source.deployment_id)
        last_id = max(_get_ids(camera), key=lambda key: self._get_times(key)[-1:].tolist())
        other_times = self._get_times(last_id)
        if not len(times) or not len(other_times) or times[0] <= other_times[-1]:
            return False
        first, last = (
            re.fullmatch(r"(\D*)(\d+)\.\w+", path.rpartition("/")[2])
            for path in (
                membership.find_extreme_path(self.session, source.deployment_id, is_last=False),
                membership.find_extreme_path(self.session, last_id, is_last=True),
            )
        )
        return bool(
            first
            and last
            and first[1] == last[1]
            and 0 < int(first[2]) - int(last[2]) <= MAX_FILE_NUMBER_STEP
        )

    def _derive_name(self, source: SourceRecord) -> str:
        parts = file_assignment.get_name_parts(source.root_path, source.directory)
        needs_dates = remove_possible_visits(parts) != parts
        return derive_confirmed_name(
            source.root_path,
            source.directory,
            self._get_dates(source.deployment_id) if needs_dates else (),
        )

    def _derive_path(self, source: SourceRecord) -> tuple[str, ...]:
        return directory_names.remove_confirmed_visits(
            _get_camera_parts(source), self._get_dates(source.deployment_id)
        )

    def _get_times(self, deployment_id: int) -> IntArray:
        if deployment_id not in self._times:
            times = membership.list_camera_times(self.session, deployment_id)
            self._times[deployment_id] = np.sort(np.array(times, np.int64))
        return self._times[deployment_id]

    def _get_first_time(self, deployment_id: int) -> int | None:
        return next(map(int, self._get_times(deployment_id)), None)

    def _get_dates(self, deployment_id: int) -> list[date]:
        days = np.unique(self._get_times(deployment_id) // SECONDS_PER_DAY)
        return [from_epoch_seconds(day * SECONDS_PER_DAY).date() for day in days]


def _get_ids(camera: Iterable[SourceRecord]) -> set[int]:
    return {source.deployment_id for source in camera}


def _group_by_camera(camera_sources: Iterable[SourceRecord]) -> list[list[SourceRecord]]:
    """Group `camera_sources`, so that the parts of a split deployment are one candidate."""
    groups = defaultdict(list)
    for source in camera_sources:
        groups[source.camera_id].append(source)
    return list(groups.values())


def _get_camera_parts(source: SourceRecord) -> tuple[str, ...]:
    return directory_names.remove_visits(get_source_parts(source))


def _may_be_mount_point(source: SourceRecord) -> bool:
    """Return whether the path of `source` may be where every card is read, and so names nothing."""
    path = Path(source.root_path, source.directory)
    is_card = "/" not in source.directory and directory_names.is_volume_label(source.directory)
    return not source.directory or is_card or os.path.ismount(path)


def _is_any_within_runs(times: IntArray, other_times: IntArray) -> bool:
    """Return whether any of `times` falls where the camera of the sorted `other_times` worked."""
    indices = np.searchsorted(other_times, times)
    indices = indices[(indices > 0) & (indices < len(other_times))]
    gaps = other_times[indices] - other_times[indices - 1]
    return bool((gaps <= MAX_WORKING_GAP_SECONDS).any() or np.isin(times, other_times).any())
