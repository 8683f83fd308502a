"""Assignment of a file to a deployment, by its directory and its camera's serial number.

A file joins the deployment whose other files are still beside it. Any other file starts a
provisional deployment, which `camera_matching` judges once all the files' times are known.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path, PurePosixPath

from app.catalogue.database import Session
from app.catalogue.queries import files, locations, stations
from app.catalogue.queries.deployments import membership, removal, sources
from app.catalogue.queries.deployments.sources import SourceRecord
from app.domain.survey import to_epoch_seconds
from app.domain.text import make_name_key
from app.media.directory_names import remove_dcf_components, remove_visits
from app.workflows.project.fingerprints import is_intact

SAMPLE_SIZE = 40


@dataclass(frozen=True)
class DeploymentResolver:
    """Finds or creates the deployment of each new file. Use an instance for one scan or edit."""

    displaced_root_ids: Collection[int] = ()
    # By root id, directory and serial number: the deployments' first times and ids, in time order.
    _candidates: dict[tuple[int, str, str], list[tuple[int, int]]] = field(default_factory=dict)

    def resolve_deployment_id(
        self,
        session: Session,
        root_id: int,
        root_path: str,
        path: str,
        serial_number: str,
        taken_at: datetime | None,
    ) -> int:
        """Return the deployment of the file at `path`, which is relative to `root_path`."""
        key = root_id, get_file_directory(path), serial_number
        candidates = self._candidates.get(key)
        # The user may merge or remove deployments while a scan runs.
        if not candidates or not all(sources.has_deployment(session, id) for _, id in candidates):
            candidates = self._candidates[key] = self._find_candidates(session, root_path, *key)
        return select_by_time(candidates, to_epoch_seconds(taken_at) if taken_at else None)

    def _find_candidates(
        self, session: Session, root_path: str, root_id: int, directory: str, serial_number: str
    ) -> list[tuple[int, int]]:
        parts = get_absolute_parts(root_path, directory)
        all_sources = sources.list_sources(session, self.displaced_root_ids)
        deployment_ids = []
        for deployment_id in {
            source.deployment_id for source in all_sources if get_source_parts(source) == parts
        }:
            if not is_deployment_intact(session, deployment_id, parts):
                locations.mark_erased(session, deployment_id, Path(*parts))
            elif not has_other_serial_number(all_sources, {deployment_id}, serial_number):
                deployment_ids.append(deployment_id)
        for deployment_id in deployment_ids:
            if not get_serial_numbers(all_sources, {deployment_id}):
                sources.set_serial_number(session, deployment_id, serial_number)
        if len(deployment_ids) > 1:
            return sorted(
                (min(membership.list_camera_times(session, id), default=0), id)
                for id in deployment_ids
            )
        if not deployment_ids:
            name = derive_station_name(root_path, directory)
            name = make_unique_name(root_path, directory, name, list_taken_names(session))
            deployment_ids.append(
                sources.create_provisional_deployment(
                    session, root_id, directory, serial_number, name
                )
            )
        return [(0, deployment_ids[0])]


def select_by_time(candidates: Sequence[tuple[int, int]], time: int | None) -> int:
    """Return the id of the last of the sorted (first time, id) `candidates` to start by `time`."""
    started_ids = [id for start, id in candidates if time is None or start <= time]
    return started_ids[-1] if started_ids else candidates[0][1]


def get_file_directory(path: str) -> str:
    """Return the parent directory of the relative `path`, without its DCF components."""
    return _remove_dcf_directories(path.rpartition("/")[0])


@cache
def get_absolute_parts(root_path: str, directory: str) -> tuple[str, ...]:
    """Return the components of a source's path, which agree whichever parent was scanned."""
    return remove_dcf_components(Path(root_path, directory).parts)


def get_source_parts(source: SourceRecord) -> tuple[str, ...]:
    return get_absolute_parts(source.root_path, source.directory)


def get_serial_numbers(
    all_sources: Iterable[SourceRecord], deployment_ids: Collection[int]
) -> set[str]:
    return {
        source.serial_number
        for source in all_sources
        if source.deployment_id in deployment_ids and source.serial_number
    }


def has_other_serial_number(
    all_sources: Iterable[SourceRecord], deployment_ids: Collection[int], serial_number: str
) -> bool:
    serial_numbers = get_serial_numbers(all_sources, deployment_ids)
    return bool(serial_number and serial_numbers and serial_number not in serial_numbers)


def sample_directory_files(
    session: Session,
    deployment_id: int | None,
    parts: tuple[str, ...],
    include_replaced: bool = False,
) -> list[files.FileFingerprint]:
    """Sample the images of `deployment_id` (None: any) that are directly in the source `parts`."""
    recorded = [
        file
        for file in files.list_fingerprints(session, Path(*parts), deployment_id, include_replaced)
        if get_absolute_parts(file.root_path, file.path.rpartition("/")[0]) == parts
    ]
    return recorded[::-1][:: len(recorded) // SAMPLE_SIZE + 1]


def is_deployment_intact(session: Session, deployment_id: int, parts: tuple[str, ...]) -> bool:
    """Return whether the source `parts` still holds images of `deployment_id`, if it has any."""
    if sample := sample_directory_files(session, deployment_id, parts):
        return is_intact(sample)
    return not membership.count_images(session, deployment_id)


def get_name_parts(root_path: str, directory: str) -> tuple[str, ...]:
    """Return the components of `directory` without visits, or else the root's last such one."""
    return (
        remove_visits(PurePosixPath(directory).parts)
        or remove_visits(get_absolute_parts(root_path, "")[1:])[-1:]
        or (root_path,)
    )


def derive_station_name(root_path: str, directory: str) -> str:
    return "/".join(get_name_parts(root_path, directory))


def list_taken_names(session: Session, ignored_ids: Collection[int] = ()) -> set[str]:
    """Return the keys of the station and camera names of the deployments, but for `ignored_ids`."""
    return {
        make_name_key(name)
        for deployment_id, site in stations.get_deployment_sites(session).items()
        if deployment_id not in ignored_ids
        for name in (site.station, site.camera)
    }


def make_unique_name(
    root_path: str,
    directory: str,
    name: str,
    taken_keys: Collection[str],
    other_parts: tuple[str, ...] | None = None,
) -> str:
    """Return `name` if its key is not among `taken_keys`, or else a free variant of it.

    The variant is the end of the source's path, as far back as it differs from `other_parts`. If
    that is None or the same path, the variant is `name` with a number.
    """
    parts = get_absolute_parts(root_path, directory)
    candidates = [name]
    if other_parts not in (None, parts):
        candidates += [
            "/".join(parts[-length:])
            for length in range(max(len(PurePosixPath(directory).parts), 1), len(parts))
            if other_parts and parts[-length:] != other_parts[-length:]
        ]
    numbered = (f"{name} ({number})" for number in count(2))
    return next(
        candidate
        for group in (candidates, numbered)
        for candidate in group
        if make_name_key(candidate) not in taken_keys
    )


def assign_by_directory(
    session: Session, resolver: DeploymentResolver, moved: Iterable[locations.LocationRecord]
) -> None:
    """Move the images of `moved` to the deployments of the directories that they are in."""
    image_ids = defaultdict(list)
    for location in moved:
        target_id = resolver.resolve_deployment_id(
            session,
            location.root_id,
            location.root_path,
            location.path,
            location.serial_number,
            location.taken_at,
        )
        if target_id != location.deployment_id:
            image_ids[location.deployment_id, target_id].append(location.image_id)
    for (source_id, target_id), ids in image_ids.items():
        membership.transfer_files(session, membership.FileSelection(ids), source_id, target_id)


def reassign_copies(
    session: Session, resolver: DeploymentResolver, result: removal.Removal, directory: Path
) -> None:
    """Assign the copies that outlive the removed `directory` by their own directories."""
    removed_ids = {
        source.deployment_id
        for source in sources.list_sources(session)
        if Path(source.root_path, source.directory).is_relative_to(directory)
    }
    copies = [
        primary
        for primary, *_ in locations.get_locations_by_image(
            session, result.surviving_image_ids
        ).values()
        if primary.deployment_id in removed_ids
    ]
    assign_by_directory(session, resolver, copies)
    membership.delete_empty_deployments(session, result.deployment_ids)


@cache
def _remove_dcf_directories(directory: str) -> str:
    return "/".join(remove_dcf_components(PurePosixPath(directory).parts))
