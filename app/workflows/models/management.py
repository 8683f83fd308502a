"""Saving, activating, exporting and importing a project's models."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from app.catalogue.database import Session
from app.catalogue.queries import models
from app.catalogue.queries.species import get_or_create_species_id, list_species_counts
from app.domain.models import ModelIdentity, ModelImportSummary, ReclassificationSummary
from app.domain.records import BLANK, SpeciesReport
from app.domain.text import make_name_key
from app.errors import Cancelled, UserError
from app.workflows.models import loading, merging, reclassify, registry, survey_fit
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import check_output_file, write_output_file
from app.workflows.review.browse import list_scanned_directories
from detector import FewShotModel, load_model, merge_survey_examples, save_model
from detector.config.model import CATEGORIES, MODEL_CONFIG_TYPES
from detector.utils.progress import ProgressCallback, ignore_progress

RESERVED_NAMES = (*CATEGORIES, BLANK)


def save_project_model(project: Project, model: FewShotModel) -> ModelIdentity:
    identity = loading.describe_model(model)
    project.models_directory.mkdir(exist_ok=True)
    save_model(model, project.models_directory / str(identity.file))
    return identity


def add_current_model(
    project: Project,
    merged: merging.MergedModel,
    title: str,
    progress: ProgressCallback,
    reports: Sequence[SpeciesReport] = (),
) -> int:
    """Fit `merged` to the survey, save it, and make it current as the undo step `title`.

    Return its id. Cancelling leaves the project unchanged.
    """
    fitted_model = survey_fit.compute_fit(project, merged.model, merged.species_ids, progress)
    identity = save_project_model(project, merged.model)
    with project.catalogue.begin_write() as session:
        model_id = models.add_model(session, identity, merged.species_ids)
        models.set_model_origins(session, model_id, merged.source_ids, merged.support_boxes)
        if reports:
            models.set_model_reports(session, model_id, reports)
    save_model(fitted_model, registry.get_fit_path(project, model_id))
    with project.history.record_edit(title) as session:
        models.make_model_current(session, model_id)
    return model_id


def activate_model(
    project: Project, model_id: int | None, progress: ProgressCallback = ignore_progress
) -> ReclassificationSummary:
    """Make the model `model_id` current, or the base model if it is None, and reclassify.

    The other architecture reverts to the same point, so that its scans ignore later training.
    """
    model = (
        loading.load_registered_model(project, model_id).model
        if model_id
        else loading.load_base_model(registry.get_default_architecture(project))
    )
    other_base_models = [
        loading.describe_model(loading.load_base_model(architecture))
        for architecture in MODEL_CONFIG_TYPES
        if architecture != model.config.architecture
    ]
    identity = loading.describe_model(model)
    with project.catalogue.begin_write() as session:
        for other in (identity, *other_base_models):
            models.register_model(session, other)
    with project.history.record_edit("Switch the model") as session:
        current_id = models.revert_to_model(session, identity, other_base_models)
    return reclassify_with_model(project, current_id, progress)


def reclassify_with_model(
    project: Project, model_id: int, progress: ProgressCallback
) -> ReclassificationSummary:
    """Reclassify the stored detections with `model_id`, which has just become current.

    Cancellation is returned rather than raised, because the model change itself is committed.
    """
    try:
        image_count = reclassify.reclassify_detections(
            project, loading.load_registered_model(project, model_id), progress
        )
    except Cancelled:
        return ReclassificationSummary(is_cancelled=True)
    return ReclassificationSummary(
        image_count=image_count,
        has_scan_roots=bool(image_count or list_scanned_directories(project)),
    )


def export_model(
    project: Project, model_id: int | None, output_path: Path, overwrite: bool = False
) -> None:
    """Write the model `model_id` to `output_path`, with the current names of its species."""
    if model_id is None:
        raise UserError(
            f"Cannot export to {output_path}: the built-in model is part of every copy of RareCam. "
            "Train a model to share."
        )
    check_output_file(project, output_path, overwrite)
    project_model = loading.load_registered_model(project, model_id)
    model = project_model.classifier_model
    species_names = tuple(
        species.name if species else stored_name
        for species, stored_name in zip(project_model.species, model.config.species, strict=True)
    )
    model.config = replace(model.config, species=species_names)
    model.scientific_names = tuple(
        species.scientific_name if species else "" for species in project_model.species
    )
    with write_output_file(project, output_path, overwrite) as temporary_path:
        save_model(model, temporary_path)


def import_model(
    project: Project, path: Path, progress: ProgressCallback = ignore_progress
) -> ModelImportSummary:
    """Add the species of the model file at `path` to those of the current model, and reclassify.

    Later scans detect with the imported model.
    """
    model = load_model(path)
    species_names = model.config.species
    if not species_names or any(
        make_name_key(name) in ("", *RESERVED_NAMES) for name in species_names
    ):
        raise UserError(
            f"Cannot import {path}: it has no species, or one whose name is empty or reserved "
            f"({', '.join(RESERVED_NAMES)}). Ask for a trained model."
        )
    if model.survey_classifier is not None:
        # Its fit describes another survey. The answers that it learned there become examples.
        merge_survey_examples(model, [(model, range(len(species_names)))])
    current_models = merging.load_current_classifier_model(project)
    if any(
        current.model.config.embedder != model.config.embedder
        for current in current_models.values()
    ):
        raise UserError(
            f"Cannot import {path}: its embedder, {model.config.embedder}, is not that of the "
            "current model, whose species would be lost. Import it into a new project."
        )
    new_names = merging.find_renamed_species(
        model, [*current_models.values(), *merging.load_imported_models(project).values()]
    )
    identity = save_project_model(project, model)
    with project.catalogue.begin_write() as session:
        species_ids = _create_imported_species(session, model, new_names)
        imported_id = models.add_model(session, identity, species_ids)
    merged = merging.MergedModel(model, species_ids, [], [imported_id])
    for current_id, current in current_models.items():
        merged = merging.add_current_species(project, imported_id, current_id, current) or merged
    model_id = add_current_model(project, merged, "Import a model", ignore_progress)
    return ModelImportSummary(
        len(set(species_ids)), reclassify_with_model(project, model_id, progress)
    )


def _create_imported_species(
    session: Session, model: FewShotModel, new_names: dict[str, str]
) -> list[int]:
    """Return the species id of each output of `model`. The project's scientific names stay."""
    named_keys = {
        make_name_key(species.name)
        for species in list_species_counts(session)
        if species.scientific_name
    }
    names = [new_names.get(name, name) for name in model.config.species]
    return [
        get_or_create_species_id(
            session, name, "" if make_name_key(name) in named_keys else scientific_name
        )
        for name, scientific_name in zip(
            names, model.scientific_names or [""] * len(names), strict=True
        )
    ]
