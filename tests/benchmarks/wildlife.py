"""Accuracy on the shared wildlife datasets, scored from CSV exports, beside a DETR baseline.

python -m tests.benchmarks.wildlife

This needs the `benchmarks` extra. Tune settings with --on pool, never on the test images.
"""

import argparse
import json
import shutil
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from statistics import mean

from app.domain.filters import ResultFilter
from app.workflows.annotation.label_import import import_labels
from app.workflows.export.results import export_results
from app.workflows.models import loading
from app.workflows.project.lifecycle import create_project, open_project
from app.workflows.scanning.scan import scan_directories
from app.workflows.training.train import train_model
from detector.config.inference import PrecisionMode
from detector.config.model import AR_FSOD, MIN_DETECTION_SCORE, MODEL_CONFIG_TYPES
from detector.models.checkpoint import load_model
from detector.runtime.devices import Runtime
from tests.benchmarks.caching import memoize_backbone, override_config
from tests.benchmarks.error_montage import write_error_montage
from tests.benchmarks.scoring import (
    compute_blank_metrics,
    compute_mean_ap50,
    compute_single_species_metrics,
    match_rows,
    parse_predictions,
    read_gt_boxes,
)
from tests.support.helpers import DATA_DIRECTORY, read_csv, write_json

SHOT_COUNTS = {"serengeti": [10, 30], "savanna": [1, 5, 10, 30], "birds": [1, 5, 10]}
PARTS = [*SHOT_COUNTS, "blanks", "one-species"]
SCORE_BIN_EDGES = [0.0, 0.2, 0.5, 0.8]
BLANKS_DIRECTORY = DATA_DIRECTORY / "blanks" / "images"


class Benchmark:
    def __init__(self, options, work_directory):
        self.options = options
        self.work_directory = work_directory
        self.runtime = Runtime.select_device(options.device, options.precision)
        self.scan_with_base_model = cache(self._scan_with_base_model)
        memoize_backbone(self.runtime, {})
        if options.no_crop_pass:
            loading.load_model = lambda path: override_config(load_model(path), crop_pass=False)

    def iterate_draws(self, dataset, shot_count):
        """Yield each draw's shots file, the file names to score, and their ground-truth boxes."""
        directory = DATA_DIRECTORY / dataset
        gt_boxes = read_gt_boxes(directory / f"{self.options.on}.json")
        for draw in self.options.draws:
            shots_path = directory / "shots" / f"k{shot_count}-draw{draw}.json"
            shot_paths = {directory / "pool" / box.image_id for box in read_gt_boxes(shots_path)}
            paths = (directory / self.options.on).iterdir()
            file_names = {path.name for path in paths if path not in shot_paths}
            yield shots_path, file_names, [box for box in gt_boxes if box.image_id in file_names]

    def measure_accuracy(self, dataset):
        directory = DATA_DIRECTORY / dataset / self.options.on
        for shot_count in self.options.shots or SHOT_COUNTS[dataset]:
            runs = []
            for shots_path, file_names, gt_boxes in self.iterate_draws(dataset, shot_count):
                project = self._train_project(self._create_project(), dataset, shots_path)
                scan_directories(project, [directory], self.runtime)
                all_rows = self._export_rows(project, file_names, MIN_DETECTION_SCORE)
                rows = self._export_rows(project, file_names)
                base_rows = self._export_rows(self.scan_with_base_model(directory), file_names)
                runs.append(
                    {
                        "AP50": compute_mean_ap50(gt_boxes, parse_predictions(all_rows)),
                        "default export": compute_mean_ap50(gt_boxes, parse_predictions(rows)),
                        "recall": compute_animal_recall(gt_boxes, rows),
                        "base model recall": compute_animal_recall(gt_boxes, base_rows),
                    }
                )
            print_metrics(f"{dataset}, {shot_count} shots", runs)
            if self.options.pictures:
                output_path = self.options.pictures / f"{dataset}-{shot_count}.png"
                write_error_montage(gt_boxes, rows, directory, output_path)

    def measure_single_species(self):
        directory = DATA_DIRECTORY / "savanna" / self.options.on
        runs = defaultdict(list)
        outcomes_by_bin = defaultdict(list)
        for shots_path, file_names, gt_boxes in self.iterate_draws("savanna", 5):
            for species in sorted({box.class_name for box in gt_boxes}):
                species_shots = self._write_species_shots(shots_path, species)
                for order, project in self._train_in_both_orders(species_shots, directory).items():
                    rows = self._export_rows(project, file_names)
                    metrics = compute_single_species_metrics(gt_boxes, rows, species)
                    runs[order, species].append(metrics)
                    runs[order, "~ all"].append(metrics)
                    for row, gt_box in match_rows(gt_boxes, rows):
                        if gt_box and row["species_score"]:
                            score = float(row["species_score"])
                            edge = max(edge for edge in SCORE_BIN_EDGES if edge <= score)
                            outcomes_by_bin[edge, species].append(gt_box.class_name == species)
        for (order, species), metrics in sorted(runs.items()):
            print_metrics(f"one species ({order}): {species}", metrics)
        for (edge, species), outcomes in sorted(outcomes_by_bin.items()):
            metrics = {"precision": 100 * mean(outcomes), "boxes": len(outcomes)}
            print_metrics(f"species_score from {edge}: {species}", [metrics])

    def measure_blanks(self):
        project = self.scan_with_base_model(BLANKS_DIRECTORY)
        top_scores = defaultdict(float)
        for row in self._export_rows(project, None, MIN_DETECTION_SCORE):
            top_scores[row["file"]] = max(top_scores[row["file"]], float(row["score"] or 0))
        threshold = loading.load_base_model(self.options.model).config.threshold
        print_metrics("blanks", [compute_blank_metrics(top_scores, threshold)])

    def measure_baseline(self):
        from tests.benchmarks.detr import DetrBaseline

        baseline = DetrBaseline(self.runtime)
        for dataset in (part for part in self.options.parts if part in SHOT_COUNTS):
            directory = DATA_DIRECTORY / dataset
            for shot_count in self.options.shots or SHOT_COUNTS[dataset]:
                runs = []
                for shots_path, file_names, gt_boxes in self.iterate_draws(dataset, shot_count):
                    paths = [directory / self.options.on / name for name in sorted(file_names)]
                    predictions = baseline.predict_boxes(shots_path, directory / "pool", paths)
                    runs.append({"AP50": compute_mean_ap50(gt_boxes, predictions)})
                print_metrics(f"DETR: {dataset}, {shot_count} shots", runs)
        if "blanks" in self.options.parts:
            top_scores = baseline.compute_top_scores(BLANKS_DIRECTORY)
            print_metrics("DETR: blanks, at 0.5", [compute_blank_metrics(top_scores, 0.5)])

    def _allocate_project_directory(self):
        return Path(tempfile.mkdtemp(dir=self.work_directory), "project")

    def _create_project(self):
        return create_project(self._allocate_project_directory())

    def _scan_with_base_model(self, directory):
        project = self._create_project()
        scan_directories(project, [directory], self.runtime, architecture=self.options.model)
        return project

    def _train_project(self, project, dataset, shots_path):
        import_labels(project, shots_path, DATA_DIRECTORY / dataset / "pool")
        train_model(project, self.runtime, architecture=self.options.model)
        return project

    def _train_in_both_orders(self, shots_path, directory):
        """Return a savanna project trained before its scan of `directory`, and one after it."""
        trained_first = self._train_project(self._create_project(), "savanna", shots_path)
        scan_directories(trained_first, [directory], self.runtime)
        scanned_directory = shutil.copytree(
            self.scan_with_base_model(directory).directory, self._allocate_project_directory()
        )
        scanned_first = self._train_project(open_project(scanned_directory), "savanna", shots_path)
        return {"train, scan": trained_first, "scan, train": scanned_first}

    def _write_species_shots(self, shots_path, species):
        document = json.loads(shots_path.read_text())
        category_ids = {category["name"]: category["id"] for category in document["categories"]}
        document["annotations"] = [
            box for box in document["annotations"] if box["category_id"] == category_ids[species]
        ]
        return write_json(self.work_directory / "shots.json", document)

    def _export_rows(self, project, file_names, min_score=None):
        csv_path = self.work_directory / "results.csv"
        export_results(project, csv_path, "csv", ResultFilter(threshold=min_score))
        rows = read_csv(csv_path)
        return [row for row in rows if file_names is None or row["file"] in file_names]


def compute_animal_recall(gt_boxes, rows):
    """Return the percentage of `gt_boxes` that an animal box in `rows` matches."""
    animal_rows = [row for row in rows if row["label"] not in ("person", "vehicle")]
    match_count = sum(box is not None for _, box in match_rows(gt_boxes, animal_rows))
    return 100 * match_count / len(gt_boxes)


def print_metrics(title, runs):
    """Print the mean of each metric over `runs`, and for up to three runs their first metric."""
    cells = [f"{name} {mean(run[name] for run in runs):.1f}" for name in runs[0]]
    if 1 < len(runs) <= 3:
        per_run = " ".join(f"{next(iter(run.values())):.1f}" for run in runs)
        cells.append(f"({per_run})")
    print(title, *cells, sep=" | ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=AR_FSOD)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=[*PrecisionMode])
    parser.add_argument("--no-crop-pass", action="store_true")
    parser.add_argument("--only", choices=["rarecam", "detr"])
    parser.add_argument("--on", choices=["test", "pool"], default="test")
    parser.add_argument("--shots", type=int, nargs="+")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--pictures", type=Path, help="a directory for montages of the errors")
    options = parser.parse_args()
    if options.on == "pool":  # The blanks dataset has no pool split.
        options.parts = [part for part in options.parts if part != "blanks"]
    with tempfile.TemporaryDirectory() as work_directory:
        benchmark = Benchmark(options, Path(work_directory))
        for part in [] if options.only == "detr" else options.parts:
            if part in SHOT_COUNTS:
                benchmark.measure_accuracy(part)
            elif part == "blanks":
                benchmark.measure_blanks()
            else:
                benchmark.measure_single_species()
        if options.only != "rarecam":
            benchmark.measure_baseline()


if __name__ == "__main__":
    main()
