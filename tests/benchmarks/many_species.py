"""Scan time as a function of the number of trained species.

python -m tests.benchmarks.many_species --model orefsdet

Two projects train on the same 100 boxes, labeled as one species or split among twenty.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from app.workflows.annotation.label_import import import_labels
from app.workflows.project.lifecycle import create_project, open_project
from app.workflows.scanning.scan import scan_directories
from app.workflows.training.train import train_model
from detector.config.model import MODEL_CONFIG_TYPES, OREFSDET
from detector.runtime.devices import Runtime
from tests.support.helpers import DATA_DIRECTORY, write_json

BOX_COUNT = 100
ROUND_COUNT = 3
SCAN_DIRECTORY = DATA_DIRECTORY / "serengeti" / "test"


def create_trained_project(directory, species_count, architecture, runtime):
    document = json.loads((DATA_DIRECTORY / "savanna" / "pool.json").read_text())
    boxes = sorted(document["annotations"][:BOX_COUNT], key=lambda box: box["category_id"])
    document["categories"] = [
        {"id": index, "name": f"species {index}"} for index in range(species_count)
    ]
    document["annotations"] = [
        {**box, "category_id": index * species_count // BOX_COUNT}
        for index, box in enumerate(boxes)
    ]
    project = create_project(directory)
    label_path = write_json(directory.with_suffix(".json"), document)
    import_labels(project, label_path, DATA_DIRECTORY / "savanna" / "pool")
    train_model(project, runtime, architecture=architecture)
    return directory


def time_scan(project_directory, runtime):
    with tempfile.TemporaryDirectory() as work_directory:
        project = open_project(shutil.copytree(project_directory, Path(work_directory, "copy")))
        start = time.perf_counter()
        scan_directories(project, [SCAN_DIRECTORY], runtime)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=OREFSDET)
    architecture = parser.parse_args().model
    runtime = Runtime.select_device()
    with tempfile.TemporaryDirectory() as work_directory:
        projects = [
            create_trained_project(Path(work_directory, str(count)), count, architecture, runtime)
            for count in (1, 20)
        ]
        # Interleave the two, so that background load affects both equally.
        rounds = [[time_scan(path, runtime) for path in projects] for _ in range(ROUND_COUNT)]
    seconds_1, seconds_20 = map(median, zip(*rounds, strict=True))
    ratio = seconds_20 / seconds_1
    print(f"1 species {seconds_1:.1f} s | 20 species {seconds_20:.1f} s | ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
