"""The last stage of a scan, which follows moved files and forgets deleted failures.

A scan records a moved file as a second copy. It is a move only if the first copy is missing from a
drive that is still there: an unplugged drive or a reused card leaves its images at their station.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from app.catalogue.database import Session
from app.catalogue.index.chunks import refresh_image_rows
from app.catalogue.queries import files, locations, stations
from app.catalogue.queries.deployments import membership, sources
from app.catalogue.queries.locations import LocationRecord
from app.domain.text import make_name_key
from app.media.directory_names import remove_visits
from app.media.discovery import is_disconnected
from app.workflows.project.fingerprints import is_intact, is_missing
from app.workflows.project.lifecycle import Project
from app.workflows.survey import file_assignment
from app.workflows.survey.camera_matching import derive_confirmed_name
from app.workflows.survey.file_assignment import get_source_parts

IMAGES_PER_READ = 5000

type _Parts = tuple[str, ...]


class _Move(NamedTuple):
    old: LocationRecord
    new: LocationRecord


@dataclass
class _Plan:
    moves: list[_Move] = field(default_factory=list)
    stale: list[LocationRecord] = field(default_factory=list)  # missing, and not the primary copy
    erased: list[LocationRecord] = field(default_factory=list)  # missing from a reused card
    checked_ids: list[int] = field(default_factory=list)  # possible moves, which are now decided


@dataclass(frozen=True)
class DriveInspector:
    """Tells whether a missing file's drive is the one that is there now. It caches its answers."""

    session: Session
    displaced_root_ids: Collection[int]
    _answers: dict[tuple[int, int, _Parts], bool] = field(default_factory=dict)

    def is_same_medium(self, location: LocationRecord, new_root_path: str, new_path: Path) -> bool:
        """Return whether the missing `location` has left its drive or card for `new_path`."""
        if location.root_id in self.displaced_root_ids:
            return False
        if new_path.is_relative_to(location.root_path) or location.absolute_path.is_relative_to(
            new_root_path
        ):
            return True
        if location.is_erased:
            return False
        key = location.root_id, location.deployment_id, _get_parts(location)
        if key not in self._answers:
            self._answers[key] = is_intact(
                file_assignment.sample_directory_files(self.session, *key[1:])
            ) or (
                file_assignment.get_file_directory(location.path) != ""
                and is_intact(
                    files.sample_fingerprints(
                        self.session, location.root_id, file_assignment.SAMPLE_SIZE
                    )
                )
            )
        return self._answers[key]


def follow_moved_files(
    project: Project, directory: Path, displaced_root_ids: Collection[int]
) -> int:
    """Update the paths and stations of the images that moved to `directory`, and count them."""
    with project.catalogue.begin_read() as session:
        image_ids = locations.list_duplicated_image_ids(session, directory)
    plan = _Plan()
    for batch in batched(image_ids, IMAGES_PER_READ, strict=False):
        with project.catalogue.begin_read() as session:
            inspector = DriveInspector(session, displaced_root_ids)
            for copies in locations.get_locations_by_image(session, batch).values():
                _plan_image(plan, inspector, copies)
    if plan == _Plan():
        return 0
    with project.catalogue.begin_write() as session:
        locations.clear_possible_moves(session, plan.checked_ids)
        locations.delete_locations(session, [location.id for location in plan.stale])
        locations.mark_replaced(session, [location.id for location in plan.erased])
        locations.move_locations(session, {move.old.id: move.new.id for move in plan.moves})
        changed = [*plan.erased, *plan.stale, *(move.old for move in plan.moves)]
        refresh_image_rows(session, {location.image_id for location in changed})
        # A copy that was scanned beside its original, such as a backup, never changes the station.
        _reassign_moved_files(
            session, [move for move in plan.moves if move.new.is_possible_move], displaced_root_ids
        )
    return len(plan.moves)


def forget_deleted_failures(
    project: Project, directory: Path, displaced_root_ids: Collection[int]
) -> None:
    """Delete the failures under `directory` whose files are gone, unless their card was reused."""
    deleted = [
        location
        for location in project.run_query(locations.list_failed_locations, directory)
        if not location.is_erased
        and location.root_id not in displaced_root_ids
        and is_missing(location.absolute_path)
    ]
    if deleted and not is_disconnected(directory):
        with project.catalogue.begin_write() as session:
            locations.delete_locations(session, [location.id for location in deleted])
            membership.delete_empty_deployments(
                session, {location.deployment_id for location in deleted}
            )


def _plan_image(plan: _Plan, inspector: DriveInspector, copies: Sequence[LocationRecord]) -> None:
    """Add to `plan` what has become of the `copies` of one image, whose primary one is first."""
    plan.checked_ids += [copy.id for copy in copies if copy.is_possible_move]
    unreplaced = [copy for copy in copies if not copy.is_replaced]
    missing = [copy for copy in unreplaced if is_missing(copy.absolute_path)]
    present = [copy for copy in unreplaced if copy not in missing]
    if not present:
        return
    new = next((copy for copy in present if copy.is_possible_move), present[0])
    for copy in missing:
        if not inspector.is_same_medium(copy, new.root_path, new.absolute_path):
            if copy.root_id not in inspector.displaced_root_ids and not is_disconnected(
                Path(copy.root_path)
            ):
                plan.erased.append(copy)
        elif copy is copies[0]:
            plan.moves.append(_Move(copy, new))
        else:
            plan.stale.append(copy)
    # Directories that swapped names overwrite each other's paths, but with known images.
    old = min(copies, key=lambda copy: copy.id)
    if old.is_replaced and new is copies[0] and new.is_possible_move and old.root_id == new.root_id:
        occupants = files.find_locations(inspector.session, old.absolute_path)
        if any(occupant.is_possible_move for occupant in occupants):
            plan.moves.append(_Move(old, new))


def _reassign_moved_files(
    session: Session, moves: Sequence[_Move], displaced_root_ids: Collection[int]
) -> None:
    all_sources = sources.list_sources(session, displaced_root_ids)
    groups = defaultdict(list)
    for move in moves:
        old_camera, new_camera = (remove_visits(_get_parts(side)) for side in move)
        groups[move.old.deployment_id, old_camera, new_camera].append(move)
    reassigned = []
    renamed_ids: dict[_Parts, set[int]] = defaultdict(set)
    for (deployment_id, old_camera, new_camera), group in groups.items():
        current_sources = [
            source for source in all_sources if source.deployment_id == deployment_id
        ]
        current_cameras = {remove_visits(get_source_parts(source)) for source in current_sources}
        others = [
            source
            for source in all_sources
            if remove_visits(get_source_parts(source)) == new_camera
            and source not in current_sources
        ]
        # Loose files at the top of a scan root have no directory of their own to be sorted in.
        is_other_camera = any(
            not source.is_provisional or not any(current.directory for current in current_sources)
            for source in others
        )
        is_sorted = any(new_camera[: len(camera)] == camera for camera in current_cameras)
        if new_camera in current_cameras or (is_sorted and not is_other_camera):
            _add_sources(session, deployment_id, group)
        elif not is_other_camera and _is_whole_directory(session, deployment_id, group):
            _add_sources(session, deployment_id, group)
            for source in current_sources:
                if remove_visits(get_source_parts(source))[: len(old_camera)] == old_camera:
                    sources.delete_source(session, source)
            if all(camera[: len(old_camera)] == old_camera for camera in current_cameras):
                renamed_ids[new_camera].add(deployment_id)
                _rename_station(session, deployment_id, group, renamed_ids[new_camera])
        else:
            reassigned += [move.new for move in group]
    resolver = file_assignment.DeploymentResolver(displaced_root_ids)
    file_assignment.assign_by_directory(session, resolver, reassigned)
    membership.delete_empty_deployments(
        session, {location.deployment_id for location in reassigned}
    )


def _add_sources(session: Session, deployment_id: int, moves: Sequence[_Move]) -> None:
    for root_id, directory in dict.fromkeys(
        (move.new.root_id, file_assignment.get_file_directory(move.new.path)) for move in moves
    ):
        sources.add_source(session, deployment_id, root_id, directory, "")


def _is_whole_directory(session: Session, deployment_id: int, moves: Sequence[_Move]) -> bool:
    """Return whether `moves` is a renamed directory: no other image of the deployment was in it."""
    old_directories = {_get_parts(move.old) for move in moves}
    return not any(
        is_intact(file_assignment.sample_directory_files(session, deployment_id, parts))
        for parts in old_directories
    ) and 2 * len(moves) > membership.count_images(session, deployment_id)


def _rename_station(
    session: Session, deployment_id: int, moves: Sequence[_Move], sibling_ids: Collection[int]
) -> None:
    """Name the station after the new directory of `moves`, unless the user has named it.

    A station with field sheet rows keeps its name too, unless the new name has rows of its own.
    """
    new = moves[0].new
    directory = file_assignment.get_file_directory(new.path)
    image_dates = {move.new.taken_at.date() for move in moves if move.new.taken_at}
    name = derive_confirmed_name(new.root_path, directory, image_dates)
    site = stations.get_deployment_sites(session)[deployment_id]
    listed_keys = {make_name_key(row.station) for row in stations.list_deployment_records(session)}
    if site.station != site.camera or (
        make_name_key(site.station) in listed_keys and make_name_key(name) not in listed_keys
    ):
        return
    provisional_ids = {
        source.deployment_id for source in sources.list_sources(session) if source.is_provisional
    }
    taken_keys = file_assignment.list_taken_names(session, {*sibling_ids, *provisional_ids})
    name = file_assignment.make_unique_name(new.root_path, directory, name, taken_keys)
    sources.set_camera(session, deployment_id, name)
    stations.assign_stations(session, {deployment_id: name}, is_manual=False)


def _get_parts(location: LocationRecord) -> _Parts:
    return file_assignment.get_absolute_parts(location.root_path, location.path.rpartition("/")[0])
