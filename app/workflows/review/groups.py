"""Grouping detection crops for review: by cluster, by similarity to a query, and as repeats.

A repeat is a detection that recurs at the same coordinates in one deployment. It is usually a
static object such as a rock, but can be a resting animal.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index import chunks, hashing
from app.catalogue.index.snapshot import ResultSnapshot
from app.domain import crop_groups, filters, records
from app.domain.crop_groups import CropGroup, CropGroupKind
from app.domain.review.relabeling import SPECIES_CODE_OFFSET
from app.errors import UserError
from app.workflows.annotation import decisions
from app.workflows.project.lifecycle import Project
from app.workflows.review import browse, similarity

# Ranks a burst's other crops below its best, so that one long visit does not fill the first page.
FOLLOWING_CROP_WEIGHT = 0.6
MIN_REPEAT_BOXES = 10
# Distinct clock hours. This excludes an animal that stands still during a single visit.
MIN_REPEAT_HOURS = 3
# Fraction of the image. Animals close to the lens all have much the same box, and look alike.
MAX_REPEAT_AREA = 0.2
REPEAT_IOU_THRESHOLD = 0.75
# Fraction of `HASH_BITS`. An animal in front of the static object differs from it by more.
MAX_REPEAT_HASH_DISTANCE = 0.25
BBOX_QUANTIZATION_LEVELS = 40
MAX_REPEAT_SEEDS = 300


def build_crop_groups(
    project: Project, clusters: crop_groups.CropClusters | None
) -> list[CropGroup]:
    """Return the non-empty groups in display order: all animals, outliers, clusters, repeats.

    If `clusters` is None, there are no outliers and no clusters.
    """
    crops = similarity.load_animal_crops(project)
    snapshot = project.snapshot_cache.get_snapshot()
    detection_ids, scores, image_ids = (
        crops[name][~crops["is_overridden"]] for name in ("detection_id", "score", "image_id")
    )
    burst_ids = snapshot.bursts.ids[image_ids]

    def rank_crops(rows: filters.IntArray) -> filters.IntArray:
        priorities = FOLLOWING_CROP_WEIGHT * scores[rows]
        best_indices = np.unique(burst_ids[rows], return_index=True)[1]
        priorities[best_indices] = scores[rows[best_indices]]
        return detection_ids[rows[np.argsort(-priorities, kind="stable")]].astype(np.int64)

    outlier_rows, cluster_rows = _split_by_cluster(detection_ids, clusters)
    # Squaring puts a large cluster of doubtful boxes, such as bushes, after smaller ones.
    cluster_rows.sort(key=lambda rows: -np.square(scores[rows]).sum())
    cluster_ids = [*map(rank_crops, cluster_rows)]
    species_names = _find_majority_species(snapshot, cluster_ids)
    groups = [
        CropGroup(CropGroupKind.ALL, rank_crops(np.arange(len(scores)))),
        # Without any cluster, the outliers would duplicate the first group.
        *([CropGroup(CropGroupKind.OUTLIERS, rank_crops(outlier_rows))] if cluster_ids else []),
        *(
            CropGroup(CropGroupKind.CLUSTER, ids, cluster_number=index + 1, species=species)
            for index, (ids, species) in enumerate(zip(cluster_ids, species_names, strict=True))
        ),
        *(
            CropGroup(CropGroupKind.REPEAT, repeat.detection_ids, repeat=repeat)
            for repeat in find_repeat_groups(project, crops)
        ),
    ]
    return _attach_cover_boxes(project, [group for group in groups if len(group.detection_ids)])


def load_crops(project: Project, detection_ids: Sequence[int]) -> list[crop_groups.Crop | None]:
    """Return each of `detection_ids`, or None for one that is no longer part of the survey."""
    boxes = similarity.get_crop_boxes(project, detection_ids)
    results = browse.get_image_results(project, [box.image_id if box else 0 for box in boxes])
    return [
        crop_groups.Crop(box, result.station, result.timestamp) if box and result else None
        for box, result in zip(boxes, results, strict=True)
    ]


def build_similar_group(project: Project, query: similarity.SimilarityQuery) -> CropGroup:
    group = CropGroup(CropGroupKind.SIMILAR, similarity.find_similar_detections(project, query))
    return _attach_cover_boxes(project, [group])[0] if len(group.detection_ids) else group


def find_repeat_groups(project: Project, crops: chunks.Columns) -> list[crop_groups.RepeatGroup]:
    """Return the repeats among `crops` (from `load_animal_crops`), largest group first.

    Confirmed detections are excluded. Rejected ones are included, so that a dismissed group keeps
    its members and can be restored in a later session.
    """
    snapshot = project.snapshot_cache.get_snapshot()
    stations_by_deployment = {
        deployment_id: station
        for station, deployment_ids in snapshot.station_deployments.items()
        for deployment_id in deployment_ids
    }
    deployment_ids = snapshot.images["deployment_id"][crops["image_id"]].astype(np.int64)
    bboxes = crops["bbox"].astype(np.float32)
    available_mask = ~np.isin(crops["detection_id"], crops["detection_id"][crops["is_manual"]])
    available_mask &= (bboxes[:, 2] * bboxes[:, 3] <= MAX_REPEAT_AREA) | crops["is_overridden"]
    groups = []
    for seed in _select_seeds(deployment_ids, bboxes, available_mask):
        if not available_mask[seed]:
            continue
        indices = np.flatnonzero((deployment_ids == deployment_ids[seed]) & available_mask)
        indices = indices[_compute_ious(bboxes[indices], bboxes[seed]) >= REPEAT_IOU_THRESHOLD]
        indices = indices[_compute_majority_mask(crops["binary_hash"][indices])]
        timestamps = snapshot.images["timestamp"][crops["image_id"][indices]]
        if len(indices) >= MIN_REPEAT_BOXES and (
            len(np.unique(timestamps // 3600)) >= MIN_REPEAT_HOURS
            or timestamps.min() == filters.UNDATED
        ):
            available_mask[indices] = False
            groups.append(
                crop_groups.RepeatGroup(
                    station=stations_by_deployment[deployment_ids[seed]],
                    detection_ids=crops["detection_id"][indices].astype(np.int64),
                    dismissed_count=int(crops["is_overridden"][indices].sum()),
                )
            )
    return sorted(groups, key=lambda group: -len(group.detection_ids))


def get_repeat_group(project: Project, number: int) -> crop_groups.RepeatGroup:
    groups = find_repeat_groups(project, similarity.load_animal_crops(project))
    if not 1 <= number <= len(groups):
        raise UserError(f"There is no group {number}. See `rarecam repeats` for the list.")
    return groups[number - 1]


def list_repeat_summaries(project: Project) -> list[crop_groups.RepeatSummary]:
    summaries = []
    for number, group in enumerate(
        find_repeat_groups(project, similarity.load_animal_crops(project)), start=1
    ):
        top_box = _list_unreviewed_boxes(project, group.detection_ids[:1])[0]
        (result,) = browse.get_results(project, [browse.get_result_id(project, top_box.image_id)])
        summaries.append(crop_groups.RepeatSummary(number, group, top_box.box, result.path))
    return summaries


def dismiss_repeats(project: Project, detection_ids: filters.IntArray) -> int:
    boxes = [box for box in _list_unreviewed_boxes(project, detection_ids) if not box.is_overridden]
    decisions.reject_boxes(project, boxes)
    return len(boxes)


def restore_repeats(project: Project, detection_ids: filters.IntArray) -> None:
    decisions.clear_rejections(project, _list_unreviewed_boxes(project, detection_ids))


def _split_by_cluster(
    detection_ids: filters.IntArray, clusters: crop_groups.CropClusters | None
) -> tuple[filters.IntArray, list[filters.IntArray]]:
    """Return the ascending rows of `detection_ids` in no cluster, and those of each cluster."""
    if clusters is None:
        return np.arange(len(detection_ids)), []
    indices = _map_ids(clusters.detection_ids, clusters.cluster_indices + 1, detection_ids)
    offsets = np.cumsum(np.bincount(indices, minlength=1))[:-1]
    outlier_rows, *cluster_rows = np.split(np.argsort(indices, kind="stable"), offsets)
    return outlier_rows, [*filter(len, cluster_rows)]


def _find_majority_species(
    snapshot: ResultSnapshot, id_groups: list[filters.IntArray]
) -> list[str]:
    """Return the species of over half of each group of detection ids, or an empty string."""
    if not id_groups:
        return []
    boxes = snapshot.boxes
    mask = ~boxes["is_overridden"] & (boxes["label_code"] >= SPECIES_CODE_OFFSET)
    codes = _map_ids(boxes["detection_id"][mask], boxes["label_code"][mask], np.hstack(id_groups))
    names = {
        code: name for name, code in snapshot.label_codes.items() if code >= SPECIES_CODE_OFFSET
    }
    group_codes = np.split(codes, np.cumsum([*map(len, id_groups)])[:-1])
    return [
        names.get(int(counts.argmax()), "") if 2 * counts.max() > counts.sum() else ""
        for counts in map(np.bincount, group_codes)
    ]


def _map_ids(
    ids: filters.IntArray, values: filters.IntArray, query_ids: filters.IntArray
) -> filters.IntArray:
    """Return the entry of `values` for each of `query_ids`, or 0 if it is not among `ids`."""
    table = np.zeros(max(ids.max(initial=0), query_ids.max(initial=0)) + 1, np.int64)
    table[ids] = values
    return table[query_ids]


def _attach_cover_boxes(project: Project, groups: list[CropGroup]) -> list[CropGroup]:
    boxes = similarity.get_crop_boxes(project, [int(group.detection_ids[0]) for group in groups])
    return [replace(group, cover_box=box) for group, box in zip(groups, boxes, strict=True)]


def _list_unreviewed_boxes(
    project: Project, detection_ids: filters.IntArray
) -> list[records.ResultBox]:
    """Return those `detection_ids` that no manual box replaces. Rejected ones are included."""
    return [
        box
        for box in similarity.get_crop_boxes(project, detection_ids.tolist())
        if box and not box.is_reviewed
    ]


def _select_seeds(
    deployment_ids: filters.IntArray, bboxes: NDArray[np.float32], candidate_mask: filters.BoolArray
) -> filters.IntArray:
    """Bin boxes by deployment and quantized coordinates, and select a seed box per bin.

    Args:
        deployment_ids: (N,) deployment of each box.
        bboxes: (N, 4) normalized x, y, width and height.
        candidate_mask: (N,) boxes to consider.

    Returns:
        (K,) index of the first box of each bin with at least two, by descending count.
    """
    packed_bboxes = (BBOX_QUANTIZATION_LEVELS * bboxes).astype(np.uint8).view(np.uint32)[:, 0]
    bins = (deployment_ids << 32 | packed_bboxes)[candidate_mask]
    _, first_indices, counts = np.unique(bins, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_REPEAT_SEEDS]
    return np.flatnonzero(candidate_mask)[first_indices[order[counts[order] > 1]]]


def _compute_ious(bboxes: NDArray[np.float32], bbox: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the IoU (N,) of `bboxes` (N, 4) with `bbox` (4,), all as x, y, width and height."""
    bottom_right = np.minimum(bboxes[:, :2] + bboxes[:, 2:], bbox[:2] + bbox[2:])
    intersections = (bottom_right - np.maximum(bboxes[:, :2], bbox[:2])).clip(0).prod(axis=1)
    return intersections / (bboxes[:, 2:].prod(axis=1) + bbox[2:].prod() - intersections + 1e-9)


def _compute_majority_mask(hashes: hashing.BinaryHashes) -> filters.BoolArray:
    """Return a mask (N,) of the `hashes` (N, HASH_WORDS) that share the most common appearance.

    Up to 16 evenly spaced hashes are tried as the reference; the one with most neighbors is used.
    """
    masks = [
        hashing.compute_hamming_distances(hashes, reference)
        <= MAX_REPEAT_HASH_DISTANCE * hashing.HASH_BITS
        for reference in hashes[:: len(hashes) // 16 + 1]
    ]
    return max(masks, key=np.count_nonzero, default=np.zeros(0, np.bool_))
