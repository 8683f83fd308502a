"""Combining a project's own species with those of the models that it has imported.

An imported file stays in the project unchanged. Each training run merges it in again, so the
project's own examples are always those that it has now.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from app.catalogue.queries.models import (
    find_current_model_id,
    get_source_model_ids,
    get_support_boxes,
)
from app.domain.models import SupportBox
from app.domain.text import make_name_key
from app.errors import UserError
from app.workflows.models.loading import ProjectModel, load_registered_model
from app.workflows.project.lifecycle import Project
from detector import FewShotModel, MergeSource, merge_models


@dataclass(frozen=True)
class MergedModel:
    model: FewShotModel
    species_ids: Sequence[int | None]  # of each output; None if the species was deleted
    support_boxes: list[SupportBox | None]  # None for an imported support
    source_ids: list[int]  # the imported models that it includes, newest first


def load_imported_models(project: Project) -> dict[int, ProjectModel]:
    """Return, by id, the imported models that the current model includes, newest first."""
    model_id = project.run_query(find_current_model_id)
    source_ids = project.run_query(get_source_model_ids, model_id) if model_id else []
    return _load_models_with_species(project, source_ids)


def load_current_classifier_model(project: Project) -> dict[int, ProjectModel]:
    """Return the current model by its id, or nothing if it has no species or is damaged."""
    model_id = project.run_query(find_current_model_id)
    return _load_models_with_species(project, [model_id] if model_id else [])


def add_imported_species(
    project: Project,
    model: FewShotModel,
    species_ids: Sequence[int],
    support_boxes: Sequence[SupportBox],
) -> MergedModel:
    """Extend the newly trained `model` of `species_ids` with the project's imported species."""
    imported_models = {
        model_id: imported
        for model_id, imported in load_imported_models(project).items()
        if imported.model.config.embedder == model.config.embedder
    }
    if not imported_models:
        return MergedModel(model, [*species_ids], [*support_boxes], [])
    trained = MergeSource(model, species_ids)
    result = merge_models(trained, [trained, *map(_to_merge_source, imported_models.values())])
    return MergedModel(
        result.model,
        result.species_ids,
        [None if source else support_boxes[index] for source, index in result.support_origins],
        list(imported_models),
    )


def merge_imported_models(project: Project) -> MergedModel | None:
    """Return a model of the project's imported species alone, or None if it has none."""
    imported_models = load_imported_models(project)
    if not imported_models:
        return None
    sources = [*map(_to_merge_source, imported_models.values())]
    if len(sources) == 1:
        return MergedModel(sources[0].model, sources[0].species_ids, [], list(imported_models))
    result = merge_models(sources[0], sources)
    return MergedModel(result.model, result.species_ids, [], list(imported_models))


def add_current_species(
    project: Project, imported_id: int, current_id: int, current: ProjectModel
) -> MergedModel | None:
    """Extend the model `imported_id` with the species of `current`. None if that adds nothing.

    Where both have the same example, the project's own label wins, and then the newer import's.
    """
    if imported_id == current_id:
        source_ids = project.run_query(get_source_model_ids, current_id)
        return MergedModel(current.model, current.species_ids, [], source_ids)
    imported = _to_merge_source(load_registered_model(project, imported_id))
    boxes = project.run_query(get_support_boxes, current_id)
    local_indices = [index for index, box in enumerate(boxes) if box]
    sources = [_to_merge_source(current, local_indices), imported, _to_merge_source(current)]
    result = merge_models(imported, sources)
    if all(source == 1 for source, _ in result.support_origins):
        return None
    source_ids = [imported_id, *project.run_query(get_source_model_ids, current_id)]
    return MergedModel(
        result.model,
        result.species_ids,
        [None if source else boxes[index] for source, index in result.support_origins],
        list(dict.fromkeys(source_ids)),
    )


def find_renamed_species(
    model: FewShotModel, earlier_models: Sequence[ProjectModel]
) -> dict[str, str]:
    """Map the species of `model` that the project has since renamed or merged to their new names.

    A species is recognized by having the same name and an identical support in an earlier model.
    """
    support_keys = _list_support_keys(model)
    new_names: dict[str, str] = {}
    for earlier in earlier_models:
        shared_keys = {name_key for name_key, _ in support_keys & _list_support_keys(earlier.model)}
        for stored_name, species in zip(earlier.model.config.species, earlier.species, strict=True):
            if species and make_name_key(stored_name) in shared_keys:
                new_names.setdefault(make_name_key(stored_name), species.name)
    return {
        name: new_names[make_name_key(name)]
        for name in model.config.species
        if make_name_key(name) in new_names
    }


def _list_support_keys(model: FewShotModel) -> set[tuple[str, bytes]]:
    """Return the species' name key and the embedding of each support of `model`."""
    classifier = model.species_classifier
    assert classifier is not None, "a base model has no supports"
    name_keys = [*map(make_name_key, model.config.species)]
    return {
        (name_keys[species_index], support.numpy().tobytes())
        for species_index, support in zip(
            classifier.support_species.tolist(), classifier.supports, strict=True
        )
    }


def _load_models_with_species(project: Project, model_ids: list[int]) -> dict[int, ProjectModel]:
    """Load `model_ids`, omitting damaged ones: training and importing must be able to repair."""
    models = {}
    for model_id in model_ids:
        with suppress(UserError):
            models[model_id] = load_registered_model(project, model_id)
    return {model_id: model for model_id, model in models.items() if any(model.species)}


def _to_merge_source(
    project_model: ProjectModel, support_indices: list[int] | None = None
) -> MergeSource:
    return MergeSource(project_model.model, project_model.species_ids, support_indices)
