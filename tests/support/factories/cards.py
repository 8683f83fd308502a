"""Camera cards of tiny images, and a scan of them that runs no network."""

import io
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pytest
from PIL import ExifTags, Image

from app.catalogue.history import History
from app.catalogue.index.snapshot import SnapshotCache
from app.domain.models import ModelIdentity
from app.domain.records import ANIMAL, Box
from app.domain.scanning import DetectionRecord, ImageDetections
from app.workflows.models.loading import load_current_model
from app.workflows.project.lifecycle import create_project
from app.workflows.scanning.listing import list_images
from app.workflows.scanning.pending import begin_scan, close_listing
from app.workflows.scanning.pipeline import ScanPipeline
from app.workflows.scanning.store import ScanStore
from app.workflows.survey.deployment_table import list_deployment_rows
from detector import Runtime
from detector.config.model import OREFSDET
from detector.utils.progress import ignore_progress
from tests.support.factories.examples import list_results

BLACK = None  # as a seed
_IDENTITY = ModelIdentity(digest="digest", name="fake", architecture=OREFSDET, threshold=0.5)
_XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"


def get_time(day):
    """Return 10:00 on `day`, where 1 is 1 March 2026."""
    return datetime(2026, 2, 28, 10) + timedelta(days=day)


def encode_image(seed, time=None, serial_number=None, image_format="JPEG", description=None):
    shape = 48, 64, 3
    pixels = (
        np.zeros(shape) if seed is BLACK else np.random.default_rng(seed).uniform(0, 255, shape)
    )
    tags = {
        ExifTags.Base.DateTimeOriginal: time and f"{time:%Y:%m:%d %H:%M:%S}",
        ExifTags.Base.BodySerialNumber: serial_number,
        ExifTags.Base.UserComment: description,
    }
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {tag: value for tag, value in tags.items() if value}
    buffer = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(buffer, image_format, exif=exif.tobytes())
    return buffer.getvalue()


def add_xmp_tag(path, text="okapi"):
    """Insert an XMP segment in the JPEG at `path`, as digiKam does."""
    data, payload = path.read_bytes(), _XMP_HEADER + text.encode()
    path.write_bytes(data[:2] + b"\xff\xe1" + (len(payload) + 2).to_bytes(2) + payload + data[2:])


@cache
def _create_template(directory):
    project = create_project(directory)
    return project, project.catalogue.path.read_bytes()


@pytest.fixture(name="project")
def reset_project(tmp_path_factory):
    """An empty project that reuses one `Catalogue`, whose statements are then compiled once."""
    template, content = _create_template(tmp_path_factory.getbasetemp() / "reused")
    catalogue = template.catalogue
    catalogue.path.write_bytes(content)
    return replace(template, history=History(catalogue), snapshot_cache=SnapshotCache(catalogue))


class CardScanner:
    """Writes files under `directory`, and scans them into `project` with one box in each."""

    _model = None  # the base model, which is the same for every project

    def __init__(self, project, directory):
        self.project = project
        self.directory = directory
        self.detected_paths = []  # by the latest scan
        self._seed = 1000

    def write_file(self, path, data):
        path = self.directory / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def write_card(self, directory, days=(2, 7), serial_number=None, first_number=1):
        """Write a distinct image for each of `days` (None: undated), and return their paths."""
        paths = []
        for number, day in enumerate(days, start=first_number):
            self._seed += 1
            data = encode_image(self._seed, day and get_time(day), serial_number)
            paths.append(self.write_file(f"{directory}/IMG_{number:04}.JPG", data))
        return paths

    def move_path(self, old_path, new_path):
        (self.directory / new_path).parent.mkdir(parents=True, exist_ok=True)
        return (self.directory / old_path).rename(self.directory / new_path)

    def detect_frames(self, frames):
        self.detected_paths += [frame.relative_path for frame in frames]
        detection = DetectionRecord(Box(1, 2, 30, 40), ANIMAL, 0.9)
        return [ImageDetections([detection], person_score=0.0, embedder="fake") for _ in frames]

    def scan_directories(self, *names, progress=ignore_progress):
        CardScanner._model = CardScanner._model or load_current_model(self.project, OREFSDET)
        self.detected_paths = []
        store = ScanStore(self.project, _IDENTITY, self._model)
        listing = list_images([self.directory / name for name in names], ignore_progress)
        runtime = Runtime.select_device("cpu")
        ScanPipeline(store, lambda _: self).process_listing(
            listing, begin_scan(store, listing), runtime, progress
        )
        close_listing(self.project)
        return store.summary

    def get_stations(self):
        """Return the station of each file, by its path under `directory`."""
        return {
            result.path.relative_to(self.directory).as_posix(): result.station
            for result in list_results(self.project)
        }

    def count_images(self):
        """Return the station and the image count of each row of the deployment table."""
        return [(row.station, row.image_count) for row in list_deployment_rows(self.project)]
