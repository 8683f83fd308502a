"""The groups of the Find page: their purity and coverage on karoo, or their time on any project.

python -m tests.benchmarks.crop_groups PROJECT_DIRECTORY [--time-only]

Without --time-only, the project must hold a scan of karoo, as WORK_DIRECTORY/ar-fsod of
`tests.benchmarks.karoo` does. Tune settings with --splits development, never on the test species.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from app.catalogue.index import hashing
from app.domain.crop_groups import CropClusters
from app.workflows.models.crop_clusters import compute_crop_clusters, load_crop_clusters
from app.workflows.project.lifecycle import open_project
from app.workflows.review.browse import get_image_results
from app.workflows.review.groups import build_crop_groups, load_crops
from app.workflows.review.similarity import load_animal_crops
from tests.benchmarks.karoo_scoring import SPECIES_BY_SPLIT, Survey

PAGE_SIZE = 40


def cluster_hashes(crops):
    """The baseline: up to 40 dense neighborhoods of single crops' binary hashes."""
    signs = hashing.unpack_signs(crops["binary_hash"])
    adjacency = signs @ signs.T >= 0.44 * hashing.HASH_BITS
    remaining_mask = np.ones(len(signs), bool)
    similarities = []
    while len(similarities) < 40:
        counts = (adjacency & remaining_mask).sum(axis=1) * remaining_mask
        if (member_mask := adjacency[counts.argmax()] & remaining_mask).sum() < 3:
            break
        centroid = np.where(signs[member_mask].mean(axis=0) < 0, -1, 1)
        similarities.append(signs @ centroid / hashing.HASH_BITS)
        remaining_mask &= ~member_mask & (similarities[-1] < 0.46)
    mask = np.max(similarities, axis=0) >= 0.46
    return CropClusters(crops["detection_id"][mask], np.argmax(similarities, axis=0)[mask])


def print_accuracy(project, splits):
    """Score each burst by the cluster of its best crop, and average over the species."""
    survey, crops = Survey(), load_animal_crops(project)
    results = get_image_results(project, crops["image_id"].tolist())
    burst_indices, best_rows = np.unique(
        [survey.burst_indices[result.relative_path] for result in results], return_index=True
    )
    names = list(survey.species_masks)
    gt_masks = np.stack([survey.species_masks[name][burst_indices] for name in names])
    for title, clusters in (
        ("hashes", cluster_hashes(crops)),
        ("survey", compute_crop_clusters(project)),
    ):
        by_id = dict(zip(clusters.detection_ids, clusters.cluster_indices, strict=True))
        indices = np.array([by_id.get(detection_id, -1) for detection_id in crops["detection_id"]])
        print(f"{title}: {len(set(by_id.values()))} groups, {(indices < 0).mean():.1%} ungrouped")
        member_masks = indices[best_rows] == np.arange(indices.max() + 1)[:, None]
        counts = gt_masks.astype(int) @ member_masks.T  # (species, cluster)
        fractions = counts / member_masks.sum(axis=1).clip(1)
        for split in splits:
            rows = [names.index(name) for name in SPECIES_BY_SPLIT[split]]
            grouped_counts, totals = counts[rows].sum(axis=1), gt_masks[rows].sum(axis=1)
            is_majority = counts.argmax(axis=0) == np.array(rows)[:, None]
            metrics = {
                "purity": (counts * fractions)[rows].sum(axis=1) / grouped_counts.clip(1),
                "coverage": grouped_counts / totals,
                "in a group of its species": (counts[rows] * is_majority).sum(axis=1) / totals,
                "in its largest group": counts[rows].max(axis=1) / totals,
            }
            cells = (f"{name} {values.mean():.1%}" for name, values in metrics.items())
            print(f"  {split}:", ", ".join(cells))


def print_times(project):
    def time_call(title, target, function):
        start, cpu_start = time.perf_counter(), time.process_time()
        result = function()
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"{title}: {seconds:.3f} s, CPU {cpu_seconds:.3f} s (target {target} s)", flush=True)
        return result

    project.snapshot_cache.get_snapshot()
    time_call("all animals", 3, lambda: build_crop_groups(project, None))
    time_call("clustering, once per scan", 60, lambda: compute_crop_clusters(project))
    groups = time_call(
        "cached groups", 3, lambda: build_crop_groups(project, load_crop_clusters(project))
    )
    detection_ids = groups[0].detection_ids[:PAGE_SIZE].tolist()
    time_call("a page of crops", 0.1, lambda: load_crops(project, detection_ids))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project_directory", type=Path)
    parser.add_argument("--time-only", action="store_true")
    parser.add_argument(
        "--splits", nargs="+", choices=SPECIES_BY_SPLIT, default=[*SPECIES_BY_SPLIT]
    )
    options = parser.parse_args()
    project = open_project(options.project_directory)
    print_times(project)
    if not options.time_only:
        print_accuracy(project, options.splits)


if __name__ == "__main__":
    main()
