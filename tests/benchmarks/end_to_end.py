"""Accuracy, time and memory of import, train, scan and export on the command line.

python -m tests.benchmarks.end_to_end savanna --shots 5
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from tests.support.helpers import DATA_DIRECTORY, PROJECT_ROOT, read_csv


class Measurement(NamedTuple):
    seconds: float
    peak_gb: float


def time_command(*arguments):
    """Run a `rarecam` command in a new process, and return its wall time and peak memory."""
    start = time.perf_counter()
    command = [sys.executable, PROJECT_ROOT / "main.py", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rarecam {arguments[0]} failed with wait status {status}")
    return Measurement(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9)


def compute_export_ap50(csv_path, coco_path):
    from tests.benchmarks.scoring import compute_mean_ap50, parse_predictions, read_gt_boxes

    return compute_mean_ap50(read_gt_boxes(coco_path), parse_predictions(read_csv(csv_path)))


def run_commands(project, dataset_directory, shots_path, architecture):
    test_directory = dataset_directory / "test"
    time_command("new", project)
    time_command("import", project, shots_path, "--images", dataset_directory / "pool")
    training = time_command("train", project, "--model", architecture)
    scan = time_command("scan", project, test_directory)
    time_command("export", project, project / "all.csv", "--format", "csv", "--min-score", 0.01)
    time_command("export", project, project / "default.csv", "--format", "csv")
    return {
        "train s": training.seconds,
        "train GB": training.peak_gb,
        "images/s": len(list(test_directory.iterdir())) / scan.seconds,
        "scan GB": scan.peak_gb,
        "model MB": next((project / "models").iterdir()).stat().st_size / 1e6,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["savanna", "birds", "serengeti"])
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", default="ar-fsod")
    options = parser.parse_args()
    dataset_directory = DATA_DIRECTORY / options.dataset
    coco_path = dataset_directory / "test.json"
    with tempfile.TemporaryDirectory() as work_directory:
        # A child process inherits its parent's peak memory, so time all before importing torch.
        rows = {
            draw: run_commands(
                Path(work_directory, str(draw)),
                dataset_directory,
                dataset_directory / "shots" / f"k{options.shots}-draw{draw}.json",
                options.model,
            )
            for draw in options.draws
        }
        for draw, row in rows.items():
            project = Path(work_directory, str(draw))
            row["AP50"] = compute_export_ap50(project / "all.csv", coco_path)
            row["AP50 at threshold"] = compute_export_ap50(project / "default.csv", coco_path)
    means = {metric: mean(row[metric] for row in rows.values()) for metric in row}
    for draw, row in {**rows, "mean": means}.items():
        cells = (f"| {metric} {value:.2f}" for metric, value in row.items())
        print(options.dataset, options.shots, draw, *cells)


if __name__ == "__main__":
    main()
