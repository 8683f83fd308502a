"""Measure the catalogue's size after each of several scans of the same images by a new model.

python -m tests.benchmarks.rescan_growth [IMAGE_COUNT]

The results are synthetic, and are stored through the function that a scan calls.
"""

import argparse
import tempfile
import time
from itertools import batched
from pathlib import Path

from app.catalogue.queries.detections import record_inference
from app.catalogue.queries.models import register_model
from app.domain.models import ModelIdentity
from app.domain.records import Box
from app.domain.scanning import DetectionRecord, ImageDetections, ScannedImage
from app.workflows.project.lifecycle import create_project
from tests.support.factories.surveys import EMBEDDER, make_embedding

SCAN_COUNT = 4
DETECTIONS_PER_IMAGE = 3
IMAGES_PER_COMMIT = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_count", type=int, nargs="?", default=5000)
    image_count = parser.parse_args().image_count
    record = DetectionRecord(Box(1, 1, 9, 9), "animal", 0.5, make_embedding(0, 0).tobytes())
    output = ImageDetections([record] * DETECTIONS_PER_IMAGE, 0.0, EMBEDDER)
    image = ScannedImage(320, 240, None, output)
    with tempfile.TemporaryDirectory() as directory:
        catalogue = create_project(Path(directory, "project")).catalogue
        for scan_number in range(1, SCAN_COUNT + 1):
            start_time = time.process_time()
            identity = ModelIdentity(str(scan_number), "model", "ar-fsod", 0.3)
            for indices in batched(range(image_count), IMAGES_PER_COMMIT, strict=False):
                with catalogue.begin_write() as session:
                    model_id = register_model(session, identity).id
                    for index in indices:
                        record_inference(session, f"{index:064}", model_id, image)
            milliseconds = 1000 * (time.process_time() - start_time) / image_count
            print(
                f"scan {scan_number} of {image_count:,} images | "
                f"{catalogue.path.stat().st_size / 1e6:.1f} MB | {milliseconds:.1f} ms CPU an image"
            )


if __name__ == "__main__":
    main()
