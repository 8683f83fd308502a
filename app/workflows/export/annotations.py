"""Exporting the user's manual boxes."""

from pathlib import Path

from app.catalogue.queries.images import iterate_annotated_images
from app.domain import outcomes
from app.ecology.analysis import ImageEventIndex
from app.errors import UserError
from app.formats.exporters.coco import write_coco
from app.workflows.annotation import boxes, species
from app.workflows.project.lifecycle import Project
from app.workflows.project.outputs import write_output_file


def export_annotations(
    project: Project, output_path: Path, overwrite: bool = False
) -> outcomes.AnnotationExportSummary:
    """Write all drawn and confirmed boxes as COCO. Examples refer to the project's copies."""
    example_paths = {
        example.image_id: example.path for example in boxes.list_example_images(project)
    }
    with project.catalogue.begin_read() as session:
        images = list(iterate_annotated_images(session, example_paths))
    if not images:
        raise UserError(
            f"{project.directory} has no boxes of yours yet. Draw or confirm some first."
        )
    with write_output_file(project, output_path, overwrite) as temporary_path:
        write_coco(
            images,
            species.get_scientific_names(project),
            [image.root_path for image in images],
            temporary_path,
            ImageEventIndex(),
        )
    return outcomes.AnnotationExportSummary(output_path, sum(len(image.boxes) for image in images))
