"""Synthetic training data: targets, proposals, a VOC dataset, and realistic embeddings."""

import torch
from PIL import Image
from torch.nn import functional

from detector.config.model import ANIMAL, ArFsodConfig
from detector.config.training import DEFAULT_CLASSIFIER_CONFIG
from detector.layers.boxes import rescale_boxes
from detector.models.proposals import Proposals
from detector.structures import Targets
from detector.training.classifier_fit import fit_classifier
from detector.training.support_set import EncodedImage, LabeledImage

EMBEDDING_SIZE = 256


def to_box_tensor(boxes):
    return torch.tensor(boxes, dtype=torch.float).view(-1, 4)


def make_targets(*boxes, categories=None, classes=None, ignored_boxes=()):
    """Build `Targets` from corner lists. By default, every box is an animal of class 0."""
    return Targets(
        boxes=to_box_tensor(boxes),
        categories=torch.tensor(categories or [ANIMAL] * len(boxes), dtype=torch.long),
        classes=torch.tensor(classes or [0] * len(boxes), dtype=torch.long),
        ignored_boxes=to_box_tensor(ignored_boxes),
    )


def make_proposals(*boxes, logits=None, points=None, batch_size=1):
    """Build differentiable `Proposals` with one location of stride 8 for each of `boxes`.

    By default, a location is at its box's center and has a logit of 0.
    """
    corners = to_box_tensor(boxes)
    return Proposals(
        points=torch.tensor(points).float() if points else (corners[:, :2] + corners[:, 2:]) / 2,
        strides=torch.full((len(boxes),), 8.0),
        logits=torch.tensor([logits or [0.0] * len(boxes)] * batch_size, requires_grad=True),
        boxes=corners.repeat(batch_size, 1, 1).requires_grad_(),
    )


def make_labeled_image(image, boxes, *species_indices):
    """Label `image` (3, H, W) with `boxes` (G, 4) in pixels, and a species index for each."""
    relative_boxes = rescale_boxes(boxes, image.shape, (1, 1))
    return LabeledImage(lambda: image, relative_boxes, torch.tensor(species_indices))


def _format_voc_object(name, corners, difficult=0):
    edges = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    box = "".join(f"<{edge}>{value}</{edge}>" for edge, value in edges)
    return (
        f"<object><name>{name}</name><difficult>{difficult}</difficult>"
        f"<bndbox>{box}</bndbox></object>"
    )


def write_voc_dataset(directory):
    """Write `directory`/VOC2007 with one black image whose only white region is a cat's box."""
    root = directory / "VOC2007"
    for name in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (root / name).mkdir(parents=True)
    image = Image.new("RGB", (400, 300))
    image.paste("white", (50, 60, 250, 200))
    image.save(root / "JPEGImages" / "1.jpg")
    objects = [
        _format_voc_object("cat", (51, 61, 250, 200)),
        _format_voc_object("sofa", (1, 1, 400, 300)),
        _format_voc_object("person", (301, 21, 380, 280), difficult=1),
    ]
    (root / "Annotations" / "1.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")
    (root / "ImageSets" / "Main" / "trainval.txt").write_bytes(b"1\r\n")
    return directory


def make_species_sampler(seed, related_sampler=None, similarity=0.0):
    """Return a function that samples embeddings (D,) with a mutual cosine of about 2/3.

    Its `centroid` has a cosine of about `similarity` with that of `related_sampler`.
    """
    generator = torch.Generator().manual_seed(seed)

    def sample_direction():
        return functional.normalize(torch.randn(EMBEDDING_SIZE, generator=generator), dim=0)

    def sample_embedding():
        return functional.normalize(sample_embedding.centroid + 0.7 * sample_direction(), dim=0)

    centroid = sample_direction()
    if related_sampler is not None:
        centroid = similarity * related_sampler.centroid + (1 - similarity**2) ** 0.5 * centroid
    sample_embedding.centroid = centroid
    return sample_embedding


def _make_encoded_image(embeddings, labels, negative_embeddings, is_night=False, is_detected=True):
    seed = int(1e6 * (embeddings.sum() + negative_embeddings.sum()).abs())
    generator = torch.Generator().manual_seed(seed)
    noise = 0.02 * torch.randn(len(embeddings), 4, EMBEDDING_SIZE, generator=generator)
    return EncodedImage(
        labels=labels,
        views=[],
        embeddings=functional.normalize(embeddings[:, None] + noise, dim=2),
        detected_mask=torch.full((len(embeddings),), is_detected),
        negative_embeddings=negative_embeddings,
        scene_descriptor=functional.normalize(torch.randn(48, 32, generator=generator)),
        is_night=is_night,
    )


def make_positive_image(embedding, species_index, taken_at=None, **flags):
    """Build an `EncodedImage` with one box, whose variants are noisy copies of `embedding` (D,)."""
    labels = LabeledImage(None, torch.zeros(1, 4), torch.tensor([species_index]), taken_at=taken_at)
    return _make_encoded_image(embedding[None], labels, torch.zeros(0, EMBEDDING_SIZE), **flags)


def make_negative_image(embedding, **negative_labels):
    """Build an `EncodedImage` without boxes, whose one negative is `embedding` (D,)."""
    labels = LabeledImage(None, torch.zeros(0, 4), torch.zeros(0).long(), **negative_labels)
    return _make_encoded_image(torch.zeros(0, EMBEDDING_SIZE), labels, embedding[None])


def fit_synthetic_classifier(images, species_count, runtime, unlabeled=(), base_classes=None):
    """Fit a seeded classifier to `images`. `unlabeled` is a list of embeddings (D,)."""
    torch.manual_seed(0)
    return fit_classifier(
        images,
        unlabeled_embeddings=torch.stack(unlabeled)
        if unlabeled
        else torch.zeros(0, EMBEDDING_SIZE),
        model_config=ArFsodConfig(species=tuple(map(str, range(species_count)))),
        config=DEFAULT_CLASSIFIER_CONFIG,
        runtime=runtime,
        base_classes=base_classes,
    )
