"""What the survey classifier costs on savanna and birds, which are photographs and not surveys.

python -m tests.benchmarks.karoo_portraits WORK_DIRECTORY

One scan by the base model serves every run, and is classified with and without the survey
classifier. `tests.benchmarks.wildlife` measures the whole path, with fine-tuned detection. Tune
settings with --split pool, which scores the pool's images that gave no shot.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

from detector.config.model import AR_FSOD, MIN_DETECTION_SCORE, MODEL_CONFIG_TYPES
from detector.models.survey_classifier import SurveyClassifier
from tests.benchmarks.karoo_projects import ProjectCopy, enable_caches, scan_once
from tests.benchmarks.scoring import compute_mean_ap50, parse_predictions, read_gt_boxes
from tests.benchmarks.wildlife import SHOT_COUNTS, print_metrics
from tests.support.helpers import DATA_DIRECTORY

DATASETS = ["savanna", "birds"]


def measure_accuracy(project, gt_path, shots_path):
    """Train `project`, and return the AP50 of all its boxes and of its default export."""
    shot_names = project.train_species(shots_path, gt_path.with_name("pool"))
    excluded_names = shot_names if gt_path.stem == "pool" else ()

    def select_scored_boxes(boxes):
        return [box for box in boxes if box.image_id not in excluded_names]

    gt_boxes = select_scored_boxes(read_gt_boxes(gt_path))
    return [
        compute_mean_ap50(
            gt_boxes, select_scored_boxes(parse_predictions(project.export_rows(*options)))
        )
        for options in (["--min-score", MIN_DETECTION_SCORE], [])
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--parts", nargs="+", choices=DATASETS, default=DATASETS)
    parser.add_argument("--shots", type=int, nargs="+")
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=AR_FSOD)
    parser.add_argument("--split", choices=["test", "pool"], default="test")
    options = parser.parse_args()
    enable_caches(options.work_directory)
    for dataset in options.parts:
        directory = DATA_DIRECTORY / dataset
        scan_directory = options.work_directory / f"{dataset}-{options.split}-{options.model}"
        scan_once(scan_directory, directory / options.split, "--model", options.model)
        gt_path = directory / f"{options.split}.json"
        for shot_count in options.shots or SHOT_COUNTS[dataset]:
            runs = []
            for draw in options.draws:
                shots_path = directory / "shots" / f"k{shot_count}-draw{draw}.json"
                with tempfile.TemporaryDirectory() as run_directory:
                    project = ProjectCopy(scan_directory, Path(run_directory, "with"))
                    scores = measure_accuracy(project, gt_path, shots_path)
                    with patch.object(SurveyClassifier, "is_active", False):
                        project = ProjectCopy(scan_directory, Path(run_directory, "without"))
                        scores += measure_accuracy(project, gt_path, shots_path)
                titles = "AP50", "default export", "AP50 without", "default export without"
                runs.append(dict(zip(titles, scores, strict=True)))
            print_metrics(f"{dataset}, {shot_count} shots", runs)


if __name__ == "__main__":
    main()
