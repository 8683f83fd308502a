"""Merging the species of fine-tuned models, from their stored embeddings and without any image.

Shapes: a source has S supports and T negatives of size D, and the merged model has K species.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from detector.config.model import ANIMAL, CATEGORIES, MAX_SPECIES
from detector.errors import DetectorError
from detector.models.few_shot_model import FewShotModel
from detector.models.species_classifier import SpeciesClassifier
from detector.training.classifier_fit import SupportEmbeddings, compute_whitening_basis
from detector.training.episodes import compute_class_means
from detector.training.survey_fit import merge_survey_examples

# These buffers (K,) apply to raw similarities, so they stay valid in a merged classifier.
_CALIBRATION_BUFFERS = ("similarity_thresholds", "negative_margins", "temperatures")


@dataclass(frozen=True)
class MergeSource:
    model: FewShotModel
    # An id for each of the model's species. Equal ids become one species, and None is omitted.
    species_ids: Sequence[int | None]
    # The supports to take, by index. None takes all of them.
    support_indices: Sequence[int] | None = None

    @property
    def classifier(self) -> SpeciesClassifier:
        assert self.model.species_classifier is not None, "a base model cannot be a merge source"
        return self.model.species_classifier


@dataclass(frozen=True)
class MergeResult:
    model: FewShotModel  # a species has the name that it has in its first source
    species_ids: list[int]
    # For each support of the merged classifier, the index of its source and its index there.
    support_origins: list[tuple[int, int]]


@torch.no_grad()
def merge_models(detection_source: MergeSource, sources: Sequence[MergeSource]) -> MergeResult:
    """Return a model that detects like `detection_source`, and has the species of all `sources`.

    A support that occurs in several sources is taken from the first, with that source's species.
    All models must be on the CPU and have the same embedder.
    """
    origins: dict[bytes, tuple[int, int]] = {}
    support_ids: list[int] = []
    names: dict[int, str] = {}
    for source_index, source in enumerate(sources):
        species_indices = source.classifier.support_species.tolist()
        indices = source.support_indices
        for index in range(len(species_indices)) if indices is None else indices:
            key = source.classifier.supports[index].numpy().tobytes()
            species_id = source.species_ids[species_indices[index]]
            if species_id is not None and key not in origins:
                origins[key] = source_index, index
                support_ids.append(species_id)
                names.setdefault(species_id, source.model.config.species[species_indices[index]])
    if len(names) > MAX_SPECIES:
        raise DetectorError(
            f"The models have {len(names):,} species together, and the limit is "
            f"{MAX_SPECIES:,}. Delete the species that you do not need."
        )
    species_ids = list(names)
    model = _copy_detector(detection_source, names)
    classifier = model.species_classifier
    assert classifier is not None
    classifier.supports = torch.stack(
        [sources[source].classifier.supports[index] for source, index in origins.values()]
    )
    classifier.support_species = torch.tensor([*map(species_ids.index, support_ids)])
    _fit_closed_set_branches(classifier)
    _copy_calibration(classifier, species_ids, sources)
    _copy_negatives(classifier, species_ids, sources)
    indices_by_id: dict[int | None, int] = {key: index for index, key in enumerate(species_ids)}
    merge_survey_examples(
        model, [(source.model, [*map(indices_by_id.get, source.species_ids)]) for source in sources]
    )
    return MergeResult(model, species_ids, list(origins.values()))


def _copy_detector(source: MergeSource, names: dict[int, str]) -> FewShotModel:
    """Return a model of the species `names`, by id, with the detector weights of `source`."""
    model = FewShotModel(replace(source.model.config, species=tuple(names.values())))
    # A copy of the animal category's support has no effect on detection.
    rows = [*range(len(CATEGORIES))] + [
        len(CATEGORIES) + source.species_ids.index(key) if key in source.species_ids else ANIMAL
        for key in names
    ]
    state_dict = {
        key: tensor
        for key, tensor in source.model.state_dict().items()
        if not key.startswith(("species_classifier.", "survey_classifier."))
    }
    state_dict["detector.supports"] = source.model.detector.supports[rows]
    model.load_state_dict(model.state_dict() | state_dict)
    return model.eval()


def _fit_closed_set_branches(classifier: SpeciesClassifier) -> None:
    supports, species = classifier.supports, classifier.support_species
    classifier.whitening_basis = compute_whitening_basis(
        SupportEmbeddings(supports, species, torch.arange(len(species))), classifier.config
    )
    weight = classifier.classifier.weight
    weight.copy_(compute_class_means(classifier.project_embeddings(supports), species, len(weight)))


def _copy_calibration(
    classifier: SpeciesClassifier, species_ids: list[int], sources: Sequence[MergeSource]
) -> None:
    """Calibrate each of `species_ids` like the source that has the most supports of it."""
    candidates = [
        (int(count), key, source.classifier, index)
        for source in reversed(sources)
        for index, (key, count) in enumerate(
            zip(source.species_ids, source.classifier.support_species.bincount(), strict=True)
        )
        if key in species_ids
    ]
    for _, key, source_classifier, index in sorted(candidates, key=lambda row: row[0]):
        for buffer_name in _CALIBRATION_BUFFERS:
            value = source_classifier.get_buffer(buffer_name)[index]
            classifier.get_buffer(buffer_name)[species_ids.index(key)] = value


def _copy_negatives(
    classifier: SpeciesClassifier, species_ids: list[int], sources: Sequence[MergeSource]
) -> None:
    """Set the distinct negatives of `sources`, each for the species that it was a negative of."""
    masks: list[Tensor] = []
    for source in sources:
        mapping = torch.tensor(
            [[key == other for other in species_ids] for key in source.species_ids]
        )
        # If two outputs became one species, a negative must be a negative of both.
        counts = source.classifier.negative_mask.float() @ mapping.float()
        masks.append((counts > 0) & (counts == mapping.sum(dim=0)))
    negative_mask = torch.cat(masks)
    row_mask = negative_mask.any(dim=1)
    embeddings = torch.cat([source.classifier.negative_embeddings for source in sources])[row_mask]
    if len(embeddings):
        classifier.negative_embeddings, inverse = embeddings.unique(dim=0, return_inverse=True)
        counts = torch.zeros(len(classifier.negative_embeddings), len(species_ids))
        classifier.negative_mask = counts.index_add(0, inverse, negative_mask[row_mask].float()) > 0
