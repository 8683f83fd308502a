"""Importing a person's answers from a CSV file."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from app.catalogue.queries.review.file_references import resolve_file_references
from app.domain.file_types import VIDEO_SUFFIXES
from app.domain.people import resolve_category
from app.domain.records import ANIMAL, BLANK, UNLABELED, ObservationDetails
from app.domain.review.answers import Answer, AnswerSummary, FileMatch
from app.domain.review.consolidation import join_texts
from app.domain.text import make_name_key
from app.errors import UserError
from app.formats.review_files import ReviewRow, read_review_table
from app.workflows.annotation.fields import list_fields
from app.workflows.annotation.species import list_species_counts
from app.workflows.project.lifecycle import Project
from app.workflows.verification.answers import record_answers, update_species_names
from detector.utils.progress import ProgressCallback, ignore_progress

MAX_LABEL_LENGTH = 120
_SYNONYMS = dict.fromkeys(
    (BLANK, "empty", "nothing", "none", "no animal", "false trigger", "false detection"), BLANK
) | dict.fromkeys(("unidentified animal", "unidentified", "unknown", "unknown animal"), ANIMAL)
# These answer a question that the file does not state, and must not become species.
_NON_LABELS = {
    "yes", "no", "y", "n", "true", "false", "ok", "not", "maybe", "unsure", "sure", "skip", "other",
}  # fmt: skip
_NEGATION = re.compile(r"(?:not|no)[\s_:]+(?:an?\s+)?(.+)", re.IGNORECASE)
_CLOSING_PERIOD = re.compile(r"(?<!\bsp)(?<!\bspp)\.$")
_LABEL_SEPARATOR = re.compile(r"[|;]")


def import_reviews(
    project: Project, path: Path, progress: ProgressCallback = ignore_progress
) -> AnswerSummary:
    """Record all the answers in `path` as one undo step, and update the model's names.

    Raise `UserError`, and record nothing, if any row is unusable.
    """
    species = list_species_counts(project)
    table = read_review_table(path, list_fields(project), [item.name for item in species])
    rows = [row for row in table.rows if row.label or row.details.has_remarks]
    if table.rows and not rows:
        raise UserError(f"{path} has no answers. Fill in its “label” column.")
    matches = project.run_query(resolve_file_references, {row.file for row in rows})
    video_rows = [
        row for row in rows if row.label and row.file.path.lower().endswith(VIDEO_SUFFIXES)
    ]
    video_numbers = {row.number for row in video_rows}
    # A note such as “corrupt” on a file that is not a photo of the survey answers nothing.
    rows = [
        row
        for row in rows
        if row.number not in video_numbers and (row.label or matches[row.file].image_id)
    ]
    scientific_keys = [make_name_key(item.scientific_name) for item in species]
    names = {
        key: item.name
        for key, item in zip(scientific_keys, species, strict=True)
        if key and scientific_keys.count(key) == 1
    } | {make_name_key(item.name): item.name for item in species}
    answers = []
    for row in rows:
        origin = f"row {row.number} of {path.name}"
        image_id = _get_image_id(row, matches[row.file], origin)
        if not row.label:
            answers.append(Answer(image_id, UNLABELED, False, row.details, origin))
            continue
        is_known = make_name_key(row.label) in names
        texts = [row.label] if is_known else _LABEL_SEPARATOR.split(row.label)
        labels = [_parse_label(text.strip(), names, origin) for text in texts]
        details = _resolve_count(row.details, [label for label, is_present in labels if is_present])
        for label, is_present in labels:
            if is_present and row.details.count == 0:
                raise UserError(
                    f"The answer “{label}” ({origin}) has a count of 0. Leave the count empty, or "
                    f"answer “not {label}”."
                )
            answers.append(
                Answer(image_id, label, is_present, details, origin, answered_at=row.answered_at)
            )
    # An empty cell in a column of reviewers is somebody else's answer, not the user's.
    summary = record_answers(
        project,
        answers,
        f"Import answers from {path.name}",
        is_own=not table.has_reviewers,
        is_import=True,
    )
    update_species_names(project, progress)
    return replace(
        summary,
        empty_row_count=len(table.rows) - len(rows) - len(video_rows),
        video_row_count=len(video_numbers),
        ignored_columns=table.ignored_columns,
    )


def _resolve_count(details: ObservationDetails, labels: Sequence[str]) -> ObservationDetails:
    """Return `details` for each of a row's positive `labels`. A shared count becomes a note."""
    if details.count and len(set(labels)) > 1:
        note = f"Count for {' and '.join(labels)}: {details.count}"
        return replace(details, count=None, notes=join_texts(details.notes, note))
    return replace(details, count=details.count or None)


def _get_image_id(row: ReviewRow, match: FileMatch, origin: str) -> int:
    if match.image_id is not None:
        return match.image_id
    problem, remedy = {
        0: ("is not a scanned photo", "Give its path as in the CSV export, or scan it first"),
        1: ("could not be read when it was scanned", "Remove that row"),
    }.get(
        match.match_count,
        ("matches several photos", "Give its full path, or add the “folder” column of the export"),
    )
    if not match.match_count and row.file.root_name:
        problem += f" of “{row.file.root_name}”"
        remedy = "Scan that folder first, or correct the row's RootFolder"
    elif match.rejected_time:
        problem = f"has another date than the scanned photo ({match.rejected_time:%Y-%m-%d})"
        remedy = "Scan that season's folder first, or add a RootFolder column that names this one"
    raise UserError(f"“{row.file.path}” ({origin}) {problem}. {remedy}.")


def _parse_label(text: str, names: Mapping[str, str], origin: str) -> tuple[str, bool]:
    """Return the label in `text`, and whether it is present. `names` maps keys to species."""
    if make_name_key(text) not in names:
        # Neither full-width letters nor a closing period make a new species, except in “sp.”.
        text = _CLOSING_PERIOD.sub("", unicodedata.normalize("NFKC", text))
    key = make_name_key(text)
    negation = None if key in names or key in _SYNONYMS else _NEGATION.fullmatch(text)
    name = negation[1] if negation else text
    key = make_name_key(name)
    category = _SYNONYMS.get(key) or resolve_category(name)
    label = names.get(key) or names.get(key.replace("_", " ")) or category or name
    is_unusable = (
        key in _NON_LABELS or len(name) > MAX_LABEL_LENGTH or not any(map(str.isalpha, key))
    )
    if (is_unusable and key not in names) or (negation and label in (BLANK, ANIMAL)):
        raise UserError(
            f"“{text[:MAX_LABEL_LENGTH]}” ({origin}) is not a label. Give a species, “not” and a "
            "species, “person”, “vehicle” or “blank”."
        )
    if text.endswith("?") and key not in names:
        raise UserError(
            f"“{text}” ({origin}) is a guess, and an answer confirms. Remove the question mark, or "
            "leave the label empty."
        )
    return label, not negation and label != BLANK
