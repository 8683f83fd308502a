"""Reading, editing and filtering the observations of bursts. Each edit is one undo step."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np

from app.catalogue.queries.results import get_image_results
from app.catalogue.queries.review import attributes, editing, observations
from app.catalogue.queries.review.answers import BurstAnswers, store_answers
from app.domain.filters import ImageSubset, ResultFilter
from app.domain.records import BLANK, UNLABELED, ImageResult, Observation, ObservationDetails
from app.domain.review.answers import Answer, Flag
from app.domain.review.observation_filter import ObservationFilter, parse_observation_filter
from app.domain.text import format_count
from app.workflows.annotation.fields import list_fields
from app.workflows.project.lifecycle import Project, wrap_edit, wrap_query
from app.workflows.project.reviewer import get_reviewer_name

_IMAGE_BATCH_SIZE = 2000
_FLAG_TITLES = {Flag.STAR: "the star", Flag.SECOND_OPINION: "“Needs a second opinion”"}

get_observations = wrap_query(observations.get_covering_observations)
find_observed_images = wrap_query(attributes.find_observed_images)
list_attribute_values = wrap_query(attributes.list_attribute_values)
delete_observation = wrap_edit("Delete an observation", editing.delete_observation)


def list_burst_observations(project: Project, image_ids: Sequence[int]) -> list[Observation]:
    """Return the observations that cover any of `image_ids`, oldest first."""
    by_image = get_observations(project, image_ids)
    by_id = {item.id: item for items in by_image.values() for item in items}
    return [by_id[key] for key in sorted(by_id)]


def list_all_observations(project: Project) -> list[Observation]:
    """Return every observation, with one transaction per batch so that edits are not blocked."""
    image_ids = project.run_query(observations.list_answered_image_ids)
    return [
        item
        for batch in batched(image_ids, _IMAGE_BATCH_SIZE, strict=False)
        for items in project.run_query(observations.get_observations, batch).values()
        for item in items
    ]


def list_burst_results(
    project: Project, image_ids: Sequence[int], threshold: float | None = None
) -> list[ImageResult]:
    return list(filter(None, project.run_query(get_image_results, image_ids, threshold)))


def add_observation(
    project: Project,
    image_ids: Sequence[int],
    label: str,
    model_probability: float | None = None,
    **changes: Any,
) -> None:
    """Add an observation to the burst `image_ids`, whose first frame is the one that was shown.

    Its count adds to those of the same `label`. `changes` are fields of `ObservationDetails`.
    """
    with project.history.record_edit("Add an observation") as session:
        details = editing.apply_changes(session, ObservationDetails(), changes)
        is_present = label not in (BLANK, UNLABELED)
        answer = Answer(image_ids[0], label, is_present, details, "", model_probability)
        request = BurstAnswers(list(image_ids), [answer], is_addition=is_present)
        store_answers(session, [request], get_reviewer_name())


def relabel_observation(
    project: Project,
    image_ids: Sequence[int],
    observation_id: int,
    label: str,
    model_probability: float | None = None,
) -> None:
    """Give a positive observation of the burst `image_ids` another species or category."""
    with project.history.record_edit("Change the species of an observation") as session:
        editing.get_observation_row(session, observation_id)
        answer = Answer(image_ids[0], label, model_probability=model_probability)
        request = BurstAnswers(list(image_ids), [answer], relabeled_id=observation_id)
        store_answers(session, [request], get_reviewer_name())


def update_observation(project: Project, observation_id: int, **changes: Any) -> None:
    """Set the fields of `ObservationDetails` in `changes`. See `editing.apply_changes`."""
    with project.history.record_edit("Edit an observation") as session:
        editing.update_observation(session, observation_id, changes, get_reviewer_name())


def toggle_flag(project: Project, bursts: Sequence[Sequence[int]], flag: Flag) -> bool:
    """Set `flag` on `bursts`, or clear it if all have it. Return whether it is set now.

    Each burst is its image ids, with the shown frame first. An unanswered one stays unanswered.
    """
    title = f"Change {_FLAG_TITLES[flag]} for {format_count(len(bursts), 'burst')}"
    with project.history.record_edit(title) as session:
        return editing.toggle_flag(session, bursts, flag, get_reviewer_name())


def parse_conditions(project: Project, texts: Sequence[str]) -> ObservationFilter:
    return parse_observation_filter(texts, list_fields(project))


def restrict_filter(
    project: Project, result_filter: ResultFilter, observation_filter: ObservationFilter
) -> ResultFilter:
    """Return `result_filter`, limited to the bursts that match `observation_filter`."""
    if not observation_filter:
        return result_filter
    image_ids = find_observed_images(project, observation_filter, result_filter.label)
    title = str(observation_filter)
    if (subset := result_filter.subset) is not None:
        title, image_ids = f"{subset.title}, {title}", np.intersect1d(image_ids, subset.image_ids)
    return replace(result_filter, subset=ImageSubset(title, image_ids))
