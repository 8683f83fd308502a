"""Pointing and deletion metrics of Grad-CAM on karoo, beside those of a simpler baseline.

python -m tests.benchmarks.heatmaps FRAMES_DIRECTORY WORK_DIRECTORY

The directories are those of `tests.benchmarks.karoo`. The model learns five shots of each species
of one split, and explains model-labelled boxes from other bursts. Tune settings with
--split development, never on the test species.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import torch
from torch.nn import functional
from torchvision.ops import box_convert, box_iou, clip_boxes_to_image

from app.workflows.models.loading import load_current_model
from app.workflows.project.lifecycle import open_project
from detector import CropEmbedder, Predictor, Runtime, predict_probabilities
from detector.backbones.dinov2 import to_feature_map
from detector.config.model import AR_FSOD
from detector.inference import embedding, grad_cam
from detector.inference.multiscale import ViewFeatures
from detector.layers.boxes import compute_side_lengths, crop_to_window, map_boxes_to_window
from tests.benchmarks import karoo_caching
from tests.benchmarks.karoo import get_shots_path, read_shots
from tests.benchmarks.karoo_projects import ProjectCopy, scan_once
from tests.benchmarks.karoo_scoring import SPECIES_BY_SPLIT, Survey
from tests.benchmarks.voc_protocol import load_image_tensor
from tests.support.helpers import write_json

MASKED_FRACTION = 0.2
MASK_GRAY_LEVEL = 115
# In a tight box, any peak hits. A loose one is this much wider and taller, and off center.
LOOSE_BOX_MARGIN = 0.6
DETAILED_MASK = torch.tensor([True])


def compute_baseline(predictor, result, image, box, target):
    """Explain score x probability, from locally averaged gradients at the last block's input.

    `result` is the differentiable `MultiScaleResult` of `image`.
    """
    ious = box_iou(box[None], result.detections.boxes.detach())[0]
    is_detected = (ious >= grad_cam.SAME_DETECTION_IOU).any()
    score = result.detections.scores[ious.argmax()] if is_detected else 1
    backbone = predictor.embedder.crop_backbone
    crops = torch.stack(embedding.extract_crops(image, box[None], DETAILED_MASK))
    encoder = backbone.encoder
    tokens, _ = encoder.run_until_last_attention(crops, backbone.get_position_embeddings(crops))
    features = to_feature_map(tokens[:, 1:], crops).requires_grad_()
    tokens = torch.cat([tokens[:, :1], features.flatten(2).mT], dim=1)
    tokens = encoder.run_from_last_attention(tokens, encoder.vit.blocks[-1].norm1(tokens))
    pooled = predictor.feature_spec.get_embedding_features(result.views[0].features)
    vector = predictor.embedder.combine_vectors(
        [embedding.EmbeddingRequest(image, pooled, box[None], DETAILED_MASK)],
        embedding.pool_crop_tokens(tokens[:, :1], crops),
    )
    window = embedding.compute_crop_windows(image, box[None])[0]
    views = [*result.views, ViewFeatures(window, [features])]
    windows = iter(view.window for view in views)

    def compute_map(activations, gradients):
        grid_box = map_boxes_to_window(box[None], next(windows), gradients.shape[1:])
        size = 3 if compute_side_lengths(grid_box).min() < 6 else 5
        weights = functional.avg_pool2d(gradients, size, stride=1, padding=size // 2)
        return (weights * activations).sum(dim=0).relu()

    probability = target.classifier.predict_probabilities(vector)[0, target.species_index]
    return grad_cam.render_heatmap(score * probability, views, image, compute_map)


class Benchmark:
    def __init__(self, project):
        runtime = Runtime.select_device("cpu").to_fp32()
        self.model = load_current_model(project)
        self.predictor = Predictor(self.model.model, runtime)
        self.crop_embedder = CropEmbedder(runtime)
        self.rows = defaultdict(list)  # by method

    def measure_box(self, image, gt_box, species, generator):
        index = [output.name for output in self.model.species].index(species)
        target = grad_cam.SpeciesTarget(self.model.get_classifier(self.predictor), index)
        offsets, margins = torch.rand(2, generator=generator), gt_box[2:] - gt_box[:2]
        loose_box = gt_box + LOOSE_BOX_MARGIN * torch.cat([-offsets, 1 - offsets]) * margins.repeat(
            2
        )
        loose_box = clip_boxes_to_image(loose_box, image.shape[1:])
        methods = {
            "random": lambda box: sample_random_heatmap(image, box, generator),
            "baseline": lambda box: compute_baseline(
                self.predictor, *self.predictor.multiscale([image]), image, box, target
            ),
            "grad-cam": lambda box: grad_cam.compute_grad_cam(self.predictor, image, box, target),
        }
        probability = self.compute_probability(image, gt_box, index)
        for name, compute_heatmap in methods.items():
            heatmap = compute_heatmap(gt_box)
            masked = self.compute_probability(mask_image(image, gt_box, heatmap), gt_box, index)
            self.rows[name].append(
                measure_pointing(heatmap, gt_box, "tight")
                | measure_pointing(compute_heatmap(loose_box), gt_box, "loose")
                | {
                    "probability lost": float(probability - masked),
                    "log-odds lost": float(probability.logit() - masked.logit()),
                }
            )

    def compute_probability(self, image, box, species_index):
        """Return the probability that the window would show, if `box` were a burst of its own."""
        vectors = [
            self.predictor.embed_box(image, box)[None],
            self.crop_embedder.embed_boxes(image, box[None]),
        ]
        return predict_probabilities(self.model.classifier_model, torch.hstack(vectors))[
            0, species_index
        ]

    def print_results(self):
        for name, rows in self.rows.items():
            print(f"{name} ({len(rows)} boxes), mean and standard error:")
            for metric in rows[0]:
                values = torch.tensor([row[metric] for row in rows])
                print(f"  {metric}: {values.mean():.3f} ± {values.std() / len(rows) ** 0.5:.3f}")


def sample_random_heatmap(image, box, generator):
    """Return smooth noise in `box`. Masking isolated pixels would occlude nothing."""
    heatmap = torch.zeros(1, *image.shape[1:])
    region = crop_to_window(heatmap, box.long())
    noise = torch.rand(1, 1, 4, 4, generator=generator)
    region += functional.interpolate(noise, region.shape[1:], mode="bicubic")[0].clamp_min(0)
    return heatmap[0]


def mask_image(image, box, heatmap):
    masked_image = image.clone()
    saliency = crop_to_window(heatmap[None], box.long())[0]
    indices = saliency.flatten().topk(round(MASKED_FRACTION * saliency.numel())).indices
    rows, columns = torch.unravel_index(indices, saliency.shape)
    crop_to_window(masked_image, box.long())[:, rows, columns] = MASK_GRAY_LEVEL
    return masked_image


def measure_pointing(heatmap, gt_box, title):
    inside = crop_to_window(heatmap[None], gt_box.long())
    return {
        f"{title} box: peak in the true box": float(inside.max() == heatmap.max() > 0),
        f"{title} box: heat in the true box": float((inside.sum() / heatmap.sum()).nan_to_num()),
    }


def train_once(options):
    """Return a scan of karoo that is trained on the species of `options.split`."""
    directory = options.work_directory / f"heatmaps-{options.split}"
    if not any(directory.glob("project/models/*.survey.*")):
        scan_directory = scan_once(options.work_directory / AR_FSOD, options.frames_directory)
        project = ProjectCopy(scan_directory, directory)
        document = json.loads(get_shots_path(5, 0).read_text())
        names = SPECIES_BY_SPLIT[options.split]
        document["categories"] = [item for item in document["categories"] if item["name"] in names]
        shots_path = write_json(directory / "split.json", document)
        project.train_species(shots_path, options.frames_directory)
    return open_project(directory / "project")


def select_boxes(species, count):
    """Return up to `count` boxes of `species`, from distinct bursts that gave no training shot."""
    burst_indices = Survey().burst_indices
    used_indices = {burst_indices[box.image_id] for box in read_shots(5, 0)}
    boxes = {
        burst_indices[box.image_id]: box
        for box in read_shots(10, 1) + read_shots(10, 2)
        if box.class_name == species and burst_indices[box.image_id] not in used_indices
    }
    return [*boxes.values()][:count]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--split", choices=SPECIES_BY_SPLIT, default="test")
    parser.add_argument("--boxes", type=int, default=4, help="for each species")
    options = parser.parse_args()
    karoo_caching.memoize_crop_embeddings(options.work_directory / "crops")
    karoo_caching.memoize_example_features(options.work_directory / "examples")
    benchmark = Benchmark(train_once(options))
    backbone = benchmark.predictor.engine.backbone
    # Each image's views pass through the backbone several times.
    backbone.run_frozen_layers = memoize_by_pixels(backbone.run_frozen_layers)
    generator = torch.Generator().manual_seed(0)
    for species in SPECIES_BY_SPLIT[options.split]:
        for box in select_boxes(species, options.boxes):
            image = load_image_tensor(options.frames_directory / box.image_id)
            gt_box = box_convert(torch.tensor(box.xywh).float(), "xywh", "xyxy")
            benchmark.measure_box(image, gt_box, species, generator)
    benchmark.print_results()


def memoize_by_pixels(function):
    outputs = {}

    def call_memoized(pixels):
        if (key := karoo_caching.hash_crop(pixels)) not in outputs:
            outputs[key] = function(pixels)
        return [output.clone() for output in outputs[key]]

    return call_memoized


if __name__ == "__main__":
    main()
