import os
import socket
import subprocess
import sys
from datetime import datetime

import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import (
    PROJECT_ROOT,
    assert_single_line_message,
    build_coco_document,
    list_single_animal_images,
    read_csv,
    snapshot_directory,
    write_json,
    write_random_image,
)


def write_coco_labels(path, samples):
    """Write a COCO file from `samples`, each of which is (species, (image path, bbox, size))."""
    document = build_coco_document(
        [(image_path.name, species, bbox) for species, (image_path, bbox, _) in samples]
    )
    for image, (_, (_, _, size)) in zip(document["images"], samples, strict=True):
        image["width"], image["height"] = size
    return write_json(path, document)


@pytest.mark.parametrize("architecture", ["ar-fsod", "orefsdet"])
def test_commands_train_scan_export_evaluate_and_explain(
    run_cli, source_directory, tmp_path, architecture
):
    project_directory = tmp_path / "survey"
    samples = {species: list_single_animal_images(species) for species in ("zebra", "elephant")}
    image_directory = samples["zebra"][0][0].parent
    train_path = write_coco_labels(
        tmp_path / "train.json",
        [(species, sample) for species in samples for sample in samples[species][:2]],
    )
    test_path = write_coco_labels(
        tmp_path / "test.json",
        [(species, sample) for species in samples for sample in samples[species][-2:]],
    )
    (source_directory / "empty.jpg").touch()

    run_cli("new", project_directory)
    output = run_cli("import", project_directory, train_path, "--images", image_directory)
    assert "Imported 4 boxes" in output
    output = run_cli("train", project_directory, "--model", architecture, "--seed", 3)
    assert "4 boxes of 2 species" in output
    output = run_cli("scan", project_directory, source_directory, "--device", "cpu")
    assert "empty.jpg (the file is empty)" in output

    run_cli("export", project_directory, tmp_path / "results.csv", "--format", "csv")
    rows = read_csv(tmp_path / "results.csv")
    assert {row["model"].rsplit("-", 1)[0] for row in rows if row["label"]} == {architecture}
    top_labels = {row["file"]: row["label"] or row["status"] for row in reversed(rows)}
    expected_labels = {path.name: path.stem[:-1] for path in source_directory.iterdir()}
    assert top_labels == expected_labels | {"empty.jpg": "failed"}
    coco_path = tmp_path / "results.json"
    run_cli("export", project_directory, coco_path, "--format", "coco", "--min-score", 0.01)
    assert len(COCO(coco_path).anns) > len(rows) - 1

    output = run_cli("evaluate", project_directory, test_path, "--images", image_directory)
    assert [line.split()[:3] for line in output.splitlines()[1:]] == [
        ["elephant", "2", "100.0"],
        ["zebra", "2", "100.0"],
        ["mean", "4", "100.0"],
    ]
    image_path = source_directory / "zebra0.jpg"
    heatmap_path = tmp_path / "heatmap.png"
    for _ in ("create", "overwrite"):
        assert "for zebra" in run_cli("explain", project_directory, image_path, heatmap_path)
    with Image.open(heatmap_path) as heatmap, Image.open(image_path) as image:
        assert heatmap.size == image.size


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("scan {project} {tmp}/missing", "is not a folder"),
        ("scan {project} {tmp}/empty", "no photos"),
        ("scan {tmp}/missing {tmp}/images", "does not exist"),
        ("train {tmp}/images", "is not a RareCam project"),
        ("train {project}", "Draw or import some boxes"),
        ("import {project} {tmp}/missing.json --images {tmp}/images", "was not found"),
        ("import {project} {tmp}/images/a.png --images {tmp}/images", "not a label file"),
        ("export {project} {tmp}/missing/out.csv --format csv", "does not exist"),
        ("export {project} {tmp}/out.csv --format csv", "Scan a folder first"),
        ("results {project} --from 2026-03-02 --to 2026-03-01", "--from 2026-03-02 is later"),
        ("explain {project} {tmp}/missing.jpg {tmp}/out.png", "was not found"),
        ("explain {project} {tmp}/images/a.png {tmp}/images/a.png", "could be an original"),
        ("new {project}", "already a project"),
        ("new {tmp}/images", "new or empty folder"),
        ("new {tmp}/images/a.png/child", "Check the path"),
        ("train-base {tmp}/images {tmp}/out.safetensors", "VOC2007"),
        ("train-base {tmp} {tmp}/out.safetensors --trunk vovnet19", "Choose dinov2-small"),
        ("train-base {tmp} {tmp}/out --trunk se-res2net50 --no-se-res2net", "Leave that option"),
        ("train-base {tmp} {tmp}/out.safetensors --no-guidance", "no guidance block"),
        ("export-model {project} {tmp}/out.safetensors --model orefsdet", "Train a model"),
        pytest.param(
            "scan {project} {tmp}/images --device cuda",
            "--device cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is available"),
        ),
    ],
)
def test_invalid_command_reports_error_and_changes_no_file(
    run_cli, project, tmp_path, command, expected_text
):
    write_random_image(tmp_path / "images" / "a.png")
    (tmp_path / "empty").mkdir()
    snapshot = snapshot_directory(tmp_path)
    arguments = [word.format(project=project.directory, tmp=tmp_path) for word in command.split()]
    assert expected_text in run_cli(*arguments, fails=True)
    assert snapshot_directory(tmp_path) == snapshot


def test_scan_with_corrupt_model_reports_error_and_changes_no_file(
    run_cli, trained_project, source_directory
):
    directory = trained_project.models_directory
    (model_path,) = set(directory.iterdir()) - set(directory.glob("*.survey.safetensors"))
    model_path.write_bytes(model_path.read_bytes()[:-100] + bytes(100))
    snapshot = snapshot_directory(trained_project.directory)
    assert "Train again" in run_cli("scan", trained_project.directory, source_directory, fails=True)
    assert snapshot_directory(trained_project.directory) == snapshot


def test_first_scan_without_network_reports_error_and_changes_no_file(project, tmp_path):
    directory = write_random_image(tmp_path / "images" / "a.jpg").parent
    snapshot = snapshot_directory(project.directory)
    # The socket is bound but does not listen, so connections to it are refused.
    with socket.socket() as unreachable_hub:
        unreachable_hub.bind(("127.0.0.1", 0))
        environment = os.environ | {
            "HF_HUB_CACHE": str(tmp_path / "empty-cache"),
            "HF_ENDPOINT": f"http://127.0.0.1:{unreachable_hub.getsockname()[1]}",
        }
        command = [sys.executable, PROJECT_ROOT / "main.py", "scan", project.directory, directory]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 1
    assert "Connect to the internet" in assert_single_line_message(process.stderr.strip())
    assert snapshot_directory(project.directory) == snapshot


@pytest.mark.parametrize(
    ("module", "slow_packages"),
    [
        ("app.cli", {"torch", "PySide6", "sqlalchemy"}),
        ("app.gui.shell.application", {"torch"}),
    ],
)
def test_entry_module_does_not_import_slow_packages(module, slow_packages):
    code = f"import sys, {module}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT_ROOT, text=True)
    assert slow_packages.isdisjoint(output.split())


def test_mark_sets_negative_labels_and_train_reports_per_species(
    run_cli, trained_project, source_directory
):
    directory = trained_project.directory
    image_paths = sorted(source_directory.iterdir())[:2]
    output = run_cli("mark", directory, *image_paths, "--not", "zebra")
    assert output == "Marked 2 photos as not zebra.\n"
    assert "off 1 photo" in run_cli("mark", directory, image_paths[0], "--not", "zebra", "--undo")
    assert "--blank or --not" in run_cli("mark", directory, *image_paths, fails=True)
    output = run_cli("train", directory)
    assert "zebra: Too few examples to say" in output
    assert "elephant: It recognised each example" in output
    assert "No night example" in output


def test_export_boxes_and_model_transfer_between_projects(
    run_cli, trained_project, project, tmp_path
):
    boxes_path = tmp_path / "boxes.json"
    model_path = tmp_path / "model.safetensors"
    assert "Exported 4 boxes" in run_cli("export-boxes", trained_project.directory, boxes_path)
    assert len(COCO(boxes_path).anns) == 4
    run_cli("export-model", trained_project.directory, model_path)
    output = run_cli("import-model", project.directory, model_path)
    assert output.startswith("Imported a model of 2 species.")
    assert "no boxes" in run_cli("export-boxes", project.directory, tmp_path / "b.json", fails=True)


def test_evaluate_and_explain_use_current_classifier_with_other_architecture(
    run_cli, trained_project, source_directory, tmp_path
):
    directory = trained_project.directory
    sample = list_single_animal_images("zebra")[-1]
    label_path = write_coco_labels(tmp_path / "test.json", [("zebra", sample)])
    output = run_cli(
        "evaluate", directory, label_path, "--images", sample[0].parent, "--model", "orefsdet"
    )
    assert output.splitlines()[1].split()[:3] == ["zebra", "1", "100.0"]
    command = "explain", directory, source_directory / "zebra0.jpg", tmp_path / "heatmap.png"
    output = run_cli(*command, "--model", "orefsdet")
    assert run_cli(*command) != output
    assert "for zebra" in output


def test_results_prints_raw_labels(run_cli, project, survey_builder):
    survey_builder.add_image(FakeDetection(), time=datetime(2026, 3, 1, 12))
    lines = run_cli("results", project.directory).splitlines()
    assert ["animal", "1"] in [line.split()[:2] for line in lines]
    assert "animal" in lines  # the title of its station table
