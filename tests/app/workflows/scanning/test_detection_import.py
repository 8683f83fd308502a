from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import func, select

from app.catalogue.tables import files
from app.catalogue.tables.annotations import BoxAnnotation
from app.catalogue.tables.detections import Detection
from app.catalogue.tables.models import ModelRecord
from app.domain.records import Status
from app.domain.scanning import INVALID_BOX_FAILURE
from app.formats.importers.megadetector import ImportedDetection, ImportedResult
from app.media.images import read_image
from app.workflows.inference.explain import explain_box
from app.workflows.inference.predictor_cache import PredictorCache
from app.workflows.inference.suggest import suggest_boxes
from app.workflows.project.lifecycle import create_project
from app.workflows.scanning.detection_import import ImportedDetectionSource
from app.workflows.scanning.pipeline import Frame
from app.workflows.scanning.scan import ModelDetectionSource, scan_directories
from app.workflows.survey.deployments import list_station_names
from app.workflows.training.train import train_model
from tests.support.factories.examples import add_savanna_examples, list_results
from tests.support.helpers import list_single_animal_images, write_json, write_random_image

CATEGORY_NAMES = {"1": "animal", "2": "person", "3": "vehicle"}


def make_entry(file_name, *detections):
    """Build a MegaDetector image entry from (category id, confidence, bbox) tuples."""
    keys = "category", "conf", "bbox"
    return {
        "file": file_name,
        "detections": [dict(zip(keys, detection, strict=True)) for detection in detections],
    }


def write_megadetector_file(directory, *entries):
    document = {
        "info": {"detector": "md_v5a.0.0.pt", "format_version": "1.3"},
        "detection_categories": CATEGORY_NAMES,
        "images": entries,
    }
    return write_json(directory / "md.json", document)


@pytest.fixture
def entries(source_directory):
    """An entry with the ground-truth box for each image in `source_directory`, by file stem."""
    return {
        f"{species}{index}": make_entry(
            f"{species}{index}.jpg", ("1", 0.9, [*np.divide(bbox, size * 2)])
        )
        for species in ("zebra", "elephant")
        for index, (_, bbox, size) in enumerate(list_single_animal_images(species)[-2:])
    }


def get_results_by_path(project):
    return {result.relative_path: result for result in list_results(project)}


def get_labels_by_path(project):
    return {
        result.relative_path: [box.label for box in result.boxes]
        for result in list_results(project)
    }


def count_rows(project, table):
    with project.catalogue.begin_read() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_import_stores_boxes_as_detections_and_classifies_them(
    trained_project, source_directory, entries, run_cli, cpu_runtime, tmp_path
):
    project = trained_project
    entries["zebra1"]["detections"].append({"category": "2", "conf": 0.6, "bbox": [0, 0, 0.1, 0.3]})
    annotation_count = count_rows(project, BoxAnnotation)
    path = write_megadetector_file(tmp_path, *entries.values())
    command = "import", project.directory, path, "--images", source_directory
    assert "boxes of 4 photos" in run_cli(*command)
    expected_labels = {f"{stem}.jpg": [stem[:-1]] for stem in entries}
    assert get_labels_by_path(project) == expected_labels | {"zebra1.jpg": ["zebra", "person"]}
    results = get_results_by_path(project)
    assert [name for name, result in results.items() if result.may_hold_person] == ["zebra1.jpg"]
    assert all(result.model_name.startswith("md_v5a.0.0.pt") for result in results.values())
    assert count_rows(project, BoxAnnotation) == annotation_count

    assert run_cli(*command) == "4 photos had been imported already.\n"
    assert count_rows(project, Detection) == 5

    zebra = results["zebra0.jpg"]
    with closing(PredictorCache(project)) as cache:
        explanation = explain_box(
            cache, zebra.boxes[0], zebra.detector_model_id, "zebra", cpu_runtime
        )
        assert suggest_boxes(cache, zebra.image_id, cpu_runtime)
    assert explanation.probability > 0.5
    assert explanation.heatmap.getextrema()[1] > 0

    export_path = tmp_path / "export.json"
    other_project = create_project(tmp_path / "other")
    run_cli("export", project.directory, export_path, "--format", "megadetector")
    run_cli("import", other_project.directory, export_path, "--images", source_directory)
    reimported = get_results_by_path(other_project)
    assert reimported.keys() == results.keys()
    for name, result in reimported.items():
        assert result.may_hold_person == results[name].may_hold_person
        for actual, expected in zip(result.boxes, results[name].boxes, strict=True):
            assert actual.box.xywh == pytest.approx(expected.box.xywh, abs=0.2)
            assert actual.score == expected.score


def test_imported_detections_are_reclassified_by_training_and_replaced_on_request(
    project, source_directory, entries, run_cli, cpu_runtime
):
    for stem in ("zebra1", "elephant0", "elephant1"):
        (source_directory / f"{stem}.jpg").unlink()
    path = write_megadetector_file(source_directory.parent, entries["zebra0"])
    run_cli("import", project.directory, path, "--images", source_directory)
    assert get_labels_by_path(project) == {"zebra0.jpg": ["animal"]}
    add_savanna_examples(project, "zebra", 1)
    train_model(project, cpu_runtime)
    assert get_labels_by_path(project) == {"zebra0.jpg": ["zebra"]}
    assert get_results_by_path(project)["zebra0.jpg"].model_name.startswith("md_v5a.0.0.pt+")
    summary = scan_directories(project, [source_directory], cpu_runtime, replace_imported=True)
    assert (summary.scanned_count, summary.retained_import_count) == (1, 0)
    assert "zebra" in get_labels_by_path(project)["zebra0.jpg"]
    assert "Replace the imported results" in run_cli("undo", project.directory)
    assert get_labels_by_path(project) == {"zebra0.jpg": ["zebra"]}
    assert get_results_by_path(project)["zebra0.jpg"].model_name.startswith("md_v5a.0.0.pt+")


def test_import_applies_exif_orientation(trained_project, source_directory, entries, run_cli):
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(source_directory / "elephant0.jpg") as image:
        image.transpose(Image.Transpose.ROTATE_90).save(source_directory / "rotated.jpg", exif=exif)
    entry = entries["elephant0"] | {"file": "rotated.jpg"}
    path = write_megadetector_file(source_directory.parent, entry)
    run_cli("import", trained_project.directory, path, "--images", source_directory)
    (result_box,) = get_results_by_path(trained_project)["rotated.jpg"].boxes
    _, expected_bbox, _ = list_single_animal_images("elephant")[-2]
    assert result_box.label == "elephant"
    assert result_box.box.xywh == pytest.approx(expected_bbox, abs=0.1)


@pytest.mark.parametrize("prefix", ["", "D:\\survey\\", "/home/ana/survey/"])
def test_import_does_not_record_files_without_result_as_blank(
    project, tmp_path, run_cli, prefix, monkeypatch
):
    monkeypatch.setattr("app.workflows.scanning.detection_import.FILES_PER_BATCH", 1)
    directory = tmp_path / "cards" / "ridge_1"
    for seed, stem in enumerate(["blank", "failed", "unlisted"]):
        write_random_image(directory / f"{stem}.jpg", seed)
    for name in ("corrupt.jpg", "clip.mp4"):
        (directory / name).write_bytes(b"not an image")
    (tmp_path / "sheet.csv").write_text("Station,Lat,Lon\nRidge 01,1,2")
    run_cli("field-sheet", project.directory, tmp_path / "sheet.csv")
    path = write_megadetector_file(
        tmp_path,
        {"file": f"{prefix}ridge_1\\failed.jpg", "failure": "Failure image access"},
        *(
            make_entry(f"{prefix}ridge_1\\{name}")
            for name in ("blank.jpg", "corrupt.jpg", "clip.mp4", "missing.jpg")
        ),
    )
    output = run_cli("import", project.directory, path, "--images", directory.parent)
    assert {name: result.status for name, result in get_results_by_path(project).items()} == {
        "ridge_1/blank.jpg": Status.BLANK,
        "ridge_1/corrupt.jpg": Status.FAILED,
    }
    for text in ("1 photo that the file lists", "failed on 1 photo", "2 photos in the", "1 video"):
        assert text in output
    assert list_station_names(project) == ["Ridge 01"]


def test_non_finite_box_fails_only_its_image_and_keeps_privacy(project, tmp_path, run_cli):
    directory = tmp_path / "cards"
    for seed, stem in enumerate("abc"):
        write_random_image(directory / f"{stem}.jpg", seed)

    def import_entries(**categories):
        """Import a box with a NaN for each stem in `categories`, and a blank for the others."""
        entries = {stem: make_entry(f"{stem}.jpg") for stem in "abc"} | {
            stem: make_entry(f"{stem}.jpg", (category, 0.9, [float("nan"), 0, 1, 1]))
            for stem, category in categories.items()
        }
        path = write_megadetector_file(tmp_path, *entries.values())
        output = run_cli("import", project.directory, path, "--images", directory)
        results = sorted(get_results_by_path(project).items())
        return output, [(result.failure, result.may_hold_person) for _, result in results]

    output, states = import_entries(a="2", b="1")
    assert "Could not import the boxes of 2 photos (a.jpg, …)" in output
    assert states == [(INVALID_BOX_FAILURE, True), (INVALID_BOX_FAILURE, False), (None, False)]
    assert import_entries(c="2")[1] == [(None, True), (None, False), (None, True)]


def test_import_of_invalid_file_or_wrong_directory_inserts_no_rows(project, tmp_path, run_cli):
    directory = write_random_image(tmp_path / "images" / "a.jpg").parent

    def get_import_error(path):
        return run_cli("import", project.directory, path, "--images", directory, fails=True)

    path = write_megadetector_file(tmp_path, make_entry("b.jpg"))
    assert "None of the photos" in get_import_error(path)
    assert "no result" in get_import_error(write_megadetector_file(tmp_path))
    path = write_megadetector_file(
        tmp_path, make_entry("a.jpg"), make_entry("b.jpg", ("1", 0.9, [5, 5, 90, 90]))
    )
    assert "a box of b.jpg" in get_import_error(path)
    path.write_text(path.read_text()[:-9])
    assert "not valid JSON" in get_import_error(path)
    for table in (ModelRecord, files.ScanRoot, files.Image):
        assert count_rows(project, table) == 0


def test_imported_box_embedding_matches_scan_embedding(base_predictor, source_directory):
    _, image = read_image(source_directory / "zebra0.jpg")
    frames = [Frame("zebra0.jpg", sha256="", frame_index=0, taken_at=None, image=image)]
    (scanned,) = ModelDetectionSource(base_predictor).detect_frames(frames)
    detections = [
        ImportedDetection(
            record.category,
            record.score,
            record.box.scale_coordinates(1 / image.width, 1 / image.height),
        )
        for record in scanned.detections
    ]
    source = ImportedDetectionSource(
        base_predictor, lambda _: ImportedResult(detections, 0), threshold=0.2
    )
    (imported,) = source.detect_frames(frames)
    actual, expected = (
        np.frombuffer(output.detections[0].embedding, "<f2").astype(float)
        for output in (imported, scanned)
    )
    assert actual @ expected > 0.98
