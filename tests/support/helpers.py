"""Test helpers that depend on neither `app` nor torch."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from PIL import Image

PROJECT_ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = PROJECT_ROOT.parent / "shared" / "data"
# These savanna images show rhinos but are labeled as zebras.
MISLABELED_FILES = ("0000.jpg", "0015.jpg")
# pytest evaluates a string condition only at test setup, which defers the import of torch.
requires_cuda = pytest.mark.skipif(
    "not __import__('torch').cuda.is_available()", reason="needs a CUDA GPU"
)


def require_dataset(name):
    """Return the directory of dataset `name`, or skip the test if it is missing."""
    if not (DATA_DIRECTORY / name).exists():
        pytest.skip(f"needs the real photos in ../shared/data/{name}")
    return DATA_DIRECTORY / name


def write_random_image(path, seed=0, size=(320, 240), **save_options):
    """Write a smooth random image, whose bytes depend only on the arguments, and return `path`."""
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC).save(path, **save_options)
    return path


def build_coco_document(boxes, size=(320, 240)):
    """Return a COCO document for `boxes`, a list of (file name, category name, bbox) tuples."""
    file_names = list(dict.fromkeys(file_name for file_name, _, _ in boxes))
    category_names = list(dict.fromkeys(name for _, name, _ in boxes))
    return {
        "images": [
            {"id": image_id, "file_name": file_name, "width": size[0], "height": size[1]}
            for image_id, file_name in enumerate(file_names, start=1)
        ],
        "categories": [
            {"id": category_id, "name": name}
            for category_id, name in enumerate(category_names, start=1)
        ],
        "annotations": [
            {
                "id": annotation_id,
                "image_id": file_names.index(file_name) + 1,
                "category_id": category_names.index(name) + 1,
                "bbox": list(bbox),
            }
            for annotation_id, (file_name, name, bbox) in enumerate(boxes, start=1)
        ],
    }


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def snapshot_directory(directory):
    """Map each path below `directory` to its bytes, or to False if it is not a file."""
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def list_single_animal_images(species):
    """Return (path, bbox, size) for each savanna pool image with one large box, of `species`."""
    directory = require_dataset("savanna")
    document = json.loads((directory / "pool.json").read_text())
    category_names = {category["id"]: category["name"] for category in document["categories"]}
    images = []
    for image in document["images"]:
        boxes = [box for box in document["annotations"] if box["image_id"] == image["id"]]
        size = image["width"], image["height"]
        is_single = len(boxes) == 1 and category_names[boxes[0]["category_id"]] == species
        is_large = is_single and boxes[0]["area"] > 0.15 * size[0] * size[1]
        if is_large and image["file_name"] not in MISLABELED_FILES:
            images.append((directory / "pool" / image["file_name"], boxes[0]["bbox"], size))
    return images


def assert_single_line_message(message):
    """Assert that `message` is one line ending in a full stop, and return it."""
    assert "\n" not in message
    assert message.endswith(".")
    return message


def create_property_settings(max_examples=60):
    """Return deterministic Hypothesis settings with no deadline."""
    return settings(
        max_examples=max_examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],  # Shrinking a failure takes minutes.
        suppress_health_check=[HealthCheck.too_slow],
    )
