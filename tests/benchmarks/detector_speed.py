"""Fine-tuning time, throughput, memory and AP50 of `detector` alone, on a GPU if there is one.

python -m tests.benchmarks.detector_speed

This needs only the dependencies of `detector`, and ../shared/data. It scans 3 MP JPEG files.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from itertools import batched
from pathlib import Path

import torch
from torchvision.io import decode_image
from torchvision.ops import box_convert, box_iou

from detector.config.inference import PrecisionMode
from detector.config.model import AR_FSOD, MODEL_CONFIG_TYPES
from detector.inference.predictor import Predictor
from detector.layers.boxes import rescale_boxes
from detector.models.checkpoint import load_model
from detector.runtime.devices import Runtime
from detector.training.fine_tune import fine_tune
from detector.training.support_set import LabeledImage
from tests.benchmarks.trap_images import DATA_DIRECTORY, write_trap_images

RESOURCES_DIRECTORY = Path(__file__).resolve().parents[2] / "resources"
SAVANNA_DIRECTORY = DATA_DIRECTORY / "savanna"


def read_image(path):
    return decode_image(str(path), mode="RGB")


def read_labeled_images(coco_path, image_directory):
    """Return the species names and the `LabeledImage`s of the COCO file at `coco_path`."""
    document = json.loads(coco_path.read_text())
    category_ids = [category["id"] for category in document["categories"]]
    images = []
    for image in document["images"]:
        annotations = [box for box in document["annotations"] if box["image_id"] == image["id"]]
        xywh = torch.tensor([box["bbox"] for box in annotations]).float()
        boxes = box_convert(xywh, "xywh", "xyxy")
        images.append(
            LabeledImage(
                partial(read_image, image_directory / image["file_name"]),
                rescale_boxes(boxes, (image["height"], image["width"]), (1, 1)),
                torch.tensor([category_ids.index(box["category_id"]) for box in annotations]),
            )
        )
    return [category["name"] for category in document["categories"]], images


def detect_images(predictor, image_loaders):
    """Return (image shape, detections) for each of `image_loaders`."""

    def detect_batch(batch):
        images = [load_image() for load_image in batch]
        shapes = [image.shape for image in images]
        return list(zip(shapes, predictor.detect_objects(images), strict=True))

    batches = batched(image_loaders, predictor.runtime.batch_size, strict=False)
    results = predictor.runtime.map_in_parallel(detect_batch, batches)
    return [result for batch in results for result in batch]


def compute_ap50(predictor, images):
    """Return the mean all-point interpolated AP50 over species, without pycocotools."""
    matches = []
    results = detect_images(predictor, [image.load_image for image in images])
    for image, (shape, detections) in zip(images, results, strict=True):
        predictions = predictor.model.species_classifier(detections.embeddings)
        species = predictions.species_indices.cpu()
        scores = detections.scores[detections.embedded_indices] * predictions.scores.cpu()
        boxes = rescale_boxes(detections.boxes[detections.embedded_indices], shape, (1, 1))
        ious = box_iou(boxes, image.boxes) * (species[:, None] == image.species)
        for row in scores.argsort(descending=True):
            best_iou, gt_index = ious[row].max(dim=0)
            matches.append((float(scores[row]), int(species[row]), bool(best_iou >= 0.5)))
            ious[:, gt_index] *= best_iou < 0.5
    matches.sort(reverse=True)
    areas = []
    gt_counts = torch.cat([image.species for image in images]).bincount()
    for species_index, gt_count in enumerate(gt_counts):
        outcomes = [is_hit for _, index, is_hit in matches if index == species_index]
        hits = torch.tensor(outcomes, dtype=torch.bool)
        precision = hits.cumsum(0) / torch.arange(1, len(hits) + 1)
        areas.append(precision.flip(0).cummax(0).values.flip(0)[hits].sum() / gt_count)
    return 100 * float(sum(areas)) / len(areas)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODEL_CONFIG_TYPES, default=AR_FSOD)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--frames", type=int, default=1000)
    options = parser.parse_args()
    runtime = Runtime.select_device(options.device)
    print(f"{runtime.description}, {runtime.precision}, batch size {runtime.batch_size}")
    base_model = load_model(RESOURCES_DIRECTORY / f"{options.model}-voc.safetensors")
    base_predictor = Predictor(base_model, runtime)
    species, support_images = read_labeled_images(
        SAVANNA_DIRECTORY / "shots" / "k5-draw0.json", SAVANNA_DIRECTORY / "pool"
    )
    for title in ("cold", "warm"):
        start = time.perf_counter()
        model = fine_tune(base_predictor, support_images, species).model
        print(f"fine-tune on 5 shots, {title}: {time.perf_counter() - start:.1f} s")
    predictor = Predictor(model, runtime)
    with tempfile.TemporaryDirectory() as directory:
        paths = write_trap_images(Path(directory), options.frames, [(2048, 1536)])
        image_loaders = [partial(read_image, path) for path in paths]
        detect_images(predictor, image_loaders[: runtime.batch_size * runtime.worker_count])
        start = time.perf_counter()
        detect_images(predictor, image_loaders)
        print(f"scan: {len(paths) / (time.perf_counter() - start):.1f} images/s")
    _, test_images = read_labeled_images(
        SAVANNA_DIRECTORY / "test.json", SAVANNA_DIRECTORY / "test"
    )
    print(f"savanna AP50: {compute_ap50(predictor, test_images):.2f}")
    if runtime.is_cuda:
        print(f"GPU memory without the driver's: {torch.cuda.max_memory_reserved() / 1e9:.2f} GB")
        cpu_predictor = Predictor(model, Runtime.select_device("cpu", PrecisionMode.FP32))
        print(f"savanna AP50 on the CPU: {compute_ap50(cpu_predictor, test_images):.2f}")


if __name__ == "__main__":
    main()
