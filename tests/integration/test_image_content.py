"""Repeated false detections, people and extreme aspect ratios, from scan to export."""

from dataclasses import replace
from datetime import datetime, timedelta

from app.workflows.scanning.scan import scan_directories
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import write_random_image


def test_repeated_detections_form_one_group_that_can_be_dismissed_and_restored(
    survey_builder, frontend
):
    for hour in range(12):
        survey_builder.add_image(FakeDetection(), time=datetime(2026, 5, 1) + timedelta(hours=hour))
    frontend.open_project(frontend.project_directory)
    original_rows = frontend.export_csv_rows()
    assert frontend.list_repeat_group_sizes() == [12]
    frontend.dismiss_repeat_group()
    assert {row["status"] for row in frontend.export_image_rows()} == {"blank"}
    frontend.open_project(frontend.project_directory)
    frontend.restore_repeat_group()
    assert frontend.export_csv_rows() == original_rows


def test_low_person_score_beside_animal_flags_image_as_private(
    frontend, source_directory, orefsdet_predictor, monkeypatch
):
    """No test image shows a person, so a person score is injected into the lowest-scoring box."""
    detect_objects = orefsdet_predictor.detect_objects
    injected_scores = iter([0.1, 0.0])

    def detect_with_person_score(images):
        (detections,) = detect_objects(images)
        person_scores = detections.person_scores * 0
        person_scores[-1] = next(injected_scores)
        return [replace(detections, person_scores=person_scores)]

    for path in source_directory.glob("elephant*"):
        path.unlink()
    monkeypatch.setattr(orefsdet_predictor, "detect_objects", detect_with_person_score)
    monkeypatch.setattr("detector.runtime.devices.Runtime.worker_count", 1)
    frontend.scan_directory(source_directory)
    rows = {
        (row["file"], row["label"], row["may_hold_person"]) for row in frontend.export_csv_rows()
    }
    assert rows >= {("zebra0.jpg", "animal", "true"), ("zebra1.jpg", "animal", "false")}
    coco_images = frontend.export_coco_document()["images"]
    assert [image["may_hold_person"] for image in coco_images] == [True, False]


def test_scan_accepts_extreme_image_sizes(
    project, tmp_path, cpu_runtime, base_predictor, monkeypatch
):
    monkeypatch.setattr("app.workflows.scanning.scan.Predictor", lambda *_: base_predictor)
    directory = tmp_path / "source"
    sizes = [(1, 1), (1, 5000), (5000, 1), (2, 3), (3000, 17)]
    for index, size in enumerate(sizes):
        write_random_image(directory / f"{index}.{'png' if index % 2 else 'jpg'}", index, size)
    architecture = base_predictor.model.config.architecture
    scan_directories(project, [directory], cpu_runtime, architecture=architecture)
    assert [(result.width, result.height) for result in list_results(project)] == sizes
