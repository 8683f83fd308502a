"""Example images: byte-exact copies in the project, so that training needs no source drive."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from app.catalogue.database import Session
from app.catalogue.queries.files import get_or_create_image
from app.catalogue.queries.images import ImageRecord, filter_example_ids, register_example
from app.catalogue.queries.locations import record_identity
from app.domain.outcomes import ImageImportSummary
from app.domain.scanning import FileMetadata
from app.domain.text import encode_path
from app.errors import UserError
from app.media import discovery, identity, images, timestamps
from app.workflows.project.images import read_image_file, resolve_image_checksum
from app.workflows.project.lifecycle import Project
from detector.utils.atomic_io import write_atomically
from detector.utils.progress import ProgressCallback, ignore_progress


class ImageFile(NamedTuple):
    record: ImageRecord
    metadata: FileMetadata


def add_example_images(
    project: Project, paths: Sequence[Path], progress: ProgressCallback = ignore_progress
) -> ImageImportSummary:
    files, errors = [], []
    with roll_back_copies_on_error(project) as created_names:
        for path in track_progress(paths, "Adding photos", progress):
            try:
                files.append(copy_example_file(project, path, created_names))
            except UserError as error:
                errors.append(str(error))
        with project.history.record_edit("Add photos") as session:
            return ImageImportSummary([register_example(session, file) for file in files], errors)


@contextmanager
def record_edit_with_examples(
    project: Project,
    title: str,
    image_ids: Sequence[int],
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Session]:
    """Open the undoable edit `title`, in which the catalogued `image_ids` become examples."""
    example_ids = project.run_query(filter_example_ids, image_ids)
    missing_ids = [image_id for image_id in dict.fromkeys(image_ids) if image_id not in example_ids]
    with roll_back_copies_on_error(project) as created_names:
        files = [
            copy_example_file(project, read_image_file(project, image_id)[0], created_names)
            for image_id in track_progress(missing_ids, "Copying photos", progress)
        ]
        with project.history.record_edit(title) as session:
            for file in files:
                register_example(session, file)
            yield session


def track_progress[T](items: Sequence[T], stage: str, progress: ProgressCallback) -> Iterator[T]:
    for index, item in enumerate(items):
        progress(stage, index, len(items))
        yield item


@contextmanager
def roll_back_copies_on_error(project: Project) -> Iterator[list[str]]:
    """Yield a list for the names of new example files, and delete them if the block raises."""
    directory_existed = project.examples_directory.exists()
    created_names: list[str] = []
    try:
        yield created_names
    except BaseException:
        for name in created_names:
            (project.examples_directory / name).unlink(missing_ok=True)
        if created_names and not directory_existed:
            project.examples_directory.rmdir()
        raise


def copy_example_file(project: Project, path: Path, created_names: list[str]) -> ImageRecord:
    """Copy `path` into the examples directory. If the copy is new, add it to `created_names`."""
    data, file = _read_image_record(project, path)
    project.examples_directory.mkdir(exist_ok=True)
    suffix = ".jpg" if data.startswith(images.JPEG_START) else path.suffix.lower()
    # `path` may come from an untrusted label file, so only an image extension is carried over.
    stored_path = (
        project.examples_directory
        / f"{file.sha256[:24]}{suffix if suffix in discovery.IMAGE_SUFFIXES else ''}"
    )
    if not stored_path.exists():
        created_names.append(stored_path.name)
    # An existing copy is overwritten too, which repairs a damaged one.
    with write_atomically(stored_path) as temporary_path:
        temporary_path.write_bytes(data)
    return file._replace(stored_name=stored_path.name)


def _read_image_record(project: Project, path: Path) -> tuple[bytes, ImageRecord]:
    """Return the contents of the image file `path`, and its record with no `stored_name`."""
    data, image = images.read_image(path)
    return data, ImageRecord(
        original_name=encode_path(path.name),
        stored_name="",
        sha256=resolve_image_checksum(project, data, path),
        width=image.width,
        height=image.height,
        taken_at=timestamps.read_timestamp(data),
    )


def identify_image_file(project: Project, path: Path) -> ImageFile:
    data, record = _read_image_record(project, path)
    return ImageFile(record, identity.read_metadata(data))


def register_image(session: Session, file: ImageFile) -> int:
    """Return the id of the image in `file`, which need be neither scanned nor an example."""
    record = file.record
    image = get_or_create_image(
        session, record.sha256, record.width, record.height, record.taken_at
    )
    # The content hash lets a scan recognize the image even if its file is tagged first.
    record_identity(session, image.id, record.sha256, file.metadata)
    return image.id
