import shutil

import pytest
import torch
from PIL import Image
from sqlalchemy import select

from app.catalogue.tables.detections import Detection
from app.catalogue.tables.models import Embedding
from app.domain.filters import ResultFilter
from app.domain.records import Box, Status
from app.errors import Cancelled, UserError
from app.workflows.annotation.boxes import add_box
from app.workflows.annotation.examples import add_example_images
from app.workflows.annotation.species import add_species
from app.workflows.export.results import export_results
from app.workflows.models.registry import get_default_architecture
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import create_project
from app.workflows.scanning.listing import list_images
from app.workflows.scanning.scan import estimate_scan_time, scan_directories
from detector import Predictor, Runtime
from detector.config.inference import Precision
from detector.config.model import AR_FSOD, OREFSDET
from detector.utils.progress import ignore_progress
from tests.support.factories.examples import list_results
from tests.support.helpers import snapshot_directory, write_random_image

ALL_SCORES = ResultFilter(threshold=0)


@pytest.fixture
def scan_root(tmp_path):
    """A directory with two camera directories, each containing one image."""
    root = tmp_path / "cards"
    for index in range(2):
        write_random_image(root / f"site{index}" / "DCIM" / "100RECNX" / "a.JPG", seed=index)
    return root


def write_images(directory, count):
    for index in range(count):
        write_random_image(directory / f"{index}.jpg", seed=index)
    return directory


def test_scan_records_every_file_and_modifies_none(project, scan_root, cpu_runtime):
    for name in ("empty1.jpg", "empty2.jpg", "clip.avi"):
        (scan_root / name).touch()
    snapshot = snapshot_directory(scan_root)
    summary = scan_directories(project, [scan_root], cpu_runtime)
    assert (summary.scanned_count, len(summary.failures), summary.video_count) == (2, 2, 1)
    assert [
        (result.relative_path, result.station, result.failure) for result in list_results(project)
    ] == [
        ("empty1.jpg", "cards", "the file is empty"),
        ("empty2.jpg", "cards", "the file is empty"),
        ("site0/DCIM/100RECNX/a.JPG", "site0", None),
        ("site1/DCIM/100RECNX/a.JPG", "site1", None),
    ]
    assert snapshot_directory(scan_root) == snapshot


def test_scan_deduplicates_copies_and_subdirectories(project, scan_root, tmp_path, cpu_runtime):
    copy = shutil.copytree(scan_root, tmp_path / "copy")
    (scan_root / "site0" / "empty.jpg").touch()
    scan_directories(project, [scan_root], cpu_runtime)
    expected = list_results(project)
    summary = scan_directories(project, [scan_root, scan_root / "site0", copy], cpu_runtime)
    assert summary.scanned_count == 0
    assert list_results(project) == expected


def test_scan_of_reused_path_adds_image_and_keeps_old_annotations(project, tmp_path, cpu_runtime):
    path = write_random_image(tmp_path / "images" / "IMG_0001.JPG", seed=1)
    (image_id,) = add_example_images(project, [path]).image_ids
    add_species(project, "okapi")
    add_box(project, image_id, "okapi", Box(1, 2, 30, 40))
    scan_directories(project, [path.parent], cpu_runtime)
    write_random_image(path, seed=2)
    scan_directories(project, [path.parent], cpu_runtime)
    old_result, new_result = list_results(project, ResultFilter(threshold=1))
    assert [box.label for box in old_result.boxes] == ["okapi"]
    assert new_result.boxes == ()
    shutil.rmtree(project.examples_directory)
    with pytest.raises(UserError, match="no longer at"):
        load_image(project, old_result.image_id)


def test_scan_of_moved_directory_makes_images_loadable(project, scan_root, cpu_runtime):
    scan_directories(project, [scan_root], cpu_runtime)
    scan_directories(project, [scan_root.rename(scan_root.with_name("moved"))], cpu_runtime)
    widths = [load_image(project, result.image_id).width for result in list_results(project)]
    assert widths == [320, 320]


def test_scan_retries_failed_file(project, tmp_path, cpu_runtime):
    path = tmp_path / "images" / "a.jpg"
    path.parent.mkdir()
    path.touch()
    scan_directories(project, [path.parent], cpu_runtime)
    write_random_image(path)
    scan_directories(project, [path.parent], cpu_runtime)
    assert [result.failure for result in list_results(project)] == [None]


def test_cancelled_scan_commits_progress_and_resumes_to_same_results(
    project, tmp_path, cpu_runtime
):
    def cancel_after_two_images(stage, done, total):
        if stage == "Scanning" and done == 2:
            raise Cancelled

    directory = write_images(tmp_path / "images", 5)
    with pytest.raises(Cancelled):
        scan_directories(project, [directory], cpu_runtime, cancel_after_two_images)
    assert len(list_results(project)) == 2
    assert scan_directories(project, [directory], cpu_runtime).scanned_count == 3
    reference_project = create_project(tmp_path / "reference")
    scan_directories(reference_project, [directory], cpu_runtime)
    assert list_results(project, ALL_SCORES) == list_results(reference_project, ALL_SCORES)


def test_scan_raises_on_disconnected_drive_and_records_no_failures(project, tmp_path, cpu_runtime):
    directory = write_images(tmp_path / "images", 30)

    def disconnect_drive(stage, done, total):
        if stage == "Scanning" and done == 1:
            directory.rename(tmp_path / "disconnected")

    with pytest.raises(UserError, match="Reconnect"):
        scan_directories(project, [directory], cpu_runtime, disconnect_drive)
    assert list_results(project)
    assert Status.FAILED not in {result.status for result in list_results(project)}


def test_scan_with_base_model_stores_animals_and_embeddings(project, source_directory, cpu_runtime):
    scan_directories(project, [source_directory], cpu_runtime)
    results = list_results(project)
    assert [result.boxes[0].label for result in results] == ["animal"] * 4
    query = select(Detection.score, Embedding.vector).outerjoin(Embedding)
    with project.catalogue.begin_read() as session:
        rows = session.execute(query.order_by(Detection.score.desc())).all()
    visible_count = sum(len(result.boxes) for result in results)
    assert {len(row.vector) for row in rows[:visible_count]} == {2 * 768}
    assert rows[-1].score >= 0.01


def test_scan_stores_boxes_in_upright_full_resolution_pixels(
    project, source_directory, tmp_path, cpu_runtime
):
    directory = tmp_path / "sizes"
    directory.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(source_directory / "zebra0.jpg") as image:
        image.save(directory / "a.jpg")
        enlarged = image.resize((6 * image.width, 6 * image.height))
        enlarged.rotate(90, expand=True).save(directory / "b.jpg", exif=exif)
    scan_directories(project, [directory], cpu_runtime)
    original_box, enlarged_box = (
        result.boxes[0].box.scale_coordinates(1 / result.width, 1 / result.height)
        for result in list_results(project)
    )
    assert enlarged_box.corners == pytest.approx(original_box.corners, abs=0.06)


def test_cancelled_export_of_scan_keeps_previous_file(project, scan_root, tmp_path, cpu_runtime):
    def cancel_job(stage, done, total):
        raise Cancelled

    scan_directories(project, [scan_root], cpu_runtime)
    output_path = tmp_path / "exports" / "results.csv"
    output_path.parent.mkdir()
    output_path.write_text("previous")
    with pytest.raises(Cancelled):
        export_results(project, output_path, "csv", progress=cancel_job, overwrite=True)
    assert snapshot_directory(output_path.parent) == {output_path: b"previous"}


def test_export_does_not_overwrite_scanned_image_or_catalogue(project, scan_root, cpu_runtime):
    scan_directories(project, [scan_root], cpu_runtime)
    for protected_path in (list_results(project)[0].path, project.catalogue.path):
        contents = protected_path.read_bytes()
        with pytest.raises(UserError, match="Cannot write"):
            export_results(project, protected_path, "csv", overwrite=True)
        assert protected_path.read_bytes() == contents


def test_scan_resumes_after_gpu_out_of_memory(project, tmp_path, cpu_runtime, monkeypatch):
    directory = write_images(tmp_path / "images", 7)
    (directory / "1 empty.jpg").touch()
    reference_project = create_project(tmp_path / "reference")
    scan_directories(reference_project, [directory], cpu_runtime)
    has_gpu_memory = iter([True])

    class OutOfMemoryPredictor(Predictor):
        """Runs on the CPU, and raises from the second batch on if created for a CUDA runtime."""

        def __init__(self, model, runtime, progress):
            super().__init__(model, cpu_runtime, progress)
            self.is_cuda = runtime.is_cuda

        def detect_objects(self, images):
            if self.is_cuda and not next(has_gpu_memory, False):
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return [Predictor.detect_objects(self, [image])[0] for image in images]

    monkeypatch.setattr("app.workflows.scanning.scan.Predictor", OutOfMemoryPredictor)
    monkeypatch.setattr(Runtime, "worker_count", 1)
    cuda_runtime = Runtime(torch.device("cuda"), Precision.FP16, batch_size=4)
    summary = scan_directories(project, [directory], cuda_runtime)
    assert (summary.scanned_count, summary.already_scanned_count) == (7, 0)
    assert len(summary.failures) == 1
    assert list_results(project, ALL_SCORES) == list_results(reference_project, ALL_SCORES)


def test_scan_defaults_to_architecture_of_last_scan(project, source_directory, cpu_runtime):
    scan_directories(project, [source_directory], cpu_runtime, architecture=OREFSDET)
    assert scan_directories(project, [source_directory], cpu_runtime).already_scanned_count == 4
    for architecture in (AR_FSOD, OREFSDET):
        scan_directories(project, [source_directory], cpu_runtime, architecture=architecture)
        assert get_default_architecture(project) == architecture


def test_estimate_scan_time_counts_pending_images_and_writes_nothing(
    project, source_directory, cpu_runtime
):
    scan_directories(project, [source_directory], cpu_runtime, architecture=OREFSDET)
    (source_directory / "empty.jpg").touch()
    snapshot = snapshot_directory(project.directory)
    listing = list_images([source_directory], ignore_progress)
    estimates = [
        estimate_scan_time(project, listing, architecture, cpu_runtime, ignore_progress)
        for architecture in (AR_FSOD, OREFSDET)
    ]
    assert [estimate.image_count for estimate in estimates] == [5, 1]
    assert all(estimate.seconds > 0 for estimate in estimates)
    assert snapshot_directory(project.directory) == snapshot
