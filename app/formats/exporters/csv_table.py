"""CSV exporter: one row per box or positive answer, and one per blank or failed image."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from app.domain.records import (
    BLANK,
    UNLABELED,
    ImageResult,
    Observation,
    ObservationDetails,
    ResultBox,
)
from app.domain.review.consolidation import merge_remarks
from app.ecology.analysis import ImageEventIndex
from app.formats.exporters.common import (
    BOOLEAN_TEXT,
    escape_field_value,
    escape_formula,
    open_csv_writer,
)
from detector.config.model import CATEGORIES

COLUMNS = (
    "folder", "file", "station", "timestamp", "status",
    "label", "score", "nearest_species", "species_score", "x", "y", "width", "height",
    "image_width", "image_height", "reviewed", "model", "may_hold_person", "failure", "sha256",
    "burst", "outside_dates", "scientific_name", "event",
    "count", "sex", "life_stage", "behaviour", "individual", "notes", "reviewer", "answer",
    "starred", "second_opinion", "reviewed_at",
)  # fmt: skip
_ANSWER_COLUMN_COUNT = len(COLUMNS) - COLUMNS.index("count")


def write_csv(
    results: Iterable[ImageResult],
    scientific_names: Mapping[str, str],
    output_path: Path,
    event_index: ImageEventIndex,
    field_names: Sequence[str] = (),
) -> None:
    """Write `results`. The project-defined `field_names` are the last columns."""
    with open_csv_writer(output_path, [*COLUMNS, *map(escape_formula, field_names)]) as writer:
        for result in results:
            items: list[ResultBox | Observation | None] = [*result.boxes, *result.observations]
            # A blank or failed image has one row, without a box.
            for item in items or [None]:
                cells = _build_row(result, item, scientific_names, event_index)
                writer.writerow(cells + _build_answer_cells(result, item, field_names))


def _build_row(
    result: ImageResult,
    item: ResultBox | Observation | None,
    scientific_names: Mapping[str, str],
    event_index: ImageEventIndex,
) -> tuple[object, ...]:
    """Return the cells before `count`. A dict per row would be slow for a million images."""
    label_cells: tuple[object, ...]
    if isinstance(item, ResultBox):
        is_reviewed = item.is_confirmed
        label_cells = (
            item.score,
            escape_formula(item.nearest_species),
            item.species_score,
            *(round(value, 1) for value in item.box.xywh),
        )
    elif item:
        is_reviewed = True
        species_cells = (
            (None, None) if item.label in CATEGORIES else (escape_formula(item.label), 1.0)
        )
        label_cells = (1.0, *species_cells, *[None] * 4)
    else:
        is_reviewed = result.is_confirmed_blank
        label_cells = (None,) * 7
    return (
        escape_formula(result.root_path),
        escape_formula(result.relative_path),
        escape_formula(result.station),
        result.timestamp and result.timestamp.isoformat(),
        result.status,
        item and escape_formula(item.label),
        *label_cells,
        result.width,
        result.height,
        BOOLEAN_TEXT[is_reviewed],
        "user" if is_reviewed else escape_formula(result.model_name),
        BOOLEAN_TEXT[result.may_hold_person],
        escape_formula(result.failure),
        result.sha256,
        event_index.burst_ids.get(result.image_id),
        BOOLEAN_TEXT[result.image_id in event_index.outside_dates_image_ids],
        item and escape_formula(scientific_names.get(item.label)),
        item and event_index.get_event_id(result.image_id, item.label),
    )


def _build_answer_cells(
    result: ImageResult, item: ResultBox | Observation | None, field_names: Sequence[str]
) -> tuple[object, ...]:
    """Return the cells from `count` on. A negative answer has no row, so it is on its image's."""
    negatives = result.negative_observations
    if isinstance(item, Observation):
        source = item
    elif negatives and not result.observations:
        source = negatives[0]
    elif not negatives:
        return (None,) * (_ANSWER_COLUMN_COUNT + len(field_names))
    else:
        source = None
    details = ObservationDetails()
    if source is not None:
        details = merge_remarks(source.details, *(answer.details for answer in negatives))
    answers = (
        BLANK if answer.label == BLANK else f"not {answer.label}"
        for answer in negatives
        if answer.label != UNLABELED
    )
    texts = (
        details.sex,
        details.life_stage,
        details.behaviour,
        details.individual,
        details.notes,
        details.reviewer,
        "; ".join(answers),
    )
    return (
        details.count,
        *map(escape_formula, texts),
        source and BOOLEAN_TEXT[details.is_starred],
        source and BOOLEAN_TEXT[details.needs_second_opinion],
        source and source.answered_at and source.answered_at.isoformat(),
        *(escape_field_value(details.field_values.get(name)) for name in field_names),
    )
