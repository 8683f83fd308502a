"""The stage after detection, in which the larger network embeds the key boxes of each burst."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.catalogue.queries import crops
from app.domain.filters import IntArray
from app.domain.models import CropEmbeddingSummary
from app.domain.records import Box
from app.errors import UserError
from app.media.discovery import is_disconnected
from app.media.images import UnreadableImageError
from app.workflows.models import loading
from app.workflows.models.burst_boxes import BurstBoxes, SignatureCache
from app.workflows.models.burst_groups import load_embedded_bursts
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import Project
from detector import CROP_EMBEDDER_WEIGHTS, CropEmbedder, FewShotModel, Runtime, find_local_weights
from detector.config.model import CROP_EMBEDDER
from detector.errors import DetectorError
from detector.utils.progress import ProgressCallback

EMBEDDING_STAGE = "Looking closely at each burst"
COMMIT_INTERVAL_SECONDS = 2
# The time to decode and embed one crop, relative to that of detecting in one image.
CROP_COST_RATIO = 0.5
CROPS_PER_BURST = 1.2
# For a project with few images. It assumes three-frame bursts, half of them with an animal.
DEFAULT_CROPS_PER_IMAGE = 0.2
MIN_ESTIMATE_IMAGES = 200


class _Crop(NamedTuple):
    burst_id: int
    image_id: int
    detection_id: int
    box: Box


def embed_pending_crops(
    project: Project,
    model: FewShotModel,
    runtime: Runtime,
    progress: ProgressCallback,
    directories: Sequence[Path] | None = None,
) -> CropEmbeddingSummary:
    """Embed the key boxes that have no crop embedding, in the scan roots of `directories`.

    By default, all roots are searched. `model` supplies the embedder by which key boxes are chosen.
    A burst is stored whole or not at all, so repeating the call resumes it.
    """
    progress(EMBEDDING_STAGE, 0, 0)
    boxes = BurstBoxes.from_snapshot(project.snapshot_cache.get_snapshot())
    cache = SignatureCache(project.cache_directory / "embedded-bursts", CROP_EMBEDDER)
    finished_mask = cache.mask_finished(_compute_signatures(project, boxes))
    if finished_mask.all():
        return CropEmbeddingSummary()
    roots = _find_connected_roots(project, directories)
    pending = boxes.select_bursts(~finished_mask)
    image_ids = project.run_query(
        crops.filter_images_in_roots, np.unique(pending["image_id"]).tolist(), roots
    )
    pending = pending.select_bursts(pending.mask_bursts(np.isin(pending["image_id"], image_ids)))
    bursts = list(_list_pending_crops(project, pending, model, progress))
    is_stored: list[bool] = []
    network_error = ""
    try:
        runtime.retry_on_out_of_memory(
            partial(_embed_bursts, project, bursts, is_stored, progress), progress
        )
    except DetectorError as error:
        if is_crop_embedder_installed():
            raise
        network_error = str(error)
    is_stored += [False] * (len(bursts) - len(is_stored))
    failed_ids = [
        burst[0].burst_id for burst, stored in zip(bursts, is_stored, strict=True) if not stored
    ]
    finished_mask |= np.isin(boxes.burst_ids, np.setdiff1d(pending.burst_ids, failed_ids))
    cache.save_finished(_compute_signatures(project, boxes)[finished_mask])
    return CropEmbeddingSummary(
        embedded_count=len(bursts) - len(failed_ids),
        failed_count=len(failed_ids),
        network_error=network_error,
        disconnected_root=next(filter(is_disconnected, roots.values()), None)
        if failed_ids
        else None,
    )


def estimate_embedding_overhead(project: Project, model: FewShotModel) -> float:
    """Return the time that this stage adds to a scan by `model`, as a fraction of its detection.

    The number of crops for each image is that of the project's earlier scans, if it has any.
    """
    if not model.config.uses_crop_embedder:
        return 0.0
    snapshot = project.snapshot_cache.get_snapshot()
    if (image_count := len(snapshot.bursts.image_ids)) < MIN_ESTIMATE_IMAGES:
        return CROP_COST_RATIO * DEFAULT_CROPS_PER_IMAGE
    burst_count = len(BurstBoxes.from_snapshot(snapshot).offsets)
    return CROP_COST_RATIO * CROPS_PER_BURST * burst_count / image_count


def is_crop_embedder_installed() -> bool:
    return find_local_weights(CROP_EMBEDDER_WEIGHTS) is not None


def _compute_signatures(project: Project, boxes: BurstBoxes) -> IntArray:
    has_crop = np.isin(boxes["detection_id"], project.run_query(crops.list_cropped_detection_ids))
    return boxes.compute_signatures(
        boxes["detection_id"] * np.int64(2) + has_crop, boxes["score"].view(np.int32)
    )


def _find_connected_roots(project: Project, directories: Sequence[Path] | None) -> dict[int, Path]:
    """Return, by id, the readable scan roots that contain or lie within one of `directories`."""
    resolved = [directory.resolve() for directory in directories or ()]
    roots = {key: Path(path) for key, path in project.run_query(crops.list_root_paths).items()}
    return {
        root_id: root
        for root_id, root in roots.items()
        if (
            directories is None
            or any(root.is_relative_to(other) or other.is_relative_to(root) for other in resolved)
        )
        and not is_disconnected(root)
    }


def _list_pending_crops(
    project: Project, boxes: BurstBoxes, model: FewShotModel, progress: ProgressCallback
) -> Iterator[list[_Crop]]:
    """Yield the key boxes that lack a crop embedding, as one list for each burst of `boxes`."""
    for batch in boxes.iterate_batches():
        progress(EMBEDDING_STAGE, 0, 0)
        bursts = project.run_query(load_embedded_bursts, batch, model)
        if not len(bursts.boxes):
            continue
        keys = bursts.boxes.select_rows(np.setdiff1d(bursts.select_key_rows(), bursts.crop_rows))
        columns = [keys[name].tolist() for name in ("burst_id", "image_id", "detection_id")]
        extents = project.run_query(crops.get_detection_extents, columns[2])
        pending = (_Crop._make([*ids, extents[ids[2]]]) for ids in zip(*columns, strict=True))
        yield from (list(group) for _, group in groupby(pending, attrgetter("burst_id")))


def _embed_bursts(
    project: Project,
    bursts: Sequence[list[_Crop]],
    is_stored: list[bool],
    progress: ProgressCallback,
    runtime: Runtime,
) -> None:
    """Embed and store the `bursts` after the first `len(is_stored)`, appending to `is_stored`."""
    if not bursts:
        return
    embedder = CropEmbedder(runtime, progress)
    embedder.load_backbone()
    embed_burst = partial(_embed_burst, project, embedder)
    uncommitted: dict[int, bytes] = {}

    def flush_vectors() -> None:
        # Clear first, so that the final flush does not repeat a commit that failed.
        vectors = uncommitted.copy()
        uncommitted.clear()
        if vectors:
            with project.catalogue.begin_write() as session:
                crops.store_crop_embeddings(session, CROP_EMBEDDER, vectors)

    last_commit_time = time.monotonic()
    try:
        with closing(runtime.map_in_parallel(embed_burst, bursts[len(is_stored) :])) as results:
            for vectors in results:
                uncommitted |= vectors
                is_stored.append(bool(vectors))
                if time.monotonic() - last_commit_time >= COMMIT_INTERVAL_SECONDS:
                    last_commit_time = time.monotonic()
                    flush_vectors()
                progress(EMBEDDING_STAGE, len(is_stored), len(bursts))
    finally:
        flush_vectors()


def _embed_burst(project: Project, embedder: CropEmbedder, burst: list[_Crop]) -> dict[int, bytes]:
    """Return the embeddings of `burst` by detection id, or none if an image cannot be read."""
    try:
        images = {key: load_image(project, key) for key in {crop.image_id for crop in burst}}
    except UserError, UnreadableImageError:
        return {}
    return {
        crop.detection_id: loading.encode_embedding(
            embedder.embed_boxes(
                loading.to_image_tensor(images[crop.image_id]),
                loading.to_box_tensor(images[crop.image_id], crop.box)[None],
            )[0]
        )
        for crop in burst
    }
