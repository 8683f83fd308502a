"""Labelling bursts as they were displayed. Each call is one undo step.

A label is stored as an observation of the burst. It annotates no box, so it makes no example and
states no count.
"""

from collections.abc import Callable, Sequence

from app.catalogue.queries.results import get_boxes_by_image
from app.domain.records import BLANK
from app.domain.review.answers import Answer
from app.domain.review.burst_summary import BurstSummary
from app.domain.text import format_count
from app.workflows.project.lifecycle import Project
from app.workflows.review.burst_listing import BurstListing
from app.workflows.verification.answers import record_answers
from detector.config.model import CATEGORIES

# The (label, is_present) pairs to record for one burst.
type _Statements = list[tuple[str, bool]]


def confirm_bursts(project: Project, listing: BurstListing, bursts: Sequence[BurstSummary]) -> None:
    """Give each burst the label by which it is listed."""
    _record_statements(
        project, listing, bursts, "Confirm {}", lambda burst: [(burst.label, burst.label != BLANK)]
    )


def deny_bursts(project: Project, listing: BurstListing, bursts: Sequence[BurstSummary]) -> None:
    """State that each burst does not show the species by which it is listed."""
    _record_statements(project, listing, bursts, "Reject the species of {}", _deny_species)


def relabel_bursts(
    project: Project, listing: BurstListing, bursts: Sequence[BurstSummary], label: str
) -> None:
    """Give the bursts `label` in place of the species of each."""

    def list_statements(burst: BurstSummary) -> _Statements:
        return [(label, True), *(_deny_species(burst) if burst.label != label else ())]

    _record_statements(project, listing, bursts, "Label {}", list_statements)


def mark_bursts_blank(
    project: Project, listing: BurstListing, bursts: Sequence[BurstSummary]
) -> None:
    """Label the bursts as blank. One that has a second species only loses the displayed one.

    The user may have seen nothing but the crop of a bush, and a blank would hide the other animal.
    """
    frame_ids = [image_id for burst in bursts for image_id in burst.frame_ids]
    boxes = project.run_query(get_boxes_by_image, frame_ids, listing.result_filter.threshold)

    def list_statements(burst: BurstSummary) -> _Statements:
        labels = {box.label for image_id in burst.frame_ids for box in boxes.get(image_id, ())}
        has_other_species = labels.union(burst.observed_labels) - {burst.label, *CATEGORIES}
        return _deny_species(burst) if has_other_species else [(BLANK, False)]

    _record_statements(project, listing, bursts, "Mark {} as blank", list_statements)


def add_burst_label(
    project: Project,
    listing: BurstListing,
    bursts: Sequence[BurstSummary],
    label: str,
    confirms: bool,
) -> None:
    """Add `label` to each burst. With `confirms`, also state the species by which it is listed."""

    def list_statements(burst: BurstSummary) -> _Statements:
        species_names = [name for name, _ in _deny_species(burst) if confirms]
        return [(name, True) for name in (*species_names, label)]

    _record_statements(project, listing, bursts, "Add a label to {}", list_statements)


def _deny_species(burst: BurstSummary) -> _Statements:
    # A category is never denied: `not person` would clear the privacy of frames not on screen.
    return [] if burst.label in (BLANK, *CATEGORIES) else [(burst.label, False)]


def _get_best_score(burst: BurstSummary, species: str) -> float | None:
    return burst.box.species_score if burst.box and burst.box.nearest_species == species else None


def _record_statements(
    project: Project,
    listing: BurstListing,
    bursts: Sequence[BurstSummary],
    title_template: str,
    list_statements: Callable[[BurstSummary], _Statements],
) -> None:
    statements = [(burst, *item) for burst in bursts for item in list_statements(burst)]
    # The best box has the burst's score for its own species. Any other needs all the boxes.
    frame_ids = [
        image_id
        for burst, label, _ in statements
        if label in listing.predicted_species and _get_best_score(burst, label) is None
        for image_id in burst.frame_ids
    ]
    threshold = listing.result_filter.threshold
    boxes = project.run_query(get_boxes_by_image, frame_ids, threshold) if frame_ids else {}

    def get_probability(burst: BurstSummary, label: str) -> float | None:
        if label not in listing.predicted_species:
            return None
        scores = [
            box.species_score
            for image_id in burst.frame_ids
            for box in boxes.get(image_id, ())
            if box.nearest_species == label
        ]
        return max(filter(None, [_get_best_score(burst, label), *scores]), default=0.0)

    answers = [
        Answer(
            burst.result.image_id,
            label,
            is_present,
            model_probability=get_probability(burst, label),
        )
        for burst, label, is_present in statements
    ]
    if answers:
        title = title_template.format(format_count(len(bursts), "burst"))
        record_answers(project, answers, title, listing.bursts)
