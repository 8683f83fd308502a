"""A scan and a seeded fine-tune export the rows recorded in `results-<architecture>.csv`.

A deliberate change to a model or its training changes these rows. Record them again with:

RARECAM_RECORD_RESULTS=1 python -m pytest tests/compatibility/test_released_results.py
"""

import csv
import os
import shutil
from pathlib import Path

import pytest

from tests.support.helpers import (
    build_coco_document,
    list_single_animal_images,
    read_csv,
    write_json,
)

pytestmark = pytest.mark.usefixtures("unmodified_networks")

REFERENCE_OPTIONS = "--device", "cpu", "--precision", "fp32"
TEXT_COLUMNS = ("stage", "file", "label", "nearest_species")
# Floating-point rounding differs between processors, and training amplifies the difference.
TOLERANCES = {"score": 0.03, "species_score": 0.03, "x": 3, "y": 3, "width": 3, "height": 3}
# Weaker boxes can cross a threshold or change rank through rounding alone.
MIN_SCORE = 0.7


def write_examples(directory):
    """Copy one image per species to `directory` and return the path of their COCO file."""
    directory.mkdir()
    examples = {name: list_single_animal_images(name)[0] for name in ("zebra", "elephant")}
    boxes = [(path.name, name, bbox) for name, (path, bbox, _) in examples.items()]
    document = build_coco_document(boxes)
    for image, (path, _, size) in zip(document["images"], examples.values(), strict=True):
        image["width"], image["height"] = size
        shutil.copy(path, directory)
    return write_json(directory / "boxes.json", document)


def write_reference(path, rows):
    with path.open("w", newline="") as file:
        columns = [*TEXT_COLUMNS, *TOLERANCES]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("architecture", ["ar-fsod", "orefsdet"])
def test_scan_and_seeded_fine_tune_match_the_recorded_rows(
    run_cli, project, source_directory, tmp_path, architecture
):
    options = "--model", architecture, *REFERENCE_OPTIONS

    def scan_and_export_rows(stage):
        run_cli("scan", project.directory, source_directory, *options)
        run_cli("export", project.directory, tmp_path / "rows.csv", "--min-score", MIN_SCORE)
        return [{"stage": stage, **row} for row in read_csv(tmp_path / "rows.csv")]

    rows = scan_and_export_rows("base")
    label_path = write_examples(tmp_path / "examples")
    run_cli("import", project.directory, label_path, "--images", label_path.parent)
    run_cli("train", project.directory, "--seed", 1, *options)
    rows += scan_and_export_rows("fine-tuned")

    reference_path = Path(__file__).with_name(f"results-{architecture}.csv")
    if os.environ.get("RARECAM_RECORD_RESULTS"):
        write_reference(reference_path, rows)
    for row, expected in zip(rows, read_csv(reference_path), strict=True):
        assert [row[name] for name in TEXT_COLUMNS] == [expected[name] for name in TEXT_COLUMNS]
        for name, tolerance in TOLERANCES.items():
            expected_value = pytest.approx(float(expected[name] or 0), abs=tolerance)
            assert float(row[name] or 0) == expected_value, (name, expected)
