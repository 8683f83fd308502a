"""End-to-end tests of an installed RareCam, with an empty home directory and no network.

pytest collects this file only when it is named:

RARECAM_INSTALLED=dist/RareCam python -m pytest tests/packaging/smoke.py
"""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from app.domain.survey import ExportFormat
from app.workflows.project.lifecycle import CATALOGUE_FILENAME
from detector.utils.progress import ignore_progress
from tests.packaging.installed import Installation
from tests.packaging.screen import save_screenshot, start_virtual_screen, wait_until
from tests.support.helpers import (
    build_coco_document,
    list_single_animal_images,
    read_csv,
    write_json,
)


@pytest.fixture
def installation(tmp_path):
    (tmp_path / "home").mkdir()
    program = Installation(Path(os.environ["RARECAM_INSTALLED"]).resolve(), tmp_path / "home")
    if not program.is_bundle:
        from detector.backbones.registry import download_required_weights

        download_required_weights(ignore_progress, output_directory=tmp_path / "weights")
        program.run_command("download", "--from", tmp_path / "weights")
    yield program
    assert program.read_logs() == ""


def read_labels(csv_path):
    """Map each file in the CSV export at `csv_path` to the label of its first row."""
    return {row["file"]: row["label"] for row in reversed(read_csv(csv_path))}


def write_examples(directory):
    """Copy three images per species to `directory` and return the path of their COCO file."""
    directory.mkdir()
    examples = [
        (name, *image)
        for name in ("zebra", "elephant")
        for image in list_single_animal_images(name)[:3]
    ]
    document = build_coco_document([(path.name, name, box) for name, path, box, _ in examples])
    for image, (_, path, _, size) in zip(document["images"], examples, strict=True):
        image["width"], image["height"] = size
        shutil.copy(path, directory)
    return write_json(directory / "boxes.json", document)


def test_cli_trains_scans_and_exports(installation, source_directory, tmp_path):
    run_command = installation.run_command
    home = installation.home
    boxes = write_examples(tmp_path / "examples")
    doctor = run_command("doctor")
    assert "Ready." in doctor
    assert "not installed" not in doctor.replace("openvino not installed", "")
    run_command("new", "survey")
    run_command("import", "survey", boxes, "--images", boxes.parent)
    for model in ("orefsdet", "ar-fsod"):
        run_command("train", "survey", "--model", model)
        run_command("scan", "survey", source_directory, "--model", model)
        run_command("export", "survey", "results.csv")
        assert read_labels(home / "results.csv") == {
            path.name: path.stem[:-1] for path in source_directory.iterdir()
        }
    # A failed conversion silently falls back to torch, so check the cached graphs.
    assert "OpenVINO" not in doctor or len([*home.rglob("graphs/*.zip")]) > 5
    run_command("export", "survey", "report.html", "--format", ExportFormat.REPORT)
    run_command("explain", "survey", source_directory / "zebra0.jpg", "why.png")
    assert (home / "why.png").is_file()
    assert "zebra" in run_command("evaluate", "survey", boxes, "--images", boxes.parent)


@pytest.fixture
def screen():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with start_virtual_screen() as screen:
        yield screen


def test_gui_labels_trains_scans_and_exports(installation, screen, source_directory, tmp_path):
    project, title = installation.home / "survey", "survey - RareCam"

    def count_rows(table):
        with closing(sqlite3.connect(project / CATALOGUE_FILENAME, timeout=20)) as catalogue:
            return catalogue.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    with installation.launch_gui(screen.display) as process:
        try:
            screen.press_keys("RareCam", "space")
            screen.submit_dialog("Name the new project", str(project))
            screen.press_keys(title, "ctrl+p")
            screen.submit_dialog("Add photos", str(list_single_animal_images("zebra")[0][0]))
            wait_until(lambda: count_rows("examples"))
            time.sleep(3)  # Wait for the image to be displayed.
            screen.drag_mouse(title, (380, 200), (980, 620))
            screen.submit_dialog("New species", "zebra")
            wait_until(lambda: count_rows("decisions"))
            save_screenshot(screen, tmp_path / "labelled.png")

            screen.press_keys(title, "ctrl+t")
            wait_until(lambda: count_rows("models WHERE file IS NOT NULL"))
            screen.open_dialog(title, "ctrl+r", "Choose a directory to scan")
            screen.submit_dialog("Choose a directory to scan", str(source_directory))
            screen.press_keys("Scan", "Return")
            wait_until(lambda: count_rows("findings") >= 4)
            screen.open_dialog(title, "ctrl+e", "Export results")
            screen.submit_dialog("Export results", str(tmp_path / "results.csv"))
            wait_until((tmp_path / "results.csv").exists)
            assert process.poll() is None
        finally:
            save_screenshot(screen, tmp_path / "last.png")
    labels = read_labels(tmp_path / "results.csv")
    assert (labels["zebra0.jpg"], labels["elephant0.jpg"]) == ("zebra", "animal")
