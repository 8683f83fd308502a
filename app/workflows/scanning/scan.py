"""Scanning directories with a project's model, and estimating the duration of a scan."""

import time
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from app.catalogue.queries.detections import list_import_digests
from app.domain.records import SkipReason
from app.domain.scanning import FileRecord, ImageDetections, ScanEstimate, ScanSummary
from app.errors import UserError
from app.media import discovery, images
from app.workflows.models import loading, registry
from app.workflows.models.crop_embedding import estimate_embedding_overhead
from app.workflows.models.identification import identify_species
from app.workflows.project.lifecycle import Project
from app.workflows.scanning.listing import (
    FileListing,
    get_root_availability,
    list_images,
    list_pending_files,
    list_unscanned_files,
)
from app.workflows.scanning.pending import begin_scan, close_listing
from app.workflows.scanning.pipeline import Frame, ScanPipeline, create_unreachable_error
from app.workflows.scanning.store import ScanStore
from detector import (
    REQUIRED_WEIGHTS,
    FewShotModel,
    Predictor,
    Runtime,
    compute_model_digest,
    fetch_weights,
)
from detector.utils.progress import ProgressCallback, ignore_progress

TIMING_STAGE = "Timing a few photos"
# An image with many animals takes several times as long as a blank, so small samples are biased.
TIMING_DURATION_SECONDS = 3.0
MAX_TIMING_SAMPLES = 64
# With a golden-ratio step, any prefix of the samples is spread evenly over the survey.
SAMPLING_STEP = 0.618034


@dataclass(frozen=True)
class ModelDetectionSource:
    predictor: Predictor

    def detect_frames(self, frames: Sequence[Frame]) -> list[ImageDetections]:
        outputs = self.predictor.detect_objects(
            [loading.to_image_tensor(frame.image) for frame in frames]
        )
        return [
            ImageDetections(
                detections=loading.to_detection_records(detections, frame.image),
                person_score=max(detections.person_scores.tolist(), default=0.0),
                embedder=self.predictor.model.config.embedder,
            )
            for frame, detections in zip(frames, outputs, strict=True)
        ]


def scan_directories(
    project: Project,
    directories: Sequence[Path],
    runtime: Runtime,
    progress: ProgressCallback = ignore_progress,
    architecture: str | None = None,
    keep_existing_results: bool = False,
    replace_imported: bool = False,
) -> ScanSummary:
    """Detect with the newest `architecture` model, and classify with the current model.

    Repeating the call resumes an interrupted scan. With `keep_existing_results`, files that have
    a result from another model are skipped too. Imported results are left alone unless
    `replace_imported` is set, which makes their replacement an undo step.
    """
    listing = list_images(directories, progress)
    detection_model, current_model = loading.load_model_pair(project, architecture)
    # A scan that cannot get the detector's backbone must fail before it changes the project.
    fetch_weights(REQUIRED_WEIGHTS[0], progress)
    summary = ScanSummary(
        skips=[
            (root / skip.path, skip.reason)
            for root, skips in listing.skipped.items()
            for skip in skips
        ]
    )
    store = ScanStore(
        project,
        loading.describe_model(detection_model),
        current_model,
        summary,
        retained_digests=_list_retained_digests(project, replace_imported),
    )
    files = begin_scan(store, listing, keep_existing_results)
    pipeline = ScanPipeline(
        store, lambda runtime: ModelDetectionSource(Predictor(detection_model, runtime, progress))
    )
    with project.history.record_replaced_imports() if replace_imported else nullcontext():
        pipeline.process_listing(listing, files, runtime, progress)
    close_listing(project)
    # Counted last, because a moved or copied file is recognized only once it has been read.
    summary.retained_import_count = count_imported_files(project, listing)
    summary.already_scanned_count = max(
        summary.already_scanned_count - summary.retained_import_count, 0
    )
    summary.crops = identify_species(project, detection_model, [*listing.images], runtime, progress)
    # Raised last, so that one unlistable directory does not block the rest of the survey.
    if unlisted := [path for path, reason in summary.skips if reason == SkipReason.UNLISTED]:
        raise UserError(f"The rest was scanned, but {discovery.create_listing_error(unlisted[0])}")
    return summary


def retry_unscanned_files(
    project: Project, runtime: Runtime, progress: ProgressCallback = ignore_progress
) -> ScanSummary:
    """Scan the files that have no result, in every root with a failed or skipped file."""
    root_paths = {file.root_path for file in list_unscanned_files(project)}
    if not root_paths:
        raise UserError(
            f"No file in {project.directory} has failed or been skipped, so there is nothing to "
            "try again."
        )
    is_available = get_root_availability(project)
    directories = [Path(path) for path in is_available if is_available[path] and path in root_paths]
    if not directories:
        raise create_unreachable_error(Path(min(root_paths)))
    architecture = registry.get_default_architecture(project, prefer_last_scan=True)
    summary = scan_directories(
        project, directories, runtime, progress, architecture, keep_existing_results=True
    )
    summary.skips += [
        (Path(path), SkipReason.UNLISTED) for path in sorted(root_paths) if not is_available[path]
    ]
    return summary


def estimate_scan_time(
    project: Project,
    listing: FileListing,
    architecture: str,
    runtime: Runtime,
    progress: ProgressCallback,
    replace_imported: bool = False,
) -> ScanEstimate:
    """Time `architecture` on a sample of the pending images in `listing`, and extrapolate.

    The project is not modified.
    """
    model = loading.load_current_model(project, architecture).model
    digests = [compute_model_digest(model), *_list_retained_digests(project, replace_imported)]
    files = list_pending_files(project, listing, digests).files
    if not files:
        return ScanEstimate(image_count=0, seconds=0.0)
    seconds_per_image = runtime.retry_on_out_of_memory(
        partial(_measure_seconds_per_image, model, files, progress), progress
    )
    seconds_per_image *= 1 + estimate_embedding_overhead(project, model)
    return ScanEstimate(image_count=len(files), seconds=seconds_per_image * len(files))


def count_imported_files(project: Project, listing: FileListing) -> int:
    """Return the number of files in `listing` whose current result was imported."""
    if not (digests := project.run_query(list_import_digests)):
        return 0
    return list_pending_files(project, listing, digests).already_scanned_count


def _list_retained_digests(project: Project, replace_imported: bool) -> list[str]:
    return [] if replace_imported else project.run_query(list_import_digests)


def _measure_seconds_per_image(
    model: FewShotModel, files: list[FileRecord], progress: ProgressCallback, runtime: Runtime
) -> float:
    predictor = Predictor(model, runtime, progress)

    def detect_batch(batch: Sequence[FileRecord]) -> None:
        with suppress(UserError):  # the scan itself reports unreadable files
            predictor.detect_objects(
                [
                    loading.to_image_tensor(images.read_image(file.root / file.relative_path)[1])
                    for file in batch
                ]
            )

    sample_count = min(len(files), MAX_TIMING_SAMPLES)
    samples = cycle(
        files[int(index * SAMPLING_STEP % 1 * len(files))] for index in range(sample_count)
    )
    batches = [[*islice(samples, runtime.batch_size)] for _ in range(sample_count)]
    detect_batch(batches[0])  # warm-up: the first pass prepares kernels
    start_time = time.perf_counter()
    with closing(runtime.map_in_parallel(detect_batch, batches)) as results:
        for done_count, _ in enumerate(results, start=1):
            progress(TIMING_STAGE, done_count, 0)
            elapsed_seconds = time.perf_counter() - start_time
            # Workers finish almost simultaneously. Stopping mid-round would understate throughput.
            if elapsed_seconds > TIMING_DURATION_SECONDS and done_count % runtime.worker_count == 0:
                break
    return elapsed_seconds / (done_count * runtime.batch_size)
