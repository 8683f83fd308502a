"""Importing a COCO, VOC or YOLO label file as example images with manual boxes."""

from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from app.catalogue.database import Session
from app.catalogue.queries import annotations, images, privacy, species
from app.domain import outcomes, records
from app.domain.people import resolve_category
from app.domain.text import make_name_key
from app.errors import UserError
from app.formats.importers.common import (
    LabeledBox,
    LabeledImage,
    LabelFile,
    LazySequence,
    normalize_label,
    track_iteration,
)
from app.formats.importers.discovery import read_labels
from app.formats.importers.image_paths import DirectoryIndex, create_path_translator
from app.formats.importers.megadetector import is_megadetector
from app.formats.importers.spool import SpooledList
from app.media.discovery import list_media, require_directory
from app.workflows.annotation.examples import (
    ImageFile,
    copy_example_file,
    identify_image_file,
    register_image,
    roll_back_copies_on_error,
    track_progress,
)
from app.workflows.project.lifecycle import CATALOGUE_FILENAME, Project
from detector.utils.progress import ProgressCallback, ignore_progress


def is_detection_file(path: Path) -> bool:
    """Return whether `path` is input for `import_detections` rather than `import_labels`."""
    return is_megadetector(path)


def index_directory(directory: Path, progress: ProgressCallback) -> DirectoryIndex:
    root = require_directory(directory)
    return DirectoryIndex(
        root,
        lambda: track_iteration(
            list_media(root, CATALOGUE_FILENAME), "Looking for photos", 0, progress
        ),
    )


def read_label_file(
    label_path: Path,
    image_directory: Path,
    progress: ProgressCallback = ignore_progress,
    boxed_only: bool = False,
) -> LabelFile:
    """Parse `label_path`, with each image's `file` resolved relative to `image_directory`.

    `boxed_only` allows images without a box to be omitted.
    """
    index = index_directory(image_directory, progress)
    label_file = read_labels(label_path, index.list_image_paths, progress, boxed_only)
    translate_path = create_path_translator(
        lambda: track_iteration(label_file.list_files(), "Matching the photos", 0, progress), index
    )

    def resolve_path(declared_path: str) -> str:
        path = translate_path(declared_path)
        return index.find_path(path) or path

    def load_image(image_index: int) -> LabeledImage:
        image = label_file.images[image_index]
        return replace(image, file=resolve_path(image.file))

    person_files = label_file.person_files
    return replace(
        label_file,
        images=LazySequence(len(label_file.images), load_image),
        person_files=LazySequence(len(person_files), lambda key: resolve_path(person_files[key])),
    )


def import_labels(
    project: Project,
    label_path: Path,
    image_directory: Path,
    progress: ProgressCallback = ignore_progress,
) -> outcomes.LabelImportSummary:
    """Import the boxes in `label_path` and copy their images. Any error rolls back everything.

    An image in which the file names a person becomes private, with or without a box.
    """
    label_file = read_label_file(label_path, image_directory, progress, boxed_only=True)
    person_files = SpooledList[ImageFile]()
    for path in track_progress(label_file.person_files, "Reading photos of people", progress):
        # A dataset is often shared without its images of people. A boxed one is required below.
        with suppress(UserError):
            person_files.append(identify_image_file(project, image_directory / path))
    if not label_file.box_count and not person_files:
        raise UserError(f"{label_path} holds no box that a person drew. Choose another file.")
    with roll_back_copies_on_error(project) as created_names:
        examples = SpooledList[tuple[images.ImageRecord, list[LabeledBox]]]()
        boxed_names: set[str] = set()
        for image in track_progress(label_file.images, "Importing", progress):
            if all(box.is_crowd for box in image.boxes):
                continue
            file = copy_example_file(project, image_directory / image.file, created_names)
            boxes = [box for box in image.scale_boxes(file.width, file.height) if not box.is_crowd]
            examples.append((file, boxes))
            boxed_names.update(box.name for box in boxes)
        with project.history.record_edit("Import boxes") as session:
            # Create species in the file's order, so that an export tends to keep the category ids.
            species_ids = {
                name: species.get_or_create_imported_species_id(
                    session, name, label_file.scientific_names.get(name, "")
                )
                for name in label_file.class_names
                if name in boxed_names and resolve_category(name) is None
            }
            added_count = sum(
                _import_image_boxes(session, file, boxes, species_ids)
                for file, boxes in track_progress(examples, "Saving the boxes", progress)
            )
            for person_file in track_progress(person_files, "Marking photos as private", progress):
                image_ids = [register_image(session, person_file)]
                privacy.record_person_labels(session, image_ids, keep_decisions=True)
    return outcomes.LabelImportSummary(
        added_count=added_count,
        duplicate_count=label_file.box_count - added_count,
        skipped_count=label_file.skipped_count,
        private_count=len(person_files),
    )


def _import_image_boxes(
    session: Session, file: images.ImageRecord, boxes: list[LabeledBox], species_ids: dict[str, int]
) -> int:
    """Register `file` as an example, add those `boxes` that it lacks, and return their number.

    Raise `UserError` if a box contradicts a negative label or the label of an existing box.
    """
    image_id = images.register_example(session, file)
    stored_boxes = images.list_manual_boxes(session, image_id)
    new_boxes = []
    # Skipping exact duplicates avoids the quadratic IoU search when a file is imported again.
    stored_keys = {(stored.label, stored.box) for stored in stored_boxes}
    for imported in (box for box in dict.fromkeys(boxes) if (box.name, box.box) not in stored_keys):
        stored_labels = [
            normalize_label(stored.label)
            for stored in stored_boxes
            if stored.box.compute_iou(imported.box) >= annotations.DUPLICATE_BOX_IOU_THRESHOLD
        ]
        if not stored_labels:
            new_boxes.append(imported)
        elif make_name_key(imported.name) not in map(make_name_key, stored_labels):
            raise UserError(
                f"A box in {file.original_name} is {imported.name} in the file but "
                f"{stored_labels[0]} in the project. Change one of them, and import again."
            )
    for name, group in groupby(new_boxes, lambda box: box.name):
        species_id = species_ids.get(name)
        if annotations.delete_conflicting_negative_labels(session, image_id, species_id):
            raise UserError(
                f"The file boxes {name} in {file.original_name}, where you marked that there is "
                "none. Remove the box or the mark, and import again."
            )
        category = records.ANIMAL if species_id else make_name_key(name)
        annotations.insert_boxes(
            session, image_id, category, species_id, [box.box for box in group]
        )
    return len(new_boxes)
