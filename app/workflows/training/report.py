"""The part of the training report that describes the survey. This module must not import torch."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from app.catalogue.index.evidence import BurstTable
from app.catalogue.queries import annotations, crops, detections, images
from app.catalogue.queries.species import get_or_create_species_id
from app.domain.filters import IntArray, ResultFilter
from app.domain.models import LookalikeGroup, SurveyStatus
from app.domain.records import ResultBox
from app.domain.review.relabeling import ANIMAL_CODE, SPECIES_CODE_OFFSET
from app.errors import UserError
from app.workflows.annotation.examples import record_edit_with_examples
from app.workflows.annotation.species import validate_species_name
from app.workflows.models.registry import find_upgrade_offer
from app.workflows.project.lifecycle import Project
from app.workflows.project.settings import get_settings
from app.workflows.review.browse import get_results
from app.workflows.survey.results import analyze_survey
from detector.config.model import CROP_EMBEDDER
from detector.utils.progress import ProgressCallback, ignore_progress

# The unnamed bursts that are searched for each species, most probable first.
MAX_CANDIDATE_BURSTS = 100
MAX_GROUPS_PER_SPECIES = 2
MIN_GROUP_SIZE, MAX_GROUP_SIZE = 3, 5
# A cosine similarity between two members of a group, after subtracting the candidates' mean.
MIN_GROUP_SIMILARITY = 0.3
# A weaker box makes a poor example.
MIN_DETECTION_SCORE = 0.5


def get_survey_status(project: Project) -> SurveyStatus:
    if not project.snapshot_cache.get_snapshot().bursts.count:
        return SurveyStatus(upgrade_offer=find_upgrade_offer(project))
    settings = get_settings(project)
    result_filter = ResultFilter(threshold=settings.threshold)
    analysis = analyze_survey(project, result_filter, settings.independence)
    return SurveyStatus(
        analysis.completeness, find_lookalikes(project), find_upgrade_offer(project)
    )


def find_lookalikes(project: Project) -> list[LookalikeGroup]:
    """Return, for each trained species, groups of similar animals that nearly got its name."""
    snapshot = project.snapshot_cache.get_snapshot()
    boxes, table = snapshot.boxes, BurstTable(snapshot)
    rows = table.animal_rows[boxes["score"][table.animal_rows] >= MIN_DETECTION_SCORE]
    rows = rows[(boxes["label_code"][rows] == ANIMAL_CODE) & ~boxes["is_manual"][rows]]
    output_codes = snapshot.output_codes[boxes["output_id"][rows]]
    cropped_ids = project.run_query(crops.list_cropped_detection_ids)
    groups = []
    for species, code in snapshot.label_codes.items():
        species_rows = rows[output_codes == code]
        if code <= SPECIES_CODE_OFFSET or len(species_rows) < MIN_GROUP_SIZE:
            continue
        named_mask = table.get_named_mask(code)
        species_rows = species_rows[~named_mask[table.get_indices(boxes["image_id"][species_rows])]]
        cropped_mask = np.isin(boxes["detection_id"][species_rows], cropped_ids)
        has_crops = int(cropped_mask.sum()) >= MIN_GROUP_SIZE
        candidate_ids = _select_candidates(
            table, species_rows[cropped_mask] if has_crops else species_rows
        )
        for detection_ids in _cluster_detections(project, candidate_ids, has_crops):
            members = [*filter(None, project.run_query(images.get_detection_boxes, detection_ids))]
            location_ids = snapshot.images["location_id"][[box.image_id for box in members]]
            paths = [result.path for result in get_results(project, location_ids.tolist())]
            groups.append(LookalikeGroup(species, members, paths))
    return groups


def get_lookalike_group(project: Project, number: int) -> LookalikeGroup:
    groups = find_lookalikes(project)
    if not 1 <= number <= len(groups):
        raise UserError(f"There is no group {number}. See `rarecam lookalikes` for the list.")
    return groups[number - 1]


def name_lookalikes(
    project: Project,
    boxes: Sequence[ResultBox],
    species: str,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Make `boxes` examples of `species`, which is created if it is new, as one undo step."""
    validate_species_name(species)
    image_ids = [box.image_id for box in boxes]
    with record_edit_with_examples(project, "Add examples", image_ids, progress) as session:
        get_or_create_species_id(session, species)
        annotations.relabel_boxes(session, boxes, species)


def _select_candidates(table: BurstTable, rows: IntArray) -> list[int]:
    """Return the detection id of the best of `rows` in each of the most probable bursts."""
    boxes = table.snapshot.boxes
    rows = rows[np.lexsort([-boxes["score"][rows], -boxes["species_score"][rows]])]
    _, first_indices = np.unique(table.get_indices(boxes["image_id"][rows]), return_index=True)
    rows = rows[np.sort(first_indices)[:MAX_CANDIDATE_BURSTS]]
    return list(map(int, boxes["detection_id"][rows]))


def _cluster_detections(
    project: Project, detection_ids: list[int], has_crops: bool
) -> Iterator[list[int]]:
    """Yield groups of similar `detection_ids`, starting from the first of them that has one."""
    if len(detection_ids) < MIN_GROUP_SIZE:
        return
    with project.catalogue.begin_read() as session:
        loaded_ids, embeddings = (
            crops.load_crop_embeddings(session, detection_ids, CROP_EMBEDDER)
            if has_crops
            else detections.load_embeddings(
                session, detection_ids, images.find_embedder(session, detection_ids[0]) or ""
            )
        )
    if len(loaded_ids) < MIN_GROUP_SIZE:
        return
    order = np.argsort([*map(detection_ids.index, loaded_ids)])
    vectors = embeddings[order].astype(np.float32)
    # The more candidates there are, the better their mean stands for what they all share.
    vectors -= vectors.sum(axis=0) / (len(vectors) + MAX_GROUP_SIZE**2)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
    for members in _find_cliques(vectors @ vectors.T):
        yield [loaded_ids[order[index]] for index in members]


def _find_cliques(similarities: NDArray[np.float32]) -> list[list[int]]:
    """Return groups of indices whose `similarities` (N, N) all reach `MIN_GROUP_SIMILARITY`."""
    is_similar = similarities >= MIN_GROUP_SIMILARITY
    available_mask = np.ones(len(similarities), np.bool_)
    groups: list[list[int]] = []
    for seed in range(len(similarities)):
        members: list[int] = []
        for index in np.argsort(-similarities[seed], kind="stable").tolist():
            if available_mask[index] and is_similar[index, [seed, *members]].all():
                members.append(index)
        if available_mask[seed] and len(members) >= MIN_GROUP_SIZE:
            groups.append(members[:MAX_GROUP_SIZE])
            # The next group should be another animal.
            available_mask &= ~is_similar[groups[-1]].any(axis=0)
        if len(groups) == MAX_GROUPS_PER_SPECIES:
            break
    return groups
