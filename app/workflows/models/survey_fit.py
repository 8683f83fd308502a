"""Fitting a model's classifier to the survey's own bursts and to the user's answers.

The fit is saved beside the model's file and has no part in its identity, so fitting again does not
make a scan start over.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from app.catalogue.index.evidence import BurstTable
from app.catalogue.index.snapshot import ResultSnapshot
from app.catalogue.queries.images import filter_example_ids
from app.domain.filters import IntArray
from app.domain.review.relabeling import ANIMAL_CODE, BLANK_CODE, SPECIES_CODE_OFFSET
from app.workflows.models.burst_boxes import BurstBoxes
from app.workflows.models.burst_groups import load_descriptors
from app.workflows.models.loading import ProjectModel
from app.workflows.project.lifecycle import Project
from detector import Answers, FewShotModel, fit_to_survey, save_model
from detector.config.survey import MAX_ANSWERS, MAX_SURVEY_SAMPLE
from detector.utils.progress import ProgressCallback

FITTING_STAGE = "Learning from the survey"
# A statement's code for the absence of every species that no other answer names, and its label.
_OTHER_SPECIES_CODE = _IMPLIED_ABSENT = -2


def compute_fit(
    project: Project,
    model: FewShotModel,
    species_ids: Sequence[int | None],
    progress: ProgressCallback,
) -> FewShotModel:
    """Return `model`, whose outputs are `species_ids`, fitted to the survey as it now is."""
    progress(FITTING_STAGE, 0, 0)
    sample, scores = _sample_descriptors(project, model)
    progress(FITTING_STAGE, 0, 0)
    return fit_to_survey(model, sample, load_answers(project, model, species_ids), scores)


def save_fit(project_model: ProjectModel, fitted_model: FewShotModel) -> ProjectModel:
    assert project_model.fit_path is not None, "a base model has no classifier to fit"
    save_model(fitted_model, project_model.fit_path)
    return replace(project_model, fitted_model=fitted_model)


def load_answers(
    project: Project, model: FewShotModel, species_ids: Sequence[int | None]
) -> Answers:
    """Return the groups of the bursts that the user has answered or reviewed, with their labels."""
    snapshot = project.snapshot_cache.get_snapshot()
    codes = [key + SPECIES_CODE_OFFSET if key else -1 for key in species_ids]
    burst_ids, labels = _list_burst_labels(project, snapshot, np.array(codes))
    burst_ids, labels = burst_ids[:MAX_ANSWERS], labels[:MAX_ANSWERS]
    group_burst_ids, descriptors = load_descriptors(
        project, BurstBoxes.from_snapshot(snapshot, burst_ids), model
    )
    order = np.argsort(burst_ids)
    ranks = order[np.searchsorted(burst_ids[order], group_burst_ids)]
    rows = np.argsort(ranks, kind="stable")
    if len(rows) > MAX_ANSWERS:
        rows = rows[ranks[rows] < ranks[rows[MAX_ANSWERS]]]
    ranks = ranks[rows]
    labels = labels[ranks]
    # Naming one species says nothing of the other animals of a burst that has several groups.
    is_mixed = (np.bincount(ranks)[ranks] > 1) & (labels > 0).any(axis=1)
    labels[is_mixed[:, None] & (labels == _IMPLIED_ABSENT)] = 0
    return Answers(descriptors[rows], torch.from_numpy(ranks), torch.from_numpy(labels.clip(-1, 1)))


def _sample_descriptors(project: Project, model: FewShotModel) -> tuple[Tensor, Tensor]:
    """Return the descriptors (U, D + E) of a sample of the bursts that are not blank.

    Also return the highest detection score (U,) in each one's burst.
    The sample and its order depend on the bursts' scores, and not on any id.
    """
    snapshot = project.snapshot_cache.get_snapshot()
    boxes = BurstBoxes.from_snapshot(snapshot)
    boxes = boxes.select_bursts(boxes.mask_bursts(boxes["score"] >= boxes["threshold"]))
    keys = boxes.compute_signatures(
        boxes["score"].view(np.int32), snapshot.images["timestamp"][boxes["image_id"]]
    )
    # A sum of hashes grows with the burst, so only its low bits are uniform.
    ranks = np.argsort(np.argsort(keys % 2**40, kind="stable"))
    group_burst_ids, descriptors = load_descriptors(
        project, boxes.select_bursts(ranks < MAX_SURVEY_SAMPLE), model
    )
    burst_indices = np.searchsorted(boxes.burst_ids, group_burst_ids)
    rows = np.argsort(ranks[burst_indices], kind="stable")[:MAX_SURVEY_SAMPLE]
    scores = np.maximum.reduceat(boxes["score"], boxes.offsets)[burst_indices[rows]]
    return descriptors[rows], torch.from_numpy(scores)


def _list_burst_labels(
    project: Project, snapshot: ResultSnapshot, codes: IntArray
) -> tuple[IntArray, NDArray[np.int8]]:
    """Return the ids (A,) of the labeled bursts, most useful first, and their labels (A, K).

    A label is 1 if the burst has the species of `codes` (K,), -1 if it has not, and 0 if unknown.
    It is `_IMPLIED_ABSENT` if the burst was only answered as something else.
    The species take turns, newest first, so that a rare one survives any cut of the list.
    """
    image_ids, statement_codes, present_mask = _list_statements(project, snapshot)
    is_indexed = image_ids < len(snapshot.bursts.ids)
    statement_burst_ids = snapshot.bursts.ids[image_ids * is_indexed]
    burst_ids, first_indices, rows = np.unique(
        statement_burst_ids, return_index=True, return_inverse=True
    )
    matches = statement_codes[:, None] == codes
    labels = np.zeros((len(burst_ids), len(codes)), np.int8)
    absent_matches = (matches | (statement_codes == BLANK_CODE)[:, None]) & ~present_mask[:, None]
    implied_matches = np.broadcast_to(
        (statement_codes == _OTHER_SPECIES_CODE)[:, None], matches.shape
    )
    for label, label_matches in (
        (_IMPLIED_ABSENT, implied_matches),
        (-1, absent_matches),
        (1, matches & present_mask[:, None]),
    ):
        statement_indices, species_indices = np.nonzero(label_matches)
        labels[rows[statement_indices], species_indices] = label
    order = np.argsort(first_indices)
    order = order[(burst_ids[order] > 0) & labels[order].any(axis=1)]
    classes = np.where(labels[order] > 0, np.arange(len(codes)), -1).max(axis=1, initial=-1)
    by_class = np.argsort(classes, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(classes[by_class], classes[by_class])
    order = order[by_class[np.argsort(turns, kind="stable")]]
    return burst_ids[order], labels[order]


def _list_statements(
    project: Project, snapshot: ResultSnapshot
) -> tuple[IntArray, IntArray, NDArray[np.bool_]]:
    """Return the image id, label code and presence (S,) of all that the user has stated.

    Answers come first, newest first. The absence of `BLANK_CODE` stands for that of every species.
    """
    observations, boxes = snapshot.observations, snapshot.boxes
    answer_ids, answer_codes = observations.image_ids[::-1], observations.label_codes[::-1]
    answer_present = observations.present_mask[::-1]
    rows = np.flatnonzero(boxes["is_manual"] & ~boxes["is_observation"])
    image_ids, species_ids = boxes["image_id"][rows], boxes["species_id"][rows]
    denied_ids = boxes["denied_species_id"][rows]
    # Training has learned the boxes of the example images already.
    example_ids = project.run_query(filter_example_ids, np.unique(image_ids).tolist())
    is_named = (species_ids > 0) & ~np.isin(image_ids, list(example_ids))
    table = BurstTable(snapshot)
    dismissed_mask = table.mask_images(np.flatnonzero(snapshot.images["has_negative_review"]))
    open_rows = table.animal_rows[
        boxes["score"][table.animal_rows] >= boxes["threshold"][table.animal_rows]
    ]
    dismissed_mask &= ~table.mask_images(boxes["image_id"][open_rows])
    statements: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [
        (answer_ids, answer_codes, answer_present),
        (answer_ids[answer_present & (answer_codes != ANIMAL_CODE)], _OTHER_SPECIES_CODE, False),
        (image_ids[is_named], species_ids[is_named] + SPECIES_CODE_OFFSET, True),
        (image_ids[denied_ids > 0], denied_ids[denied_ids > 0] + SPECIES_CODE_OFFSET, False),
        (snapshot.denied_keys >> 16, snapshot.denied_keys & 0xFFFF, False),
        (table.first_image_ids[dismissed_mask], BLANK_CODE, False),
    ]
    ids, codes, present_mask = (
        np.concatenate(column)
        for column in zip(*(np.broadcast_arrays(*parts) for parts in statements), strict=True)
    )
    return ids, codes, present_mask
