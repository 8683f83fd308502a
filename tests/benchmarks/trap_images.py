"""Camera-sized JPEG files for timing: 2 to 12 MP, with one animal in every second file.

The shared camera-trap images are small, so they are enlarged and given sensor noise. They then
cost as much to read and decode as a camera's originals. This needs only numpy and Pillow.
"""

import csv
import json
from collections import Counter
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"
IMAGE_SIZES = [(1920, 1080), (2048, 1536), (2688, 1512), (3264, 2448), (4000, 3000)]
DISTINCT_IMAGE_COUNT = 120
NOISE_AMPLITUDE = 4


def list_source_images():
    """Return the single-animal images, alternating between two datasets, and the blank ones."""
    blanks_directory = DATA_DIRECTORY / "blanks"
    with (blanks_directory / "labels.csv").open(newline="") as file:
        labels = {
            blanks_directory / "images" / row["file"]: row["label"] for row in csv.DictReader(file)
        }
    document = json.loads((DATA_DIRECTORY / "serengeti" / "test.json").read_text())
    box_counts = Counter(box["image_id"] for box in document["annotations"])
    serengeti_paths = [
        DATA_DIRECTORY / "serengeti" / "test" / image["file_name"]
        for image in document["images"]
        if box_counts[image["id"]] == 1
    ]
    nilgai_paths = [path for path, label in labels.items() if label != "blank"]
    animal_paths = [path for path in chain(*zip_longest(serengeti_paths, nilgai_paths)) if path]
    return animal_paths, [path for path, label in labels.items() if label == "blank"]


def write_trap_images(output_directory, image_count, sizes=IMAGE_SIZES):
    """Write `image_count` files, in one camera directory per size, and return their paths.

    Pixels repeat after `DISTINCT_IMAGE_COUNT` files. Appending the index gives each repeat a
    unique checksum, so that a scan does not skip it as a duplicate.
    """
    rng = np.random.default_rng(0)
    paths = []
    source_paths = chain.from_iterable(zip(*map(cycle, list_source_images()), strict=True))
    for index, source_path in enumerate(islice(source_paths, image_count)):
        camera_index = index // 2 % len(sizes)
        content = "empty" if index % 2 else "animal"
        path = output_directory / f"cam{camera_index}" / f"{index:06}-{content}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        paths.append(path)
        if path.exists():
            continue
        if index < DISTINCT_IMAGE_COUNT:
            pixels = np.asarray(Image.open(source_path).convert("RGB").resize(sizes[camera_index]))
            noise_shape = (*pixels.shape[:2], 1)
            noise = rng.integers(-NOISE_AMPLITUDE, NOISE_AMPLITUDE + 1, noise_shape, np.int16)
            Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=85)
        else:
            path.write_bytes(paths[index % DISTINCT_IMAGE_COUNT].read_bytes() + b"%d" % index)
    return paths
