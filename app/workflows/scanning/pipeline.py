"""The scan pipeline: worker threads decode and detect, and the calling thread stores results."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Protocol

from app.catalogue.queries import locations
from app.catalogue.queries.detections import find_inference
from app.domain.scanning import FileMetadata, FileRecord, ImageDetections, ScannedImage
from app.errors import UserError
from app.media import discovery, identity
from app.media.images import (
    DecodedImage,
    UnreadableImageError,
    compute_sha256,
    decode_image,
    read_image_bytes,
)
from app.workflows.scanning.image_matching import hash_example_images, hash_recorded_images
from app.workflows.scanning.listing import FileListing, record_change_times
from app.workflows.scanning.store import ScanStore
from detector import Runtime
from detector.utils.progress import ProgressCallback

COMMIT_INTERVAL_SECONDS = 2


class Frame(NamedTuple):
    """A decoded image and its origin. A still image is frame 0 of its file."""

    relative_path: str
    sha256: str
    frame_index: int
    taken_at: datetime | None
    image: DecodedImage


class DetectionSource(Protocol):
    """The detect stage: a model, or the results file of an external detector."""

    def detect_frames(self, frames: Sequence[Frame]) -> list[ImageDetections]:
        """Return one output for each of `frames`. Worker threads call this concurrently."""


class _BatchResult(NamedTuple):
    files: list[FileRecord]
    images: dict[str, ScannedImage]  # keyed by SHA-256


@dataclass
class ScanPipeline:
    """Passes files through the decode, detect and store stages.

    Use an instance once. `create_source` is called again whenever GPU memory runs out.
    """

    store: ScanStore
    create_source: Callable[[Runtime], DetectionSource]
    _done_count: int = field(default=0, init=False)
    _has_unhashed_images: bool = field(default=False, init=False)

    def process_listing(
        self,
        listing: FileListing,
        files: Sequence[FileRecord],
        runtime: Runtime,
        progress: ProgressCallback,
    ) -> None:
        """Process `files`, the pending images of `listing`, then assign the new ones to stations.

        Results are committed every `COMMIT_INTERVAL_SECONDS`, and on any exception.
        """
        store = self.store
        hash_example_images(store.project)
        self._has_unhashed_images = store.project.run_query(locations.has_unhashed_images)
        if files:
            runtime.retry_on_out_of_memory(partial(self._resume_scan, files, progress), progress)
        for root in listing.images if self._has_unhashed_images else ():
            hash_recorded_images(store.project, root, progress)
        record_change_times(store.project, listing)
        store.finish_scan(listing.images)

    def _resume_scan(
        self, files: Sequence[FileRecord], progress: ProgressCallback, runtime: Runtime
    ) -> None:
        source = self.create_source(runtime)
        model_id = self.store.register_scan(dict.fromkeys(file.root for file in files))
        process_batch = partial(self._process_batch, source, model_id)
        batches = batched(files[self._done_count :], runtime.batch_size, strict=False)
        uncommitted: list[_BatchResult] = []
        last_commit_time = time.monotonic()
        try:
            with closing(runtime.map_in_parallel(process_batch, batches)) as results:
                for result in results:
                    uncommitted.append(result)
                    self._done_count += len(result.files)
                    if time.monotonic() - last_commit_time >= COMMIT_INTERVAL_SECONDS:
                        last_commit_time = time.monotonic()
                        self._flush_results(model_id, uncommitted)
                    progress("Scanning", self._done_count, len(files))
        finally:
            self._flush_results(model_id, uncommitted)

    def _process_batch(
        self, source: DetectionSource, model_id: int, files: Sequence[FileRecord]
    ) -> _BatchResult:
        decoded_files = [self._decode_file(file, model_id) for file in files]
        frames = [frame for _, file_frames in decoded_files for frame in file_frames]
        images: dict[str, ScannedImage] = {}
        for frame, output in zip(frames, source.detect_frames(frames), strict=True):
            images.setdefault(
                frame.sha256,
                ScannedImage(frame.image.width, frame.image.height, frame.taken_at, output),
            )
        return _BatchResult([file for file, _ in decoded_files], images)

    def _decode_file(self, file: FileRecord, model_id: int) -> tuple[FileRecord, list[Frame]]:
        """Return `file` with its identity or failure set, and the frames that need detection.

        An image that `model_id` has already processed is not detected again.
        """
        images = None
        try:
            data = _read_file(file.root / file.relative_path)
            sha256 = compute_sha256(data)
            image_sha256 = self.store.project.run_query(locations.find_image_checksum, sha256)
            if image_sha256 is None:
                images = list(decode_frames(data))
            metadata = identity.read_metadata(data)
            file = file._replace(sha256=sha256, metadata=metadata, image_sha256=image_sha256)
            if images:
                file = self._match_edited_file(file, metadata, data, images[0][1])
            if file.image_sha256 and self.store.project.run_query(
                find_inference, file.image_sha256, model_id, self.store.retained_digests
            ):
                return file, []
            images = images or list(decode_frames(data))
        except UnreadableImageError as error:
            return FileRecord(*file[:4], failure=str(error)), []
        return file, [
            Frame(file.relative_path, sha256, frame_index, metadata.taken_at, image)
            for frame_index, image in images
        ]

    def _match_edited_file(
        self, file: FileRecord, metadata: FileMetadata, data: bytes, image: DecodedImage
    ) -> FileRecord:
        """Return `file`, whose checksum is new, linked to any known image that it holds."""
        metadata = metadata._replace(is_featureless=identity.is_featureless(image))
        file, matcher = file._replace(metadata=metadata), self.store.matcher
        with self.store.project.catalogue.begin_read() as session:
            match = matcher.match_by_content(session, file, metadata)
            if not match and self._has_unhashed_images:
                match = matcher.match_unhashed(session, file, metadata, data, image)
        return file._replace(image_sha256=match.sha256, is_moved=match.is_moved) if match else file

    def _flush_results(self, model_id: int, results: list[_BatchResult]) -> None:
        """Commit and empty `results`. Of several files with one SHA-256, the first is used."""
        files = [file for result in results for file in result.files]
        images = {
            sha256: image for result in reversed(results) for sha256, image in result.images.items()
        }
        # Clear first, so that the final flush does not repeat a commit that failed.
        results.clear()
        self.store.commit_records(model_id, files, images)


def decode_frames(data: bytes) -> Iterator[tuple[int, DecodedImage]]:
    """Yield (frame index, image) for each frame in the file contents `data`."""
    yield 0, decode_image(data)


def _read_file(path: Path) -> bytes:
    """Read `path`. A disconnected drive aborts the scan; any other error fails only this file."""
    try:
        return read_image_bytes(path)
    except OSError as error:
        if discovery.is_disconnected(path.parent):
            raise create_unreachable_error(path.parent) from error
        raise UnreadableImageError(f"it cannot be opened: {error.strerror}") from error


def create_unreachable_error(directory: Path) -> UserError:
    return UserError(f"{directory} can no longer be read. Reconnect its drive and scan again.")
