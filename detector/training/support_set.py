"""The support set: the features that fine-tuning needs, from one decoding of each labeled image.

Shapes: an image has G labeled boxes, with V embeddings of size D each.
"""

import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, box_iou, clip_boxes_to_image
from torchvision.transforms.v2.functional import rgb_to_grayscale

from detector.backbones.base import FeatureMaps
from detector.config.model import ANIMAL, CROP_EMBEDDING_SIZE, MAX_BURST_GAP_SECONDS
from detector.config.training import FineTuneConfig
from detector.data.unlabeled_regions import MATCH_IOU_THRESHOLD, find_unlabeled_regions
from detector.inference.crop_embedder import CropEmbedder
from detector.inference.embedding import EmbeddingRequest
from detector.inference.multiscale import MultiScaleResult, ViewFeatures
from detector.inference.predictor import Predictor
from detector.layers.boxes import (
    flip_boxes,
    jitter_boxes,
    map_boxes_to_window,
    rescale_boxes,
)
from detector.models.checkpoint import compute_model_digest
from detector.models.two_stage import TwoStageDetector
from detector.structures import EmbeddedDetections, Targets
from detector.utils.disk_cache import TensorCache
from detector.utils.progress import ProgressCallback

type CachedFeatures = dict[str, Tensor]

# The rows and columns of a scene descriptor, and the cosine similarity at which two cells match.
SCENE_GRID = (6, 8)
SAME_SCENE_SIMILARITY = 0.85
# The mean range of a pixel's channels, out of 255. Infrared images are gray except for noise and a
# logo.
MAX_INFRARED_CHROMA = 3
# The detections in a negative image that become examples of the survey classifier.
MAX_NEGATIVE_CROPS = 2
# The number of variants from `_embed_augmented_boxes`.
EMBEDDINGS_PER_BOX = 3


@dataclass(frozen=True)
class LabeledImage:
    load_image: Callable[[], Tensor] | None  # None if only its embeddings are available
    boxes: Tensor  # (G, 4) corners, as fractions of the image's width and height
    species: Tensor  # (G,) species indices
    # (I, 4) objects without a species, also as fractions. They must not be trained as background.
    ignored_boxes: Tensor = field(default_factory=lambda: torch.zeros(0, 4))
    # Negative labels: the image is empty, or it does not contain these species indices.
    is_blank: bool = False
    absent_species: tuple[int, ...] = ()
    taken_at: datetime | None = None
    cache_key: str | None = None  # must change whenever the pixels do; None disables caching


@dataclass(frozen=True)
class TrainingView:
    features: FeatureMaps  # the frozen backbone's outputs for one window of an image
    levels: list[Tensor]  # the frozen neck's outputs
    targets: Targets
    support_features: Tensor  # one row per box of `targets`


@dataclass(frozen=True)
class EncodedImage:
    labels: LabeledImage
    views: list[TrainingView]  # empty unless the image is selected for training the detector
    embeddings: Tensor  # (G, V, D); the first of each box's variants is unaugmented
    detected_mask: Tensor  # (G,) the boxes that the base model detects
    negative_embeddings: Tensor  # (M, D) of its detections, if the image has a negative label
    scene_descriptor: Tensor  # (cells of `SCENE_GRID`, C) unit vectors
    is_night: bool | None  # None if the image was not decoded
    # (G + C, E) on the CPU, of the labeled boxes and then of the first C negatives. They are 0
    # without a crop embedder.
    crop_embeddings: Tensor = field(default_factory=lambda: torch.zeros(0, CROP_EMBEDDING_SIZE))


def encode_images(
    images: Sequence[LabeledImage],
    predictor: Predictor,
    config: FineTuneConfig,
    seed: int,
    progress: ProgressCallback,
    cache_directory: Path | None = None,
    crop_embedder: CropEmbedder | None = None,
) -> list[EncodedImage]:
    """Encode `images` with the base model of `predictor`, in order.

    `cache_directory` may be deleted at any time. It retains only the entries that this call used.
    """
    # Each image has an independent seed, so adding an image leaves the other cache entries valid.
    image_seeds = [zlib.crc32(f"{seed} {image.boxes.tolist()}".encode()) for image in images]
    detector_indices = _select_balanced_images(images, image_seeds, config.max_detector_images)
    cache = None if cache_directory is None else TensorCache(cache_directory)
    encoder_key = (
        f"{compute_model_digest(predictor.model)} {predictor.runtime.precision} {predictor.config} "
        f"{config.box_jitter} {config.ignore_score_threshold} {seed} {crop_embedder is not None}"
    )

    def encode_image(index: int) -> EncodedImage:
        labels = images[index]
        with_views = index in detector_indices
        extract_features = partial(
            _extract_features,
            labels,
            predictor,
            crop_embedder,
            config,
            image_seeds[index],
            with_views,
        )
        key = (
            f"{encoder_key} {labels.cache_key!r} {labels.boxes.tolist()} {labels.is_blank} "
            f"{bool(labels.absent_species)} {with_views}"
        )
        tensors = (
            extract_features()
            if cache is None or labels.cache_key is None
            else cache.get_or_create(key, extract_features)
        )
        return _build_encoded_image(labels, tensors, predictor, config)

    encoded_images = []
    with closing(predictor.runtime.map_in_parallel(encode_image, range(len(images)))) as results:
        for encoded_image in results:
            encoded_images.append(encoded_image)
            progress("Reading the examples", len(encoded_images), len(images))
    if cache is not None:
        cache.delete_unused_entries()
    return encoded_images


def _select_balanced_images(
    images: Sequence[LabeledImage], sort_keys: list[int], max_count: int
) -> set[int]:
    """Select up to `max_count` indices, round-robin over the species and the blank images.

    The round-robin order guarantees that a rare species is represented.
    """
    indices_by_species: dict[int | None, list[int]] = {}
    for index in sorted(range(len(images)), key=sort_keys.__getitem__):
        image = images[index]
        for species_index in [None] if image.is_blank else image.species.unique().tolist():
            indices_by_species.setdefault(species_index, []).append(index)
    interleaved = chain(*zip_longest(*indices_by_species.values()))
    return set(list(dict.fromkeys(index for index in interleaved if index is not None))[:max_count])


@torch.no_grad()
def _extract_features(
    labels: LabeledImage,
    predictor: Predictor,
    crop_embedder: CropEmbedder | None,
    config: FineTuneConfig,
    seed: int,
    with_views: bool,
) -> CachedFeatures:
    """Decode the image of `labels` and compute its cache entry, which is independent of species."""
    assert labels.load_image is not None
    image = labels.load_image()
    boxes = rescale_boxes(labels.boxes, (1, 1), image.shape)
    (result,) = predictor.multiscale([image])
    features = predictor.extract_embedding_features(image, result.views[0])
    views = result.views if with_views else []
    animals = result.detections[
        (result.detections.categories == ANIMAL)
        & (result.detections.scores >= predictor.model.config.threshold)
    ]
    channel_range = image[:, ::8, ::8].float().aminmax(dim=0)
    negatives = _embed_negatives(image, result, labels, predictor)
    crop_boxes = torch.cat(
        [boxes, negatives.boxes[negatives.embedded_indices[:MAX_NEGATIVE_CROPS]]]
    )
    tensors = {
        "image_shape": torch.tensor(image.shape),
        "windows": torch.tensor([view.window.tolist() for view in views]),
        "unlabeled_regions": (
            find_unlabeled_regions(result, features, boxes, config.ignore_score_threshold)
            if len(boxes)
            else boxes
        ),
        "embeddings": _embed_augmented_boxes(
            image, features, boxes, predictor, config.box_jitter, seed
        ),
        "detected_mask": (box_iou(boxes, animals.boxes) >= MATCH_IOU_THRESHOLD).any(dim=1),
        "negative_embeddings": negatives.embeddings,
        "crop_embeddings": (
            torch.zeros(len(crop_boxes), CROP_EMBEDDING_SIZE, dtype=torch.float16)
            if crop_embedder is None
            else crop_embedder.embed_boxes(image, crop_boxes)
        ),
        "scene_descriptor": functional.normalize(
            functional.adaptive_avg_pool2d(features, SCENE_GRID).flatten(1).T
        ),
        "is_night": (channel_range.max - channel_range.min).mean() < MAX_INFRARED_CHROMA,
        **{
            f"features {view_index} {stage}": feature_map.permute(0, 2, 3, 1).half()
            for view_index, view in enumerate(views)
            for stage, feature_map in enumerate(view.features)
        },
    }
    # Match the memory layout of a cache hit, since strides can change the rounding of a sum.
    return {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


@torch.no_grad()
def _build_encoded_image(
    labels: LabeledImage, tensors: CachedFeatures, predictor: Predictor, config: FineTuneConfig
) -> EncodedImage:
    def load_tensor(name: str) -> Tensor:
        return tensors[name].to(predictor.runtime.device).float()

    image_shape = tuple(tensors["image_shape"].tolist())
    views = [
        ViewFeatures(
            window,
            [
                load_tensor(f"features {index} {stage}").permute(0, 3, 1, 2)
                for stage in range(len(predictor.feature_spec.channels))
            ],
        )
        for index, window in enumerate(tensors["windows"])
    ]
    targets = Targets(
        boxes=rescale_boxes(labels.boxes, (1, 1), image_shape),
        categories=torch.full_like(labels.species, ANIMAL),
        classes=labels.species,
        ignored_boxes=torch.cat(
            [rescale_boxes(labels.ignored_boxes, (1, 1), image_shape), tensors["unlabeled_regions"]]
        ),
    )
    return EncodedImage(
        labels=labels,
        views=[
            _build_training_view(
                view, predictor.model.detector, targets, config.min_visible_fraction
            )
            for view in views
        ],
        embeddings=load_tensor("embeddings"),
        detected_mask=tensors["detected_mask"],
        negative_embeddings=load_tensor("negative_embeddings"),
        scene_descriptor=tensors["scene_descriptor"],
        is_night=bool(tensors["is_night"]),
        crop_embeddings=tensors["crop_embeddings"],
    )


def _build_training_view(
    view: ViewFeatures,
    detector: TwoStageDetector,
    image_targets: Targets,
    min_visible_fraction: float,
) -> TrainingView:
    """Run the neck on `view`, and map `image_targets` from the image's pixels to the view's.

    A box with less than `min_visible_fraction` of its area inside the view becomes an ignored box.
    """
    size = detector.feature_spec.get_input_size(view.features)
    boxes = map_boxes_to_window(image_targets.boxes, view.window, size)
    clipped_boxes = clip_boxes_to_image(boxes, size)
    visible_mask = box_area(clipped_boxes) >= min_visible_fraction * box_area(boxes)
    targets = Targets(
        boxes=clipped_boxes[visible_mask],
        categories=image_targets.categories[visible_mask],
        classes=image_targets.classes[visible_mask],
        ignored_boxes=torch.cat(
            [
                map_boxes_to_window(image_targets.ignored_boxes, view.window, size),
                boxes[~visible_mask],
            ]
        ),
    ).to(view.features[0].device)
    levels = detector.neck(view.features)
    return TrainingView(
        view.features, levels, targets, detector.extract_support_features(levels, [targets.boxes])
    )


def _embed_augmented_boxes(
    image: Tensor, features: Tensor, boxes: Tensor, predictor: Predictor, jitter: float, seed: int
) -> Tensor:
    """Embed each box unchanged, jittered and flipped, and jittered in low-resolution grayscale.

    The last variant imitates a night image.

    Args:
        image: uint8 (3, H, W).
        features: The embedding backbone's feature map (C, h, w) of `image`.
        boxes: (G, 4) in pixels.
        predictor: Computes the embeddings.
        jitter: The maximum displacement of an edge, as a fraction of the box's side.
        seed: Seeds the jitter.

    Returns:
        Embeddings (G, 3, D).
    """
    height, width = image.shape[1:]
    generator = torch.Generator().manual_seed(seed)

    def sample_boxes() -> Tensor:
        return clip_boxes_to_image(jitter_boxes(boxes, jitter, generator), (height, width))

    detailed_mask = torch.ones(len(boxes), dtype=torch.bool)
    variants = [
        EmbeddingRequest(image, features, boxes, detailed_mask),
        EmbeddingRequest(
            image.flip(2), features.flip(2), flip_boxes(sample_boxes(), width), detailed_mask
        ),
        EmbeddingRequest(
            rgb_to_grayscale(image, num_output_channels=3), features, sample_boxes(), ~detailed_mask
        ),
    ]
    embeddings = predictor.embedder.compute_embeddings(variants)[0]
    return embeddings.unflatten(0, (EMBEDDINGS_PER_BOX, -1)).transpose(0, 1)


def _embed_negatives(
    image: Tensor, result: MultiScaleResult, labels: LabeledImage, predictor: Predictor
) -> EmbeddedDetections:
    """Embed the detections in `image` (3, H, W), or none if it has no negative label."""
    if not labels.is_blank and not labels.absent_species:
        result = MultiScaleResult(result.detections[:0], result.views)
    return predictor.embed_detections([image], [result])[0]


def assign_burst_ids(images: Sequence[EncodedImage]) -> Tensor:
    """Return ids (N,) that group `images` into bursts, whose members are not independent samples.

    Two images are linked if their capture times are close or, where a time is missing, if their
    scenes match. The latter also merges separate visits to one camera, which is conservative.
    """
    seconds = torch.tensor(
        [
            (image.labels.taken_at - datetime.min).total_seconds()
            if image.labels.taken_at
            else torch.nan
            for image in images
        ],
        dtype=torch.float64,
    )
    gaps = (seconds[:, None] - seconds).abs()
    adjacency = gaps <= MAX_BURST_GAP_SECONDS
    if (undated_mask := gaps.isnan()).any():
        cells = torch.stack([image.scene_descriptor for image in images], dim=1)
        match_counts = sum(vectors @ vectors.T >= SAME_SCENE_SIMILARITY for vectors in cells)
        # A quarter of the cells suffices, since the animal may have moved across all the others.
        adjacency |= undated_mask & (match_counts > len(cells) // 4)
    burst_ids = torch.arange(len(images))
    for index, neighbor_mask in enumerate(adjacency):
        burst_ids[torch.isin(burst_ids, burst_ids[neighbor_mask])] = int(burst_ids[index])
    return burst_ids
