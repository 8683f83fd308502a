import shutil

import pytest

from app.domain.models import ModelIdentity
from app.domain.records import ANIMAL, Box
from app.domain.scanning import DetectionRecord, ImageDetections
from app.workflows.models.loading import load_current_model
from app.workflows.scanning.listing import list_images
from app.workflows.scanning.pending import begin_scan
from app.workflows.scanning.pipeline import ScanPipeline
from app.workflows.scanning.store import ScanStore
from detector import Runtime
from detector.config.model import OREFSDET
from detector.utils.progress import ignore_progress
from tests.support.factories.examples import list_results
from tests.support.helpers import write_random_image

SCORES = {"a.jpg": 0.9, "b.jpg": 0.8, "c.jpg": 0.7}


class FakeDetectionSource:
    def __init__(self):
        self.frame_keys = []

    def detect_frames(self, frames):
        self.frame_keys += [(frame.relative_path, frame.frame_index) for frame in frames]
        return [
            ImageDetections(
                [DetectionRecord(Box(1, 2, 30, 40), ANIMAL, SCORES[frame.relative_path])],
                person_score=0.0,
                embedder="fake",
            )
            for frame in frames
        ]


def run_pipeline(project, directory, runtime):
    """Scan `directory` with a `FakeDetectionSource`. Return the summary and the source."""
    identity = ModelIdentity(digest="digest", name="fake", architecture=OREFSDET, threshold=0.5)
    store = ScanStore(project, identity, load_current_model(project, OREFSDET))
    listing = list_images([directory], ignore_progress)
    source = FakeDetectionSource()
    ScanPipeline(store, lambda _: source).process_listing(
        listing, begin_scan(store, listing), runtime, ignore_progress
    )
    return store.summary, source


@pytest.mark.parametrize("batch_size", [1, 4])
def test_pipeline_stores_first_of_identical_files(project, tmp_path, cpu_runtime, batch_size):
    directory = tmp_path / "images"
    shutil.copy(write_random_image(directory / "a.jpg"), directory / "b.jpg")
    summary, _ = run_pipeline(
        project, directory, Runtime(cpu_runtime.device, batch_size=batch_size)
    )
    assert (summary.scanned_count, summary.already_scanned_count) == (1, 1)
    assert [result.boxes[0].score for result in list_results(project)] == [SCORES["a.jpg"]]


def test_pipeline_detects_only_readable_files_with_new_content(project, tmp_path, cpu_runtime):
    directory = tmp_path / "images"
    path = write_random_image(directory / "a.jpg")
    run_pipeline(project, directory, cpu_runtime)
    shutil.copy(path, directory / "b.jpg")
    write_random_image(directory / "c.jpg", seed=1)
    (directory / "empty.jpg").touch()
    summary, source = run_pipeline(project, directory, cpu_runtime)
    assert source.frame_keys == [("c.jpg", 0)]
    assert summary.failures == [(directory / "empty.jpg", "the file is empty")]
