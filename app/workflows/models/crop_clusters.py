"""Clustering the survey's animal crops by species, from stored embeddings only.

The result is cached until a burst changes. Reading the cache does not load torch.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from app.catalogue.queries.crops import list_cropped_detection_ids
from app.domain.crop_groups import CropClusters
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.project.lifecycle import Project
from detector.utils.atomic_io import write_atomically
from detector.utils.progress import ProgressCallback, ignore_progress
lazy from app.workflows.models.burst_groups import load_descriptors, load_embedded_bursts
lazy from app.workflows.models.loading import load_base_model
lazy from detector import SurveyClusters

CLUSTERING_STAGE = "Sorting the animals into groups"
# Increment this when the clustering changes, to invalidate the cache.
CLUSTERING_VERSION = 1
# A smaller survey fits in one row of the grid, and is not clustered.
MIN_BURST_COUNT = 6
MAX_SAMPLE_BURSTS = 2500
# A box with a lower link weight, such as a bush beside the animal, is not of its group's species.
MIN_LINK_WEIGHT = 0.5


def load_crop_clusters(project: Project) -> CropClusters | None:
    """Return the clusters of the survey as it now is, or None if they have yet to be computed."""
    boxes = _select_animal_bursts(project)
    if len(boxes.offsets) < MIN_BURST_COUNT:
        return CropClusters(np.zeros(0, np.int64), np.zeros(0, np.int64))
    with suppress(OSError, ValueError):
        key, _, data = _get_cache_path(project).read_bytes().partition(b"\n")
        if key == _compute_cache_key(project, boxes):
            return CropClusters(*np.frombuffer(data, "<i4").reshape(2, -1).astype(np.int64))
    return None


def update_crop_clusters(project: Project, progress: ProgressCallback) -> None:
    """Fill the cache if it is outdated, so that browsing after a scan does not need torch."""
    if load_crop_clusters(project) is None:
        compute_crop_clusters(project, progress)


def compute_crop_clusters(
    project: Project, progress: ProgressCallback = ignore_progress
) -> CropClusters:
    """Find the clusters of a sample of the bursts, assign every burst, and cache the result."""
    boxes = _select_animal_bursts(project)
    key = _compute_cache_key(project, boxes)
    model = load_base_model()
    progress(CLUSTERING_STAGE, 0, len(boxes))
    sample_mask = np.random.default_rng(0).permutation(len(boxes.offsets)) < MAX_SAMPLE_BURSTS
    _, sample = load_descriptors(project, boxes.select_bursts(sample_mask), model)
    clusters = SurveyClusters(sample, model.embedding_size)
    parts = [np.zeros((2, 0), np.int64)]
    done_count = 0
    for batch in boxes.iterate_batches():
        progress(CLUSTERING_STAGE, done_count, len(boxes))
        done_count += len(batch)
        bursts = project.run_query(load_embedded_bursts, batch, model)
        if len(bursts.boxes):
            groups = bursts.compute_groups()
            indices = clusters.assign_descriptors(groups.descriptors)[groups.group_indices].numpy()
            member_mask = (indices >= 0) & (groups.link_weights.numpy() >= MIN_LINK_WEIGHT)
            parts.append(np.stack([bursts.boxes["detection_id"], indices])[:, member_mask])
    columns = np.hstack(parts)
    # A read-only or full disk only means that the clusters are computed again.
    with suppress(OSError):
        _get_cache_path(project).parent.mkdir(exist_ok=True)
        with write_atomically(_get_cache_path(project)) as temporary_path:
            temporary_path.write_bytes(key + b"\n" + columns.astype("<i4").tobytes())
    return CropClusters(*columns)


def _select_animal_bursts(project: Project) -> BurstBoxes:
    boxes = BurstBoxes.from_snapshot(project.snapshot_cache.get_snapshot())
    return boxes.select_bursts(boxes.mask_bursts(boxes["score"] >= boxes["threshold"]))


def _get_cache_path(project: Project) -> Path:
    return project.cache_directory / "crop-clusters"


def _compute_cache_key(project: Project, boxes: BurstBoxes) -> bytes:
    signatures = boxes.compute_signatures(boxes["detection_id"], boxes["score"].view(np.int32))
    digest = hashlib.sha256(np.sort(signatures).tobytes()).hexdigest()
    crop_count = len(project.run_query(list_cropped_detection_ids))
    return f"{CLUSTERING_VERSION} {crop_count} {digest}".encode()
