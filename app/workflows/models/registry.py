"""Metadata of a project's models. This module must not import torch."""

from pathlib import Path

import numpy as np

from app.catalogue.queries.crops import list_cropped_detection_ids
from app.catalogue.queries.models import (
    find_current_model_id,
    find_last_scan_model_id,
    get_model_identity,
    list_trained_models,
)
from app.domain.models import UpgradeOffer
from app.domain.records import ModelInfo
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.project.lifecycle import MODEL_SUFFIX, Project
from detector.config.model import AR_FSOD

# A smaller fraction of bursts without a crop embedding is put down to damaged or deleted files.
MIN_UPGRADE_FRACTION = 0.02


def list_models(project: Project) -> list[ModelInfo]:
    """Return the trained and imported models, newest first, followed by the base model."""
    with project.catalogue.begin_read() as session:
        trained_models = list_trained_models(session)
    base_model = ModelInfo(
        id=None,
        name="Built-in model",
        created_at=None,
        species=(),
        reports=(),
        is_current=not any(model.is_current for model in trained_models),
    )
    return [*reversed(trained_models), base_model]


def find_current_trained_model_id(project: Project, architecture: str | None) -> int | None:
    """Return the id of the current `architecture` model, or None if that is a base model."""
    with project.catalogue.begin_read() as session:
        model_id = find_current_model_id(session, architecture)
        return model_id if model_id and get_model_identity(session, model_id).file else None


def get_default_architecture(project: Project, prefer_last_scan: bool = False) -> str:
    """Return the architecture of the current model, or else of the last scan, or else AR-FSOD.

    `prefer_last_scan` tries the last scan first, since no other architecture can resume it.
    """
    with project.catalogue.begin_read() as session:
        current_id = find_current_model_id(session)
        last_scan_id = find_last_scan_model_id(session)
        model_id = (
            (last_scan_id or current_id) if prefer_last_scan else (current_id or last_scan_id)
        )
        return get_model_identity(session, model_id).architecture if model_id else AR_FSOD


def get_fit_path(project: Project, model_id: int) -> Path:
    """Return the file of the trained model `model_id` as fitted to the survey. It may not exist."""
    identity = project.run_query(get_model_identity, model_id)
    return project.models_directory / f"{identity.name}.survey{MODEL_SUFFIX}"


def has_survey_fit(project: Project) -> bool:
    """Return whether the current model has a fit. A base model, or an older one, has none."""
    model_id = find_current_trained_model_id(project, None)
    return model_id is not None and get_fit_path(project, model_id).is_file()


def has_outdated_model(project: Project) -> bool:
    """Return whether the current model predates the survey classifier. This loads no index."""
    return find_current_trained_model_id(project, None) is not None and not has_survey_fit(project)


def count_bursts_without_crops(project: Project) -> tuple[int, int]:
    """Return how many bursts with an animal box have no crop embedding, and out of how many."""
    boxes = BurstBoxes.from_snapshot(project.snapshot_cache.get_snapshot())
    cropped_ids = project.run_query(list_cropped_detection_ids)
    cropped_mask = boxes.mask_bursts(np.isin(boxes["detection_id"], cropped_ids))
    return int((~cropped_mask).sum()), len(cropped_mask)


def find_upgrade_offer(project: Project) -> UpgradeOffer | None:
    """Return what an upgrade would improve, or None if there is nothing."""
    burst_count, total_count = count_bursts_without_crops(project)
    offer = UpgradeOffer(
        burst_count=burst_count if burst_count >= MIN_UPGRADE_FRACTION * total_count else 0,
        has_outdated_model=has_outdated_model(project),
    )
    return offer if any(offer) else None
