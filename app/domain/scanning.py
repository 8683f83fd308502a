"""Records that pass between the stages of a scan, and the summaries that a scan returns."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from app.domain.deployments import DeploymentQuestion
from app.domain.models import CropEmbeddingSummary
from app.domain.outcomes import RootMove
from app.domain.records import Box, SkipReason

INVALID_BOX_FAILURE = "an imported box has a score or coordinate that is not a number"


class DetectionRecord(NamedTuple):
    box: Box
    category: str
    score: float
    embedding: bytes | None = None  # little-endian float16


class ImageDetections(NamedTuple):
    detections: list[DetectionRecord]
    person_score: float
    embedder: str  # identifies the method that computed the embeddings


class ScannedImage(NamedTuple):
    """An image's metadata and detections. It holds no pixels, so many can await a commit."""

    width: int
    height: int
    taken_at: datetime | None
    output: ImageDetections


class FileMetadata(NamedTuple):
    content_hash: bytes  # of the pixel data, which editing the metadata leaves unchanged
    taken_at: datetime | None
    serial_number: str
    is_featureless: bool = False  # set only for a file whose checksum is new


class FileRecord(NamedTuple):
    """A file under a scan root. Reading it sets either `failure` or the other fields.

    A failure has a `sha256` only if its image is known, and determines its privacy.
    """

    root: Path
    relative_path: str
    size: int
    modified_ns: int
    sha256: str | None = None
    failure: str | None = None
    metadata: FileMetadata | None = None
    # Identifies its image. It differs from `sha256` if the file's metadata has been edited.
    image_sha256: str | None = None
    is_moved: bool = False  # it was edited, and no earlier file of its image remains


class ScanEstimate(NamedTuple):
    image_count: int
    seconds: float


@dataclass
class ScanSummary:
    """The outcome of a scan. The store updates it at every commit."""

    scanned_count: int = 0
    undated_count: int = 0  # included in `scanned_count`
    already_scanned_count: int = 0
    failures: list[tuple[Path, str]] = field(default_factory=list)
    skips: list[tuple[Path, SkipReason]] = field(default_factory=list)
    moves: list[RootMove] = field(default_factory=list)
    retained_import_count: int = 0  # files whose imported results were left alone
    moved_count: int = 0  # files that were found at a new path
    edited_count: int = 0  # files whose metadata had changed; included in `already_scanned_count`
    removed_count: int = 0  # files that were omitted because the user had removed them
    crops: CropEmbeddingSummary = field(default_factory=CropEmbeddingSummary)
    questions: list[DeploymentQuestion] = field(default_factory=list)

    @property
    def video_count(self) -> int:
        return sum(reason == SkipReason.VIDEO for _, reason in self.skips)


@dataclass(frozen=True, kw_only=True)
class DetectionImportSummary:
    scan: ScanSummary  # the files that are in both the results file and the directory
    missing_count: int  # in the results file, but not in the directory
    detector_failure_count: int
    invalid_paths: list[str]  # relative paths of the images with `INVALID_BOX_FAILURE`
    unlisted_count: int  # in the directory, but without an entry in the results file
    video_count: int
