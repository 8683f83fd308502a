"""Privacy flags, categories and blanks, from a detector alone and with the category classifier.

python -m tests.benchmarks.categories VOC_TEST_DIRECTORY KAROO_DIRECTORY
"""

import argparse
import random
from functools import partial
from pathlib import Path

import torch

from app.workflows.models.loading import load_base_model
from detector.config.model import (
    ANIMAL,
    MODEL_CONFIG_TYPES,
    OREFSDET,
    PERSON,
    PRIVACY_SCORE_THRESHOLD,
)
from detector.data.voc import CLASS_CATEGORIES, read_voc
from detector.inference.predictor import Predictor
from detector.runtime.devices import Runtime
from tests.benchmarks.karoo_scoring import KAROO_DIRECTORY
from tests.benchmarks.voc_protocol import load_image_tensor
from tests.support.helpers import DATA_DIRECTORY, read_csv

# Settings are chosen on these cameras, so they are not scored.
DEVELOPMENT_CAMERAS = ("B01", "E02")
MEASURES = ("private", "any box", "animal box", "person box")


def list_image_sets(options):
    """Return the image paths of each set, by name."""
    voc_paths = [
        image.path
        for image in read_voc(options.voc_directory, "test")
        if ((CLASS_CATEGORIES[image.classes] == PERSON) & ~image.difficult).any()
    ]
    karoo_rows = read_csv(KAROO_DIRECTORY / "labels.csv")
    random.Random(0).shuffle(karoo_rows)
    karoo_paths = {True: [], False: []}
    for row in karoo_rows:
        if not row["file"].startswith(DEVELOPMENT_CAMERAS):
            karoo_paths[bool(row["species"])].append(options.karoo_directory / row["file"])
    blanks_paths = {True: [], False: []}
    for row in read_csv(DATA_DIRECTORY / "blanks" / "labels.csv"):
        blanks_paths[row["label"] != "blank"].append(DATA_DIRECTORY / "blanks/images" / row["file"])
    return {
        "VOC test, people": voc_paths,
        "karoo, wildlife": karoo_paths[True],
        "karoo, empty": karoo_paths[False],
        "blanks, animals": blanks_paths[True],
        "blanks, empty": blanks_paths[False],
    }


def measure_detections(detections, threshold):
    """Return a boolean for each of `MEASURES`."""
    categories = detections.categories[detections.scores >= threshold].tolist()
    is_private = bool((detections.person_scores >= PRIVACY_SCORE_THRESHOLD).any())
    return is_private, bool(categories), ANIMAL in categories, PERSON in categories


@torch.inference_mode()
def measure_image(predictor, path):
    """Return `MEASURES` for the detector's own output, and then for the final detections."""
    image = load_image_tensor(path)
    (result,) = predictor.multiscale([image])
    (detections,) = predictor.embed_detections([image], [result])
    threshold = predictor.model.config.threshold
    return [measure_detections(item, threshold) for item in (result.detections, detections)]


def format_row(name, measurements):
    before, after = torch.tensor(measurements).sum(dim=0).tolist()
    cells = map("{} {} -> {}".format, MEASURES, before, after, strict=True)
    return " | ".join([f"{name}: {len(measurements)} images", *cells])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("voc_directory", "karoo_directory"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--images", type=int, default=300, help="use the first N of each set")
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=OREFSDET)
    options = parser.parse_args()
    predictor = Predictor(load_base_model(options.model), Runtime.select_device())
    for name, paths in list_image_sets(options).items():
        measurements = predictor.runtime.map_in_parallel(
            partial(measure_image, predictor), paths[: options.images]
        )
        print(format_row(name, [*measurements]), flush=True)


if __name__ == "__main__":
    main()
