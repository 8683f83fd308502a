"""Review decisions on detections, and negative labels on images. Training uses both.

Every change is committed immediately and can be undone.
"""

from collections.abc import Sequence
from pathlib import Path

from app.catalogue.queries import annotations, images, privacy
from app.catalogue.queries.species import resolve_species_id
from app.domain import outcomes, records
from app.workflows.annotation.examples import (
    copy_example_file,
    identify_image_file,
    record_edit_with_examples,
    register_image,
    roll_back_copies_on_error,
    track_progress,
)
from app.workflows.project.lifecycle import Project, wrap_edit
from detector.utils.progress import ProgressCallback, ignore_progress

confirm_boxes = wrap_edit("Confirm", annotations.confirm_boxes)
reject_boxes = wrap_edit("False detection", annotations.reject_boxes)
relabel_boxes = wrap_edit("Relabel", annotations.relabel_boxes)
mark_blank = wrap_edit("Mark as blank", annotations.add_blank_labels)
clear_review = wrap_edit("Clear review", annotations.clear_review)
clear_rejections = wrap_edit("Bring back", annotations.delete_rejections)
set_privacy = wrap_edit("Change privacy", privacy.set_privacy)


def add_boxes_as_examples(
    project: Project,
    boxes: Sequence[records.ResultBox],
    label: str,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Relabel `boxes` and make their images examples, so that they also train the detector."""
    with record_edit_with_examples(
        project, "Add examples", [box.image_id for box in boxes], progress
    ) as session:
        annotations.relabel_boxes(session, boxes, label)


def add_negative_labels(
    project: Project,
    paths: Sequence[Path],
    species: str | None,
    progress: ProgressCallback = ignore_progress,
) -> outcomes.NegativeLabelSummary:
    """Label the images at `paths` as not showing `species`, or as blank if it is None.

    The images become examples, so that training needs no source drive. Any error rolls back
    everything.
    """
    project.run_query(resolve_species_id, species)  # Reject an unknown name before copying.
    with roll_back_copies_on_error(project) as created_names:
        files = [
            copy_example_file(project, path, created_names)
            for path in track_progress(paths, "Marking photos", progress)
        ]
        with project.history.record_edit("Mark a photo") as session:
            for file in files:
                annotations.add_negative_label(
                    session, images.register_example(session, file), species
                )
    return outcomes.NegativeLabelSummary(len({file.sha256 for file in files}), species)


def remove_negative_labels(
    project: Project, paths: Sequence[Path], species: str | None
) -> outcomes.NegativeLabelSummary:
    files = [identify_image_file(project, path) for path in paths]
    with project.history.record_edit("Take a mark off") as session:
        image_ids = [register_image(session, file) for file in files]
        image_count = annotations.delete_negative_labels(session, image_ids, species)
    return outcomes.NegativeLabelSummary(image_count, species, is_removal=True)


def set_file_privacy(
    project: Project,
    paths: Sequence[Path],
    is_private: bool | None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[int, int]:
    """Call `set_privacy` for the images at `paths`, which a later scan may be the first to list.

    Return the number of images, and how many of them are private afterwards.
    """
    files = [
        identify_image_file(project, path)
        for path in track_progress(paths, "Marking photos", progress)
    ]
    with project.history.record_edit("Change privacy") as session:
        image_ids = {register_image(session, file) for file in files}
        privacy.set_privacy(session, image_ids, is_private)
        return len(image_ids), sum(privacy.is_image_private(session, key) for key in image_ids)
