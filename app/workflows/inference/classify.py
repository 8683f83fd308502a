"""Species classification of one image that is not part of the survey, as a burst of its own."""

from typing import NamedTuple

import torch

from app.domain.models import OutputSpecies
from app.media.images import DecodedImage
from app.workflows.models.crop_embedding import is_crop_embedder_installed
from app.workflows.models.loading import ProjectModel, to_image_tensor
from detector import (
    CropEmbedder,
    EmbeddedDetections,
    Predictor,
    classify_boxes,
    group_boxes,
    select_key_boxes,
    uses_survey,
)
from detector.config.model import ANIMAL
from detector.utils.progress import ProgressCallback


class SpeciesName(NamedTuple):
    species: OutputSpecies
    species_index: int
    score: float
    is_accepted: bool


class ImageClassifier:
    """Names the detections of `predictor` as a scan would. Worker threads may share an instance."""

    def __init__(
        self, project_model: ProjectModel, predictor: Predictor, progress: ProgressCallback
    ) -> None:
        self.predictor = predictor
        self._species = project_model.species
        self._model = project_model.classifier_model
        config = predictor.model.config
        self._is_usable = bool(self._species) and config.embedder == self._model.config.embedder
        uses_crops = self._is_usable and config.uses_crop_embedder and uses_survey(self._model)
        self._crop_embedder = (
            CropEmbedder(predictor.runtime, progress)
            if uses_crops and is_crop_embedder_installed()
            else None
        )

    def classify_animals(
        self, image: DecodedImage, detections: EmbeddedDetections
    ) -> dict[int, SpeciesName]:
        """Return the most probable species of each embedded animal, by index into `detections`."""
        animal_mask = detections.categories[detections.embedded_indices] == ANIMAL
        indices = detections.embedded_indices[animal_mask]
        if not self._is_usable or not len(indices):
            return {}
        embeddings = detections.embeddings[animal_mask]
        burst = torch.zeros_like(indices), detections.scores[indices], embeddings
        key_indices = crop_embeddings = None
        if self._crop_embedder is not None:
            key_indices = select_key_boxes(*burst)
            crop_embeddings = self._crop_embedder.embed_boxes(
                to_image_tensor(image), detections.boxes[indices[key_indices]]
            )
        groups = group_boxes(*burst, key_indices, crop_embeddings)
        predictions = classify_boxes(self._model, embeddings, groups)
        return {
            index: SpeciesName(species, species_index, score, is_accepted)
            for index, species_index, score, is_accepted in zip(
                indices.tolist(),
                predictions.species_indices.tolist(),
                predictions.scores.tolist(),
                predictions.accepted_mask.tolist(),
                strict=True,
            )
            if (species := self._species[species_index])
        }
