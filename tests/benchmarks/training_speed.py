"""Time `rarecam train` from a cold start, and again after adding one box.

python -m tests.benchmarks.training_speed

This is the worst case for a given box count: five species, and one box per 3 MP image.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

from PIL import Image

from detector.config.model import MODEL_CONFIG_TYPES
from tests.benchmarks.end_to_end import time_command
from tests.support.helpers import DATA_DIRECTORY, build_coco_document, write_json

IMAGE_SIZE = (2048, 1536)
SPECIES_COUNT = 5


def write_enlarged_birds(output_directory, images_per_species):
    """Write enlarged images, and return a list of (file name, species, bbox) per species."""
    boxes_by_species = defaultdict(list)
    for split in ("pool", "test"):
        document = json.loads((DATA_DIRECTORY / "birds" / f"{split}.json").read_text())
        file_names = {image["id"]: image["file_name"] for image in document["images"]}
        for box in document["annotations"]:
            species_boxes = boxes_by_species[box["category_id"]]
            if len(species_boxes) >= images_per_species:
                continue
            file_name = file_names[box["image_id"]]
            image = Image.open(DATA_DIRECTORY / "birds" / split / file_name).convert("RGB")
            image.resize(IMAGE_SIZE).save(output_directory / f"{split}{file_name}", quality=90)
            scales = [new / old for new, old in zip(IMAGE_SIZE, image.size, strict=True)] * 2
            bbox = [value * scale for value, scale in zip(box["bbox"], scales, strict=True)]
            species_boxes.append((f"{split}{file_name}", f"bird {box['category_id']}", bbox))
    return list(boxes_by_species.values())[:SPECIES_COUNT]


def time_training(project, new_boxes, architecture):
    """Import `new_boxes` into `project`, and return the seconds that training then takes."""
    document = build_coco_document(new_boxes, IMAGE_SIZE)
    label_path = write_json(project.parent / "labels.json", document)
    time_command("import", project, label_path, "--images", project.parent)
    return time_command("train", project, "--model", architecture).seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[5, 30])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        boxes_by_species = write_enlarged_birds(Path(work_directory), max(options.shots) + 1)
        for architecture in MODEL_CONFIG_TYPES:
            for shot_count in options.shots:
                project = Path(work_directory, f"{architecture}-{shot_count}")
                time_command("new", project)
                shots = [box for boxes in boxes_by_species for box in boxes[:shot_count]]
                cold = time_training(project, shots, architecture)
                cached = time_training(project, [boxes_by_species[0][shot_count]], architecture)
                title = f"{architecture}, {shot_count} shots"
                print(f"{title} | {cold:.1f} s | again {cached:.1f} s", flush=True)


if __name__ == "__main__":
    main()
