"""Drawing boxes on example images. Every change is committed immediately and can be undone."""

from app.catalogue.queries import annotations, images, results
from app.domain.records import PERSON, VEHICLE, Box, ExampleImage, ResultBox
from app.workflows.annotation.examples import record_edit_with_examples
from app.workflows.project.lifecycle import Project, wrap_edit, wrap_query

list_manual_boxes = wrap_query(images.list_manual_boxes)
list_species_annotation_ids = wrap_query(images.list_species_annotation_ids)
get_manual_boxes = wrap_query(images.get_annotation_boxes)
delete_boxes = wrap_edit("Delete a box", annotations.delete_boxes)
remove_example_image = wrap_edit("Remove a photo", images.delete_example)


def list_example_images(project: Project) -> list[ExampleImage]:
    return project.run_query(annotations.list_example_images, project.examples_directory)


def list_detected_animals(project: Project, image_id: int) -> list[ResultBox] | None:
    """Return the unreviewed animal detections in `image_id`, or None if it was never scanned."""
    with project.catalogue.begin_read() as session:
        if not images.is_scanned(session, image_id):
            return None
        boxes = results.get_boxes_by_image(session, [image_id])[image_id]
    return [box for box in boxes if not box.is_reviewed and box.label not in (PERSON, VEHICLE)]


def add_box(project: Project, image_id: int, label: str, box: Box) -> int:
    """Add a manual box and return its annotation id.

    `image_id` becomes an example, so that training sees the object that the detector missed.
    """
    with record_edit_with_examples(project, "Draw a box", [image_id]) as session:
        return annotations.add_box(session, image_id, label, box)


def update_box(project: Project, result_box: ResultBox, box: Box) -> int:
    with record_edit_with_examples(project, "Change a box", [result_box.image_id]) as session:
        return annotations.update_box(session, result_box, box)


def add_image_to_examples(project: Project, image_id: int) -> None:
    with record_edit_with_examples(project, "Add a photo", [image_id]):
        pass
