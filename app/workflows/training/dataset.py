"""Assembly of the training set from example images and a diverse sample of review decisions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from app.catalogue.database import Session
from app.catalogue.queries import detections, feedback
from app.catalogue.queries.annotations import list_example_images
from app.catalogue.queries.images import list_manual_boxes
from app.catalogue.queries.species import list_species_counts
from app.domain.records import ExampleImage, ResultBox
from app.workflows.models.loading import normalize_boxes, to_image_tensor
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import Project
from detector import LabeledImage, ReviewFeedback, select_diverse_indices

# An image with only negative labels costs as much to encode as to scan. The newest are used,
# because they show the errors that the model still makes.
MAX_NEGATIVE_IMAGES = 60
# Sizes of the diverse samples drawn from recent review decisions.
MAX_CONFIRMED_PER_SPECIES = 40
MAX_MISCLASSIFIED_PER_SPECIES = 20
MAX_REJECTED = 100
MAX_UNLABELED_EMBEDDINGS = 1000
UNLABELED_SCORE_THRESHOLD = 0.4


@dataclass(frozen=True)
class TrainingSet:
    species_ids: dict[str, int]  # by species name, in the order of the classifier's outputs
    images: list[LabeledImage]
    feedback: ReviewFeedback
    unlabeled_embeddings: Tensor  # (N, D)
    boxes: list[ResultBox]  # the boxes of `images` that have a species, then the confirmed boxes


def build_training_set(project: Project, embedder: str, embedding_size: int) -> TrainingSet | None:
    """Collect the training data of `project`, using only embeddings computed by `embedder`.

    Return None if no species has a box.
    """
    with project.catalogue.begin_read() as session:
        examples = list_example_images(session, project.examples_directory)
        annotations = [list_manual_boxes(session, example.image_id) for example in examples]
        all_species_ids = {species.name: species.id for species in list_species_counts(session)}
    sampler = _FeedbackSampler(project, embedder, embedding_size)
    confirmed_boxes, confirmed_embeddings = sampler.sample_confirmed_boxes(
        [*all_species_ids.values()]
    )
    boxes = [
        box for image_boxes in annotations for box in image_boxes if box.label in all_species_ids
    ] + confirmed_boxes
    labels = {box.label for box in boxes}
    species_ids = {
        name: species_id for name, species_id in all_species_ids.items() if name in labels
    }
    if not species_ids:
        return None
    species_names = list(species_ids)
    images = [
        _build_labeled_image(project, example, image_boxes, species_names)
        for example, image_boxes in zip(examples, annotations, strict=True)
    ]
    negative_images = [
        image
        for image in images
        if not len(image.boxes) and (image.is_blank or image.absent_species)
    ]
    confirmed_species = {
        image_id: [species_names.index(box.label) for box in image_boxes]
        for image_id, image_boxes in groupby(confirmed_boxes, lambda box: box.image_id)
    }
    with project.catalogue.begin_read() as session:
        capture_times = feedback.list_capture_times(session, confirmed_species)
        unlabeled_embeddings = detections.sample_animal_embeddings(
            session, embedder, UNLABELED_SCORE_THRESHOLD, MAX_UNLABELED_EMBEDDINGS
        )
    return TrainingSet(
        species_ids=species_ids,
        images=[image for image in images if len(image.boxes)]
        + negative_images[-MAX_NEGATIVE_IMAGES:],
        feedback=ReviewFeedback(
            confirmed_embeddings=confirmed_embeddings,
            confirmed_species=list(confirmed_species.values()),
            capture_times=capture_times,
            misclassified_embeddings=[
                sampler.sample_negatives(
                    partial(feedback.list_misclassified_detection_ids, species_id=species_id),
                    MAX_MISCLASSIFIED_PER_SPECIES,
                )
                for species_id in species_ids.values()
            ],
            rejected_embeddings=sampler.sample_negatives(
                feedback.list_false_detection_ids, MAX_REJECTED
            ),
        ),
        unlabeled_embeddings=torch.from_numpy(unlabeled_embeddings).view(-1, embedding_size),
        boxes=boxes,
    )


def _build_labeled_image(
    project: Project, example: ExampleImage, annotations: list[ResultBox], species_names: list[str]
) -> LabeledImage:
    boxes = normalize_boxes(
        [annotation.box for annotation in annotations], example.width, example.height
    )
    labels = [annotation.label for annotation in annotations]
    has_species = torch.tensor([label in species_names for label in labels]).bool()
    return LabeledImage(
        load_image=lambda: to_image_tensor(load_image(project, example.image_id)),
        boxes=boxes[has_species],
        species=torch.tensor(
            [species_names.index(label) for label in labels if label in species_names]
        ).long(),
        ignored_boxes=boxes[~has_species],
        is_blank=example.negative_labels.is_blank,
        absent_species=tuple(
            species_names.index(name)
            for name in example.negative_labels.species
            if name in species_names
        ),
        taken_at=example.taken_at,
        # The file name is the checksum. A missing or modified copy bypasses the feature cache.
        cache_key=(
            f"{example.path.name} {example.path.stat().st_mtime_ns}"
            if example.path.is_file()
            else None
        ),
    )


@dataclass(frozen=True)
class _FeedbackSampler:
    project: Project
    embedder: str
    embedding_size: int

    def sample_confirmed_boxes(self, species_ids: list[int]) -> tuple[list[ResultBox], Tensor]:
        """Return confirmed boxes of `species_ids`, sorted by image, and their embeddings (N, D)."""
        samples: list[tuple[ResultBox, Tensor]] = []
        for species_id in species_ids:
            with self.project.catalogue.begin_read() as session:
                boxes = {
                    box.detection_id or 0: box
                    for box in feedback.list_confirmed_boxes(session, species_id)
                }
            detection_ids, embeddings = self._sample_diverse([*boxes], MAX_CONFIRMED_PER_SPECIES)
            samples += zip(
                [boxes[detection_id] for detection_id in detection_ids], embeddings, strict=True
            )
        samples.sort(key=lambda sample: sample[0].image_id)
        return [box for box, _ in samples], torch.cat(
            [torch.zeros(0, self.embedding_size), *(embedding[None] for _, embedding in samples)]
        )

    def sample_negatives(self, query: Callable[[Session], list[int]], count: int) -> Tensor:
        """Return up to `count` embeddings (N, D) of the detections whose ids `query` returns."""
        with self.project.catalogue.begin_read() as session:
            detection_ids = query(session)
        return self._sample_diverse(detection_ids, count)[1]

    def _sample_diverse(self, detection_ids: Sequence[int], count: int) -> tuple[list[int], Tensor]:
        """Return up to `count` dissimilar `detection_ids`, and their embeddings (N, D)."""
        with self.project.catalogue.begin_read() as session:
            embedded_ids, array = detections.load_embeddings(session, detection_ids, self.embedder)
        embeddings = torch.from_numpy(array).view(-1, self.embedding_size)
        indices = select_diverse_indices(embeddings, count)
        return [embedded_ids[index] for index in indices], embeddings[indices]
