"""Measure the time and peak memory of importing a season's MegaDetector file, and a COCO file.

python -m tests.benchmarks.large_imports WORK_DIRECTORY [--scale FRACTION]

Each file lists millions of images, of which the first `PRESENT_IMAGE_COUNT` exist.
"""

import argparse
import json
import random
import shutil
from pathlib import Path

from app.workflows.project.lifecycle import create_project
from tests.benchmarks.end_to_end import time_command
from tests.support.helpers import write_random_image

MEGADETECTOR_IMAGE_COUNT = 3_000_000
COCO_IMAGE_COUNT = 2_400_000
PRESENT_IMAGE_COUNT = 500
COCO_BOXES_PER_IMAGE = 200
IMAGE_SIZE = (320, 240)


def format_image_path(index):
    return f"site{index // 100_000:02}/cam{index // 10_000:03}/100RECNX/IMG_{index % 10_000:04}.JPG"


def write_document(path, arrays, **fields):
    """Write a JSON object with the iterables `arrays`, followed by `fields`."""
    with path.open("w") as file:
        for ordinal, (key, entries) in enumerate(arrays.items()):
            file.write(f'{"," if ordinal else "{"}"{key}": [')
            for index, entry in enumerate(entries):
                file.write(f"{',' if index else ''}\n{json.dumps(entry)}")
            file.write("]")
        file.write(f", {json.dumps(fields)[1:]}")


def write_megadetector(path, image_count):
    """Write two detections per image on average, with the categories after the images."""
    rng = random.Random(0)
    pool = [
        {
            "category": rng.choice("1111111123"),
            "conf": round(0.01 + 0.98 * rng.random() ** 20, 3),
            "bbox": [round(0.05 + 0.4 * rng.random(), 4) for _ in range(4)],
        }
        for _ in range(1000)
    ]
    images = (
        {
            "file": f"D:/survey/{format_image_path(index)}",
            "detections": rng.choices(pool, k=index % 5),
        }
        for index in range(image_count)
    )
    categories = {"1": "animal", "2": "person", "3": "vehicle"}
    write_document(
        path, {"images": images}, detection_categories=categories, info={"detector": "md_v5a.pt"}
    )


def write_coco(path, image_count):
    """Write a label for each image, and boxes for the present ones, before the images."""

    def format_id(index):
        return f"{index * 2654435761 % 2**32:08x}-23d2-11e8-a6a3-ec086b02610b"

    def iterate_annotations():
        for index in range(image_count):
            entry = {"id": f"a{format_id(index)}", "image_id": format_id(index), "category_id": 1}
            yield entry | {"sequence_level_annotation": True}
            for box_index in range(COCO_BOXES_PER_IMAGE if index < PRESENT_IMAGE_COUNT else 0):
                yield entry | {"bbox": [box_index % 20 * 16, box_index // 20 * 24, 15, 23]}

    images = (
        {
            "id": format_id(index),
            "file_name": format_image_path(index),
            "width": IMAGE_SIZE[0],
            "height": IMAGE_SIZE[1],
            "datetime": "2026-03-02 10:00:00",
            "location": index // 10_000,
            "seq_id": format_id(index // 3),
            "frame_num": index % 3,
        }
        for index in range(image_count)
    )
    arrays = {"annotations": iterate_annotations(), "images": images}
    write_document(path, arrays, categories=[{"id": 1, "name": "okapi"}])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="fraction of the image counts")
    arguments = parser.parse_args()
    directory = arguments.work_directory.resolve()
    for index in range(PRESENT_IMAGE_COUNT):
        write_random_image(directory / "cards" / format_image_path(index), index, IMAGE_SIZE)
    for name, write_file, full_count in (
        ("megadetector", write_megadetector, MEGADETECTOR_IMAGE_COUNT),
        ("coco", write_coco, COCO_IMAGE_COUNT),
    ):
        image_count = round(full_count * arguments.scale)
        path = directory / f"{name}{image_count}.json"
        if not path.exists():
            write_file(path, image_count)
        shutil.rmtree(directory / name, ignore_errors=True)
        project = create_project(directory / name)
        seconds, peak_gb = time_command(
            "import", project.directory, path, "--images", directory / "cards"
        )
        print(
            f"{name} | {image_count:,} images | {path.stat().st_size / 1e6:,.0f} MB | "
            f"{seconds:.0f} s | {peak_gb:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
