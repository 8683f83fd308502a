"""Model loading, and conversion between the application's images and boxes and tensors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import as_file, files
from pathlib import Path

import torch
from torch import Tensor

from app.catalogue.queries.detections import EMBEDDING_DTYPE
from app.catalogue.queries.models import (
    find_current_model_id,
    get_model_identity,
    get_output_species,
)
from app.domain.models import ModelIdentity, OutputSpecies
from app.domain.records import Box
from app.domain.scanning import DetectionRecord
from app.errors import UserError
from app.media.images import DecodedImage
from app.workflows.models.registry import get_default_architecture, get_fit_path
from app.workflows.project.lifecycle import MODEL_SUFFIX, Project
from detector import (
    EmbeddedDetections,
    FewShotModel,
    Predictor,
    SpeciesClassifier,
    compute_model_digest,
    load_model,
)
from detector.config.model import AR_FSOD, CATEGORIES
from detector.errors import ModelFileError


@dataclass(frozen=True)
class ProjectModel:
    model: FewShotModel
    # Keyed by output id, in output order. None if the species was deleted.
    outputs: dict[int, OutputSpecies | None]
    # `model` with its classifier fitted to this project's survey, and the file that holds it.
    fitted_model: FewShotModel | None = None
    fit_path: Path | None = None

    @property
    def classifier_model(self) -> FewShotModel:
        return self.fitted_model or self.model

    @property
    def species_ids(self) -> list[int | None]:
        return [species.id if species else None for species in self.species]

    @property
    def species(self) -> list[OutputSpecies | None]:
        return list(self.outputs.values())

    def get_classifier(self, predictor: Predictor) -> SpeciesClassifier | None:
        """Return the classifier on `predictor`'s device, or None unless the embedders match."""
        is_compatible = self.model.config.embedder == predictor.model.config.embedder
        classifier = self.model.species_classifier
        return classifier.to(predictor.runtime.device) if classifier and is_compatible else None


def load_base_model(architecture: str = AR_FSOD) -> FewShotModel:
    with as_file(files("resources") / f"{architecture}-voc.safetensors") as path:
        try:
            return load_model(path)
        except ModelFileError as error:
            raise UserError(
                f"The built-in model {path} is missing or damaged. Install RareCam again."
            ) from error


def load_current_model(project: Project, architecture: str | None = None) -> ProjectModel:
    """Load the `architecture` model that was last trained or activated, or else its base model."""
    architecture = architecture or get_default_architecture(project)
    with project.catalogue.begin_read() as session:
        model_id = find_current_model_id(session, architecture)
    return (
        load_registered_model(project, model_id)
        if model_id
        else ProjectModel(load_base_model(architecture), {})
    )


def load_model_pair(
    project: Project, architecture: str | None
) -> tuple[FewShotModel, ProjectModel]:
    """Return the `architecture` model for detection, and the current model for classification."""
    current_model = load_current_model(project)
    if architecture in (None, current_model.model.config.architecture):
        return current_model.model, current_model
    return load_current_model(project, architecture).model, current_model


def load_registered_model(project: Project, model_id: int) -> ProjectModel:
    """Load the model `model_id`, and verify it against the digest in the catalogue."""
    with project.catalogue.begin_read() as session:
        identity = get_model_identity(session, model_id)
        outputs = get_output_species(session, model_id)
    if identity.file is None:
        return ProjectModel(load_base_model(identity.architecture), {})
    path = project.models_directory / identity.file
    try:
        model = load_model(path)
        if compute_model_digest(model) != identity.digest:
            raise ModelFileError(f"The digest of {path} is not {identity.digest}.")
    except ModelFileError as error:
        raise UserError(
            f"The model file {path} is missing or damaged. Train again to replace it."
        ) from error
    fit_path = get_fit_path(project, model_id)
    # Without its fit a model still classifies, and the next scan or training run fits it again.
    with suppress(ModelFileError):
        if (fitted_model := load_model(fit_path)).config == model.config:
            return ProjectModel(model, outputs, fitted_model, fit_path)
    return ProjectModel(model, outputs, None, fit_path)


def describe_model(model: FewShotModel) -> ModelIdentity:
    digest = compute_model_digest(model)
    config = model.config
    name = f"{config.architecture}{'' if config.species else '-base'}-{digest[:8]}"
    return ModelIdentity(
        digest=digest,
        name=name,
        architecture=config.architecture,
        threshold=config.threshold,
        file=name + MODEL_SUFFIX if config.species else None,
    )


def to_image_tensor(image: DecodedImage) -> Tensor:
    """Return a (3, H, W) uint8 view of the pixels of `image`."""
    return torch.from_numpy(image.rgb).permute(2, 0, 1)


def normalize_boxes(boxes: Sequence[Box], width: int, height: int) -> Tensor:
    """Return `boxes` as (N, 4) xyxy fractions of an image of `width` by `height` pixels."""
    corners = [box.scale_coordinates(1 / width, 1 / height).corners for box in boxes]
    return torch.tensor(corners).view(-1, 4)


def to_box_tensor(image: DecodedImage, box: Box) -> Tensor:
    """Convert `box` from the file's resolution to (4,) xyxy pixels of the decoded `image`."""
    return torch.tensor(image.to_decoded_coordinates(box).corners)


def embed_image_box(predictor: Predictor, image: DecodedImage, box: Box) -> Tensor:
    """Return the embedding (D,) of `box` in `image`."""
    return predictor.embed_box(to_image_tensor(image), to_box_tensor(image, box))


def encode_embedding(embedding: Tensor) -> bytes:
    """Serialize `embedding` (D,), which must be on the CPU, in the catalogue's format."""
    return embedding.numpy().astype(EMBEDDING_DTYPE).tobytes()


def to_detection_records(
    detections: EmbeddedDetections, image: DecodedImage
) -> list[DetectionRecord]:
    """Convert `detections` in the decoded `image` to records at the resolution of its file."""
    scale_x, scale_y = image.width / image.rgb.shape[1], image.height / image.rgb.shape[0]
    embeddings = dict(
        zip(
            detections.embedded_indices.tolist(),
            map(encode_embedding, detections.embeddings),
            strict=True,
        )
    )
    rows = zip(
        detections.boxes.tolist(),
        detections.scores.tolist(),
        detections.categories.tolist(),
        strict=True,
    )
    return [
        DetectionRecord(
            box=Box.from_corners(*corners).scale_coordinates(scale_x, scale_y),
            category=CATEGORIES[category_index],
            score=round(score, 4),
            embedding=embeddings.get(index),
        )
        for index, (corners, score, category_index) in enumerate(rows)
    ]
