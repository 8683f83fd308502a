"""Species identification on the karoo survey, through the commands and scored by burst.

python -m tests.benchmarks.karoo FRAMES_DIRECTORY WORK_DIRECTORY

`../shared/data/karoo/build.py` writes FRAMES_DIRECTORY. WORK_DIRECTORY keeps the scan and the
networks' outputs for the next run; delete it after changing a network or its inputs. Tune settings
with --splits development, never on the test species.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from app.workflows.project.lifecycle import open_project
from app.workflows.verification.candidates import compute_survey_completeness
from detector.config.model import AR_FSOD, MIN_DETECTION_SCORE, MODEL_CONFIG_TYPES
from tests.benchmarks.karoo_caching import disable_survey_classifier
from tests.benchmarks.karoo_projects import ProjectCopy, enable_caches, scan_once
from tests.benchmarks.karoo_scoring import (
    KAROO_DIRECTORY,
    SPECIES_BY_SPLIT,
    Survey,
    compute_average_precision,
    compute_label_metrics,
)
from tests.benchmarks.scoring import read_gt_boxes
from tests.benchmarks.wildlife import print_metrics

PARTS = ["labels", "review", "all-species", "rare"]
# Candidates are requested again after each round. The rest of the budget takes `LATE_ROUND_COUNT`.
EARLY_ROUND_SIZES = (8, 8, 8)
LATE_ROUND_COUNT = 3
RARE_FRACTION = 0.01
# A run counts towards "other cameras" if they have this many bursts of the species.
MIN_OTHER_CAMERA_BURSTS = 5
PROBABILITY_BIN_EDGES = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001]


class Benchmark:
    def __init__(self, options, scan_directory, run_directory):
        self.options = options
        self.scan_directory, self.run_directory = scan_directory, run_directory
        self.survey = Survey()
        # By split and title: the metrics of each run, and the scores and truths of its bursts.
        self.runs = defaultdict(list)
        self.outcomes = defaultdict(list)

    def measure_species(self, split, species, draw):
        project = ProjectCopy(self.scan_directory, self.run_directory)
        shot_mask = self._train_project(project, 5, draw, species)
        rows = project.export_rows()
        gt_mask = self.survey.species_masks[species]
        scores = self._export_scores(project, [species])[0]
        named_mask = self.survey.mask_named_bursts(rows, species)
        other_camera_mask = ~np.isin(self.survey.cameras, self.survey.cameras[shot_mask])
        for title, mask in (("no review", ~shot_mask), ("other cameras", other_camera_mask)):
            if gt_mask[mask].sum() >= MIN_OTHER_CAMERA_BURSTS:
                metrics = compute_metrics(scores[mask], named_mask[mask], gt_mask[mask])
                self._record_run(split, title, species, metrics)
        self.outcomes[split, "one species"].append((scores[~shot_mask], gt_mask[~shot_mask]))
        if "review" in self.options.parts:
            self._measure_completeness(project, split, "no review", species, named_mask)
            self._review_bursts(project, split, species, ~shot_mask)

    def measure_rare_species(self, split, species, draw):
        """Thin `species` to `RARE_FRACTION` of the bursts, besides those that gave a shot."""
        project = ProjectCopy(self.scan_directory, self.run_directory)
        gt_mask = self.survey.species_masks[species]
        shot_mask = self.survey.mask_bursts(
            box.image_id for box in read_shots(5, draw) if box.class_name == species
        )
        indices = np.random.default_rng(draw).permutation(np.flatnonzero(gt_mask & ~shot_mask))
        removed_mask = np.zeros_like(gt_mask)
        removed_mask[indices[round(RARE_FRACTION * (~gt_mask).sum()) :]] = True
        project.remove_files(
            name for name, index in self.survey.burst_indices.items() if removed_mask[index]
        )
        mask = ~self._train_project(project, 5, draw, species) & ~removed_mask
        rows = project.export_rows()
        assert not self.survey.mask_bursts(row["file"] for row in rows)[removed_mask].any()
        scores = self._export_scores(project, [species])[0][mask]
        named_mask = self.survey.mask_named_bursts(rows, species)[mask]
        metrics = compute_metrics(scores, named_mask, gt_mask[mask])
        self._record_run(split, "rare", species, metrics)
        self.outcomes[split, "rare"].append((scores, gt_mask[mask]))

    def measure_all_species(self, draw):
        """Score each burst of a taught species by the species with its highest score."""
        project = ProjectCopy(self.scan_directory, self.run_directory)
        mask = ~self._train_project(project, 10, draw, None)
        rows = project.export_rows()
        names = [name for names in SPECIES_BY_SPLIT.values() for name in names]
        scores = self._export_scores(project, names)
        gt_masks = np.stack([self.survey.species_masks[name] for name in names])
        correct_mask = gt_masks[scores.argmax(0), np.arange(len(mask))] & scores.any(0)
        for split in self.options.splits:
            for species in SPECIES_BY_SPLIT[split]:
                gt_mask = self.survey.species_masks[species]
                named_mask = self.survey.mask_named_bursts(rows, species)
                metrics = {"accuracy": 100 * correct_mask[gt_mask & mask].mean()}
                metrics |= compute_label_metrics(named_mask[mask], gt_mask[mask])
                self._record_run(split, "12 species, 10 shots", species, metrics)
                self.outcomes[split, "12 species"].append(
                    (scores[names.index(species), mask], gt_mask[mask])
                )

    def print_results(self):
        for (split, title), runs in sorted(self.runs.items()):
            print_metrics(f"{split}: {title} ({len(runs)} runs)", runs)
        for (split, title), outcomes in sorted(self.outcomes.items()):
            scores, gt_mask = map(np.concatenate, zip(*outcomes, strict=True))
            cells = [
                f"{scores[mask].mean():.2f}: {100 * gt_mask[mask].mean():.1f}% of {mask.sum()}"
                for low, high in pairwise(PROBABILITY_BIN_EDGES)
                if (mask := (low <= scores) & (scores < high)).any()
            ]
            print(f"{split}: calibration, {title}", *cells, sep=" | ", flush=True)

    def _review_bursts(self, project, split, species, scored_mask):
        """Answer the candidates from the volunteers' labels, twice as many as `species` has."""
        gt_mask = self.survey.species_masks[species]
        true_count = int(gt_mask[scored_mask].sum())
        checked_mask = np.zeros_like(gt_mask)

        def answer_candidates(count):
            # The bursts that gave a shot are left out, and cost no answer.
            file_names = [
                name
                for name in project.list_candidates(species, count + int((~scored_mask).sum()))
                if scored_mask[self.survey.burst_indices[name]]
            ][:count]
            checked_mask[self.survey.mask_bursts(file_names)] = True
            project.import_reviews(
                {
                    name: species if gt_mask[self.survey.burst_indices[name]] else f"not {species}"
                    for name in file_names
                }
            )

        def measure_labels(title):
            named_mask = self.survey.mask_named_bursts(project.export_rows(), species)
            self._measure_completeness(project, split, title, species, named_mask)
            return compute_label_metrics(named_mask[scored_mask], gt_mask[scored_mask])

        for size in EARLY_ROUND_SIZES:
            answer_candidates(size)
        self._record_run(split, "24 answers", species, measure_labels("24 answers"))
        for rounds_left in range(LATE_ROUND_COUNT, 0, -1):
            answer_candidates((2 * true_count - int(checked_mask.sum())) // rounds_left)
        metrics = {"found": 100 * (checked_mask & gt_mask).sum() / true_count}
        metrics |= measure_labels("twice the bursts")
        self._record_run(split, "twice the bursts", species, metrics)

    def _measure_completeness(self, project, split, title, species, named_mask):
        estimate = compute_survey_completeness(open_project(project.directory))[species].unfound
        true_count = self.survey.count_unfound_visits(species, named_mask)
        metrics = {
            "coverage": 100 * (estimate.lower <= true_count <= estimate.upper),
            "width": estimate.upper - estimate.lower,
            "estimate": estimate.median,
            "unfound": true_count,
        }
        self._record_run(split, f"completeness, {title}", species, metrics)

    def _train_project(self, project, shot_count, draw, species):
        """Train `project`, and return a mask of the bursts that gave a shot."""
        shots_path = get_shots_path(shot_count, draw)
        file_names = project.train_species(shots_path, self.options.frames_directory, species)
        return self.survey.mask_bursts(file_names)

    def _export_scores(self, project, names):
        """Return the scores (K, B) of the species `names`, from boxes of any detection score."""
        rows = project.export_rows("--min-score", MIN_DETECTION_SCORE)
        return np.stack([self.survey.compute_burst_scores(rows, name) for name in names])

    def _record_run(self, split, title, species, metrics):
        self.runs[split, title].append(metrics)
        cells = (f"{name} {value:.0f}" for name, value in metrics.items())
        print(f"{species}, {title}:", *cells, file=sys.stderr, flush=True)


def get_shots_path(shot_count, draw):
    return KAROO_DIRECTORY / "shots" / f"k{shot_count}-draw{draw}.json"


def read_shots(shot_count, draw):
    return read_gt_boxes(get_shots_path(shot_count, draw))


def compute_metrics(scores, named_mask, gt_mask):
    # Sorting by `gt_mask` breaks ties against the species.
    top_indices = np.lexsort([gt_mask, -scores])[: 2 * gt_mask.sum()]
    return {
        "AP": compute_average_precision(scores, gt_mask),
        **compute_label_metrics(named_mask, gt_mask),
        "found in twice the bursts": 100 * gt_mask[top_indices].sum() / gt_mask.sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--splits", nargs="+", choices=SPECIES_BY_SPLIT, default=[*SPECIES_BY_SPLIT]
    )
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=AR_FSOD)
    parser.add_argument(
        "--no-survey", action="store_true", help="classify each box from the examples alone"
    )
    options = parser.parse_args()
    enable_caches(options.work_directory)
    scan_directory = scan_once(
        options.work_directory / options.model, options.frames_directory, "--model", options.model
    )
    if options.no_survey:
        disable_survey_classifier()
    with tempfile.TemporaryDirectory() as run_directory:
        benchmark = Benchmark(options, scan_directory, Path(run_directory, "run"))
        for split, draw in product(options.splits, options.draws):
            for species in SPECIES_BY_SPLIT[split]:
                if {"labels", "review"} & {*options.parts}:
                    benchmark.measure_species(split, species, draw)
                if "rare" in options.parts:
                    benchmark.measure_rare_species(split, species, draw)
        for draw in options.draws if "all-species" in options.parts else ():
            benchmark.measure_all_species(draw)
        benchmark.print_results()


if __name__ == "__main__":
    main()
