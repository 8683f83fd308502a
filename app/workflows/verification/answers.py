"""Recording a person's answers for bursts. Each call is one undo step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from app.catalogue.index.bursts import Bursts
from app.catalogue.index.evidence import BurstTable
from app.catalogue.queries.review.answers import BurstAnswers, store_answers
from app.domain.records import UNLABELED, ImageResult
from app.domain.review.answers import Answer, AnswerSummary
from app.domain.review.consolidation import consolidate_answers
from app.domain.review.relabeling import SPECIES_CODE_OFFSET
from app.domain.text import make_name_key
from app.errors import UserError
from app.workflows.models.registry import list_models
from app.workflows.project.lifecycle import Project
from app.workflows.project.reviewer import get_reviewer_name
from detector.utils.progress import ProgressCallback, ignore_progress
lazy from app.workflows.models.identification import apply_answers


def record_answers(
    project: Project,
    answers: Sequence[Answer],
    title: str,
    bursts: Bursts | None = None,
    is_own: bool = True,
    is_import: bool = False,
) -> AnswerSummary:
    """Store all of `answers` as the undo step `title`, or none if one raises `UserError`.

    `bursts` are those that the user was shown. Giving them saves loading the index, but `answers`
    must then have their `model_probability`. With `is_own`, the default reviewer is the user.
    With `is_import`, what the answers replace of another reviewer's is kept as a note, and flagged.
    """
    if bursts is None:
        snapshot = project.snapshot_cache.get_snapshot()
        bursts, answers = snapshot.bursts, _add_probabilities(BurstTable(snapshot), answers)
    for answer in answers:
        if not 0 < answer.image_id < len(bursts.ids) or not bursts.ids[answer.image_id]:
            raise UserError(
                f"The photo of the answer “{answer}”{answer.format_origin()} is no longer part of "
                "the survey. Scan its folder again."
            )
    answers_by_burst = defaultdict(list)
    for answer in answers:
        answers_by_burst[int(bursts.ids[answer.image_id])].append(answer)
    burst_answers, outranked_count = [], 0
    for burst_id, group in answers_by_burst.items():
        consistent_answers = _remove_outranked_answers(group)
        outranked_count += len(consistent_answers) < len(group)
        # An outranked answer loses only its label.
        consistent_answers += [
            replace(answer, label=UNLABELED)
            for answer in group
            if answer.details.has_remarks and answer not in consistent_answers
        ]
        burst_answers.append(
            BurstAnswers(
                bursts.get_image_ids(burst_id).tolist(),
                _consolidate_labels(consistent_answers),
                is_import=is_import,
            )
        )
    with project.history.record_edit(title) as session:
        summary = store_answers(session, burst_answers, get_reviewer_name() if is_own else "")
    return replace(summary, outranked_count=outranked_count)


def update_species_names(project: Project, progress: ProgressCallback = ignore_progress) -> bool:
    """Refit the current model to all the answers, and rename the other bursts with it.

    Return whether any image changed.
    """
    return has_trained_model(project) and apply_answers(project, progress).image_count > 0


def has_trained_model(project: Project) -> bool:
    # The last model is the base model. Asking first avoids loading torch for nothing.
    return not list_models(project)[-1].is_current


def compute_model_probability(
    project: Project, results: Sequence[ImageResult], label: str
) -> float | None:
    """Return the probability of `label` in one burst's `results`, without loading the index.

    Return None if the current model does not know `label`.
    """
    if not any(model.is_current and label in model.species for model in list_models(project)):
        return None
    boxes = (box for result in results for box in result.boxes if box.nearest_species == label)
    return max((box.species_score or 0 for box in boxes), default=0)


def _add_probabilities(table: BurstTable, answers: Sequence[Answer]) -> list[Answer]:
    label_keys = {make_name_key(answer.label) for answer in answers if answer.is_present}
    probabilities = {
        key: table.get_stored_probabilities(code)
        for name, code in table.snapshot.label_codes.items()
        if (key := make_name_key(name)) in label_keys and code > SPECIES_CODE_OFFSET
    }
    burst_ids = table.snapshot.bursts.ids
    return [
        replace(answer, model_probability=float(values[burst_ids[answer.image_id] - 1]))
        if (values := probabilities.get(make_name_key(answer.label))) is not None
        and answer.image_id < len(burst_ids)
        else answer
        for answer in answers
    ]


def _remove_outranked_answers(answers: list[Answer]) -> list[Answer]:
    """Drop the negative answers of one burst that a positive one on another frame contradicts.

    An animal often leaves before the last frame, which a person may then list as blank.
    """
    positives = {(item.image_id, item.label): item for item in answers if item.is_present}
    positives_by_frame = defaultdict(list)
    for positive in positives.values():
        positives_by_frame[positive.image_id].append(positive)
    for answer in answers:
        for other in filter(answer.excludes, positives_by_frame[answer.image_id]):
            raise UserError(
                f"The answers “{answer}”{answer.format_origin()} and “{other}”"
                f"{other.format_origin()} contradict each other. Remove one of them."
            )
    distinct_positives = {item.label: item for item in positives.values()}.values()
    return [answer for answer in answers if not any(map(answer.excludes, distinct_positives))]


def _consolidate_labels(answers: list[Answer]) -> list[Answer]:
    groups = defaultdict(list)
    for answer in answers:
        groups[make_name_key(answer.label), answer.is_present].append(answer)
    return [answer for group in groups.values() for answer in consolidate_answers(group)]
