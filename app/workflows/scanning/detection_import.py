"""Import of MegaDetector results as scan results, which the project's model then classifies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import torch

from app.catalogue.queries.detections import register_import
from app.catalogue.queries.models import register_model
from app.catalogue.queries.privacy import record_private_files
from app.domain.models import ModelIdentity
from app.domain.scanning import DetectionImportSummary, DetectionRecord, ImageDetections
from app.domain.text import encode_path
from app.errors import UserError
from app.formats.importers import megadetector
from app.media.discovery import ListedFile, require_directory
from app.workflows.annotation.label_import import index_directory
from app.workflows.models import loading
from app.workflows.models.identification import identify_species
from app.workflows.project.lifecycle import Project
from app.workflows.scanning.invalid_entries import record_invalid_entries
from app.workflows.scanning.listing import FileListing
from app.workflows.scanning.pending import close_listing, iterate_unread_entries, record_listing
from app.workflows.scanning.pipeline import Frame, ScanPipeline
from app.workflows.scanning.store import ScanStore
from detector import Predictor, Runtime
from detector.config.model import PRIVACY_SCORE_THRESHOLD
from detector.utils.progress import ProgressCallback, Stage, ignore_progress

IMPORTING_STAGE = "Importing"
# Only this many files and their entries are in memory at once.
FILES_PER_BATCH = 50_000
# These limits match what a scan stores.
EMBEDDING_SCORE_THRESHOLD = 0.05
MAX_DETECTIONS_PER_IMAGE = 300


@dataclass(frozen=True)
class ImportedDetectionSource:
    """A `DetectionSource` that takes boxes from `get_result` and embeds them with `predictor`."""

    predictor: Predictor
    get_result: Callable[[str], megadetector.ImportedResult]  # takes a relative path
    threshold: float

    def detect_frames(self, frames: Sequence[Frame]) -> list[ImageDetections]:
        return [self._embed_detections(frame) for frame in frames]

    def _embed_detections(self, frame: Frame) -> ImageDetections:
        image = frame.image
        imported, person_score, _ = self.get_result(frame.relative_path)
        records = [
            DetectionRecord(box.scale_coordinates(image.width, image.height), category, score)
            for category, score, box in imported[:MAX_DETECTIONS_PER_IMAGE]
        ]
        # The records are sorted by score, so the embedded ones are a prefix of `records`.
        if boxes := [
            loading.to_box_tensor(image, record.box)
            for record in records
            if record.score >= min(self.threshold, EMBEDDING_SCORE_THRESHOLD)
        ]:
            embeddings = self.predictor.embed_boxes(
                loading.to_image_tensor(image), torch.stack(boxes)
            )
            for index, embedding in enumerate(embeddings.cpu()):
                records[index] = records[index]._replace(
                    embedding=loading.encode_embedding(embedding)
                )
        return ImageDetections(
            detections=records,
            person_score=person_score,
            embedder=self.predictor.model.config.embedder,
        )


def import_detections(
    project: Project,
    path: Path,
    image_directory: Path,
    runtime: Runtime,
    progress: ProgressCallback = ignore_progress,
) -> DetectionImportSummary:
    """Store the MegaDetector results at `path` for the images under `image_directory`.

    Nothing is stored until the whole file has been validated. After that, each image is stored
    whole: an interrupted import keeps what it has committed, and repeating the call resumes it.
    """
    summary = _store_results(project, path, image_directory, runtime, progress)
    model = loading.load_current_model(project).model
    summary.scan.crops = identify_species(
        project, model, [require_directory(image_directory)], runtime, progress
    )
    return summary


def _store_results(
    project: Project,
    path: Path,
    image_directory: Path,
    runtime: Runtime,
    progress: ProgressCallback,
) -> DetectionImportSummary:
    index = index_directory(image_directory, progress)
    detection_file = megadetector.read_megadetector(path, progress)
    if not detection_file.result_count:
        raise UserError(f"{path} has no result for any photo. Run MegaDetector again.")
    counts = detection_file.match_files(index, progress)
    if not counts.image_count:
        raise UserError(
            f"None of the photos in {path} is in {index.root}. Choose the folder that MegaDetector "
            "was run on."
        )
    current_model = loading.load_current_model(project)
    identity = ModelIdentity(
        digest=detection_file.digest,
        name=detection_file.detector_name,
        # The architecture that embeds the imported boxes, and later computes their heatmaps.
        architecture=current_model.model.config.architecture,
        threshold=detection_file.threshold,
    )
    with project.catalogue.begin_write() as session:
        register_import(session, register_model(session, identity).id)
    store = ScanStore(project, identity, current_model)
    store.prepare_roots([index.root])
    record_listing(
        store, index.root, iterate_unread_entries(project, index.root, index.list_files())
    )
    done_count = 0
    invalid_paths: list[str] = []

    def report_progress(stage: Stage, done: int, total: int) -> None:
        if stage == "Scanning":  # counts only the pending files of the current batch
            stage, done, total = IMPORTING_STAGE, done_count + done, counts.image_count
        progress(stage, done, total)

    for batch in batched(detection_file.iterate_matches(index), FILES_PER_BATCH, strict=False):
        progress(IMPORTING_STAGE, done_count, counts.image_count)
        invalid_paths += _import_batch(
            store, detection_file, index.root, batch, runtime, report_progress
        )
        done_count += len(batch)
    close_listing(project)
    return DetectionImportSummary(
        scan=store.summary,
        missing_count=counts.missing_count,
        detector_failure_count=detection_file.failure_count,
        invalid_paths=invalid_paths,
        unlisted_count=counts.unlisted_count,
        video_count=counts.video_count,
    )


def _import_batch(
    store: ScanStore,
    detection_file: megadetector.DetectionFile,
    root: Path,
    batch: Sequence[tuple[ListedFile, bytes]],
    runtime: Runtime,
    progress: ProgressCallback,
) -> list[str]:
    """Store the entries of `batch`, and return the relative paths of the invalid ones."""
    entries = {file.path: entry for file, entry in batch}

    def get_result(relative_path: str) -> megadetector.ImportedResult:
        return detection_file.decode_entry(entries[relative_path])

    valid_files: list[ListedFile] = []
    invalid_files: list[ListedFile] = []
    private_paths = set()
    for file, _ in batch:
        result = get_result(file.path)
        (valid_files if result.is_valid else invalid_files).append(file)
        if result.person_score >= PRIVACY_SCORE_THRESHOLD:
            private_paths.add(file.path)
    record_invalid_entries(store, root, invalid_files, private_paths)
    listing = FileListing({root: valid_files}, {root: []})
    ScanPipeline(
        store,
        lambda runtime: ImportedDetectionSource(
            Predictor(store.current_model.model, runtime, progress),
            get_result,
            detection_file.threshold,
        ),
    ).process_listing(listing, store.select_pending_files(listing).files, runtime, progress)
    # The pipeline skips the entry of a duplicate file, and one that was imported before.
    with store.project.catalogue.begin_write() as session:
        record_private_files(session, encode_path(root), [*map(encode_path, private_paths)])
    return [encode_path(file.path) for file in invalid_files]
