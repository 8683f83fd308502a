"""Recognition of a known image in a file whose metadata was edited, as by tagging or redating.

Equal pixel data is not enough, because featureless images repeat. The path, the time, the serial
number and the presence of the earlier file decide between an edit and another exposure.
"""

import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from app.catalogue.database import Session
from app.catalogue.queries import files, locations
from app.catalogue.queries.locations import ImageIdentity
from app.domain.scanning import FileMetadata, FileRecord
from app.domain.text import encode_path
from app.media import identity
from app.media.images import DecodedImage, UnreadableImageError, compute_sha256, read_image_bytes
from app.workflows.project import fingerprints
from app.workflows.project.lifecycle import Project
from app.workflows.scanning.moves import DriveInspector
from app.workflows.survey import file_assignment
from detector.utils.progress import ProgressCallback

HASHING_STAGE = "Indexing photos that an earlier version scanned"
FILES_PER_COMMIT = 200


class ImageMatch(NamedTuple):
    sha256: str  # the `Image.sha256` of the known image
    is_moved: bool = False  # no earlier file of the image remains


@dataclass(frozen=True)
class ImageMatcher:
    """Matches the files of one scan to known images. Worker threads call it concurrently."""

    displaced_root_ids: Collection[int]
    _lock: threading.Lock = field(default_factory=threading.Lock)
    # A missing file can have moved to only one of several files with the same pixels.
    _reservations: dict[int, Path] = field(default_factory=dict)
    _is_reused: dict[tuple[str, ...], bool] = field(default_factory=dict)

    def match_by_content(
        self, session: Session, file: FileRecord, metadata: FileMetadata
    ) -> ImageMatch | None:
        same_content = locations.list_images_by_content(session, metadata)
        if not same_content:
            return None
        path = _get_path(file)
        at_path_ids = {location.image_id for location in files.find_locations(session, path)}
        is_unique = len(same_content) == 1 and not metadata.is_featureless
        same_time = [image for image in same_content if image.taken_at == metadata.taken_at]
        at_path = [image for image in same_content if image.id in at_path_ids]
        if tagged := [image for image in same_time if image in at_path]:
            return ImageMatch(tagged[0].sha256)
        if match := self._reserve_missing_image(session, file, same_time):
            return match
        if at_path and (is_unique or not self._is_directory_reused(session, file)):
            return ImageMatch(at_path[0].sha256)
        if same_time and not metadata.is_featureless:  # a tagged copy
            return ImageMatch(same_time[0].sha256)
        return self._reserve_missing_image(session, file, same_content) if is_unique else None

    def match_unhashed(
        self,
        session: Session,
        file: FileRecord,
        metadata: FileMetadata,
        data: bytes,
        decoded: DecodedImage,
    ) -> ImageMatch | None:
        """Match the file contents `data` to an image whose pixel data was never hashed.

        Reverting the edit to the recorded checksum is proof. Failing that, the earlier file must
        be at this path or missing, and agree in time and size.
        """
        path = _get_path(file)
        candidates = [
            image
            for image in locations.list_unhashed_images(session, path, metadata.taken_at)
            if (image.width, image.height) == (decoded.width, decoded.height)
        ]
        for image in candidates:
            if identity.can_restore_original(data, metadata.taken_at, image.sha256, image.taken_at):
                return ImageMatch(image.sha256)
        candidates = [
            image for image in candidates if image.taken_at and image.taken_at == metadata.taken_at
        ]
        recorded = locations.get_locations_by_image(session, [image.id for image in candidates])
        plausible = []
        for image in candidates:
            for location in recorded[image.id]:
                if not identity.is_plausible_original_size(data, location.size):
                    continue
                if location.absolute_path == path and not location.is_replaced:
                    return ImageMatch(image.sha256)
                if location.absolute_path.name == path.name:
                    plausible.append(image)
        return self._reserve_missing_image(session, file, plausible)

    def _reserve_missing_image(
        self, session: Session, file: FileRecord, images: Sequence[ImageIdentity]
    ) -> ImageMatch | None:
        """Match `file` to the first of `images` whose file has left a connected drive."""
        path = _get_path(file)
        inspector = DriveInspector(session, self.displaced_root_ids)
        for image in images:
            recorded = locations.get_locations_by_image(session, [image.id])[image.id]
            if all(
                fingerprints.is_missing(location.absolute_path)
                and inspector.is_same_medium(location, encode_path(file.root), path)
                for location in recorded[:1]
            ):
                with self._lock:
                    if self._reservations.setdefault(image.id, path) == path:
                        return ImageMatch(image.sha256, is_moved=True)
        return None

    def _is_directory_reused(self, session: Session, file: FileRecord) -> bool:
        """Return whether other images have overwritten any of those beside `file`."""
        parts = file_assignment.get_absolute_parts(
            encode_path(file.root), encode_path(file.relative_path).rpartition("/")[0]
        )
        if parts not in self._is_reused:
            sample = file_assignment.sample_directory_files(
                session, None, parts, include_replaced=True
            )
            states = fingerprints.count_file_states(sample)
            self._is_reused[parts] = states[fingerprints.FileState.OVERWRITTEN] > 0
        return self._is_reused[parts]


def hash_example_images(project: Project) -> None:
    """Store the content hashes of the images that were added as examples, and not scanned."""
    names = project.run_query(locations.list_unhashed_examples)
    _hash_files(project, [project.examples_directory / name for name in names])


def hash_recorded_images(project: Project, directory: Path, progress: ProgressCallback) -> None:
    """Store the missing content hashes of the images under `directory`, by reading their files.

    Only a catalogue from before content hashes has any. An interrupted call is resumed by the next.
    """
    last_id = done_count = 0
    while page := project.run_query(
        locations.list_unhashed_locations, directory, last_id, FILES_PER_COMMIT
    ):
        progress(HASHING_STAGE, done_count, 0)
        _hash_files(project, [location.absolute_path for location in page])
        last_id, done_count = page[-1].id, done_count + len(page)


def _hash_files(project: Project, paths: Iterable[Path]) -> None:
    metadata_by_checksum = {}
    for path in paths:
        with suppress(OSError, UnreadableImageError):
            data = read_image_bytes(path)
            metadata_by_checksum[compute_sha256(data)] = identity.read_metadata(data)
    if not metadata_by_checksum:
        return
    with project.catalogue.begin_write() as session:
        image_ids = []
        for sha256, metadata in metadata_by_checksum.items():
            if image_id := files.find_image_id(session, sha256):
                locations.record_identity(session, image_id, sha256, metadata)
                image_ids.append(image_id)
        locations.fill_serial_numbers(session, image_ids)


def _get_path(file: FileRecord) -> Path:
    return Path(encode_path(file.root / file.relative_path))
