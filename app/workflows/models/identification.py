"""Naming species after a scan and after the user's answers, without training."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.catalogue.queries.models import find_current_model_id, get_output_species
from app.domain.filters import IntArray
from app.domain.models import CropEmbeddingSummary, ReclassificationSummary
from app.errors import UserError
from app.workflows.models import loading, management, registry, survey_fit
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.models.burst_groups import load_descriptors
from app.workflows.models.crop_clusters import update_crop_clusters
from app.workflows.models.crop_embedding import embed_pending_crops
from app.workflows.models.loading import ProjectModel
from app.workflows.models.reclassify import reclassify_detections
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import get_file_state
from detector import (
    FewShotModel,
    Runtime,
    compute_model_digest,
    predict_probabilities,
    update_with_answers,
    uses_survey,
)
from detector.utils.progress import ProgressCallback, ignore_progress

# A fit to fewer groups than this names noticeably less accurately than one to a whole survey.
RELIABLE_SAMPLE_SIZE = 1000
# A scan fits the model again each time that the survey's burst count passes a power of this.
REFIT_GROWTH_FACTOR = 1.1


class _ModelCache:
    """Holds the model that was loaded last, for as long as the file of its fit is unchanged.

    Threads may share it: an entry is immutable, and is replaced in one assignment.
    """

    def __init__(self) -> None:
        self._entry: tuple[object, ProjectModel] | None = None

    def load_model(self, project: Project, model_id: int) -> ProjectModel:
        path = registry.get_fit_path(project, model_id)
        key, entry = (path, get_file_state(path)), self._entry
        if entry is None or entry[0] != key:
            entry = self._entry = key, loading.load_registered_model(project, model_id)
        return replace(entry[1], outputs=project.run_query(get_output_species, model_id))

    def set_fit(self, project_model: ProjectModel, fitted_model: FewShotModel) -> None:
        """Remember `fitted_model` for `project_model`, if that is still the cached model."""
        if (entry := self._entry) and entry[1].model is project_model.model:
            self._entry = entry[0], replace(entry[1], fitted_model=fitted_model)


_model_cache = _ModelCache()


def identify_species(
    project: Project,
    detection_model: FewShotModel,
    directories: Sequence[Path],
    runtime: Runtime,
    progress: ProgressCallback,
) -> CropEmbeddingSummary:
    """Finish a scan of `directories`: embed the new bursts' crops, and classify those bursts.

    The new bursts are classified by a fit to the survey that includes them. Earlier bursts keep
    their results. Repeating the call resumes it.
    """
    summary = CropEmbeddingSummary()
    if detection_model.config.uses_crop_embedder:
        summary = embed_pending_crops(project, detection_model, runtime, progress, directories)
    project_model = loading.load_current_model(project)
    is_outdated = bool(project_model.outputs) and not registry.has_survey_fit(project)
    can_fit = bool(project_model.outputs) and not (is_outdated or summary.disconnected_root)
    if can_fit and project_model.fitted_model is None:
        # The file of its fit is damaged.
        project_model = _fit_model(project, project_model, progress)
    old_sample_size = _get_sample_size(project_model.classifier_model)

    def refit_model(classified_count: int, burst_count: int) -> ProjectModel:
        nonlocal summary
        if not (can_fit and _has_survey_grown(classified_count, burst_count)):
            return project_model
        refitted = _fit_model(project, project_model, progress)
        if classified_count and old_sample_size < RELIABLE_SAMPLE_SIZE:
            summary = replace(summary, has_outgrown_fit=uses_survey(refitted.classifier_model))
        return refitted

    reclassify_detections(project, project_model, progress, refit_model)
    if summary.disconnected_root:
        raise UserError(
            f"{summary.disconnected_root} can no longer be read. "
            "Reconnect its drive and scan again."
        )
    update_crop_clusters(project, progress)
    return replace(summary, has_outdated_model=is_outdated)


def score_bursts(project: Project, burst_ids: IntArray) -> dict[int, NDArray[np.float64]]:
    """Return, by species id, the probability (B,) of each of `burst_ids` after all answers so far.

    Nothing is stored. Boxes below the detection threshold count like any other.
    """
    if (project_model := _load_answered_model(project)) is None:
        return {}
    snapshot = project.snapshot_cache.get_snapshot()
    group_burst_ids, descriptors = load_descriptors(
        project, BurstBoxes.from_snapshot(snapshot, burst_ids), project_model.model
    )
    unique_ids, inverse = np.unique(burst_ids, return_inverse=True)
    maxima = np.zeros((len(unique_ids), len(project_model.outputs)))
    if len(descriptors):
        probabilities = predict_probabilities(project_model.classifier_model, descriptors)
        rows = np.searchsorted(unique_ids, group_burst_ids)
        np.maximum.at(maxima, rows, probabilities.double().numpy())
    # Merging two species gives one species two outputs.
    species_ids = np.array([key or 0 for key in project_model.species_ids])
    return {
        species_id: maxima[:, species_ids == species_id].sum(axis=1).clip(0, 1)[inverse]
        for species_id in filter(None, project_model.species_ids)
    }


def apply_answers(
    project: Project, progress: ProgressCallback = ignore_progress
) -> ReclassificationSummary:
    """Refit the current classifier to all answers so far, and store the names that change."""
    progress(survey_fit.FITTING_STAGE, 0, 0)
    model_id = project.run_query(find_current_model_id)
    if model_id is None or (answered := _load_answered_model(project)) is None:
        return ReclassificationSummary()
    stored = loading.load_registered_model(project, model_id)
    if compute_model_digest(answered.classifier_model) != compute_model_digest(
        stored.classifier_model
    ):
        survey_fit.save_fit(stored, answered.classifier_model)
    return management.reclassify_with_model(project, model_id, progress)


def _fit_model(
    project: Project, project_model: ProjectModel, progress: ProgressCallback
) -> ProjectModel:
    return survey_fit.save_fit(
        project_model,
        survey_fit.compute_fit(project, project_model.model, project_model.species_ids, progress),
    )


def _has_survey_grown(old_burst_count: int, new_burst_count: int) -> bool:
    """Return whether the counts lie on different sides of a power of `REFIT_GROWTH_FACTOR`.

    Unlike a ratio of the counts, this also detects growth by many small cards.
    """
    old_exponent, new_exponent = (
        int(math.log(count + 1, REFIT_GROWTH_FACTOR))
        for count in (old_burst_count, new_burst_count)
    )
    return new_exponent > old_exponent


def _get_sample_size(model: FewShotModel) -> int:
    return model.survey_classifier.sample_size if model.survey_classifier else 0


def _load_answered_model(project: Project) -> ProjectModel | None:
    """Return the current model, updated with all answers so far, or None if it has no species."""
    if (model_id := registry.find_current_trained_model_id(project, None)) is None:
        return None
    project_model = _model_cache.load_model(project, model_id)
    model, species_ids = project_model.model, project_model.species_ids
    answers = survey_fit.load_answers(project, model, species_ids)
    fitted_model = project_model.classifier_model
    if not uses_survey(fitted_model) and len(answers.labels):
        # Learning from answers needs the survey's statistics, which an older model lacks.
        fitted_model = survey_fit.compute_fit(project, model, species_ids, ignore_progress)
        _model_cache.set_fit(project_model, fitted_model)
    return replace(project_model, fitted_model=update_with_answers(fitted_model, answers))
