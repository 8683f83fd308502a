"""Loading a catalogued image, from the project's copy or from a path where it was scanned."""

from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageOps

from app.catalogue.queries import files, images, locations
from app.domain.records import Box
from app.errors import UserError
from app.media.identity import read_metadata
from app.media.images import (
    DEFAULT_MIN_LONG_SIDE,
    DecodedImage,
    UnreadableImageError,
    compute_sha256,
    decode_image,
    read_image_bytes,
)
from app.workflows.project.fingerprints import is_same_image
from app.workflows.project.lifecycle import Project

CROP_MARGIN = 0.08  # fraction of the box size, added on each side


def read_image_file(project: Project, image_id: int) -> tuple[Path, bytes]:
    """Return the path and bytes of the first file that holds `image_id`, whatever its metadata.

    The project's copy is tried first. Raise `UserError` if every file is missing or has changed.
    """
    with project.catalogue.begin_read() as session:
        image = images.get_image_record(session, image_id)
        content_hash = files.get_content_hash(session, image_id)
        scanned_paths = files.list_image_paths(session, image_id)
    example_paths = [project.examples_directory / image.stored_name] if image.stored_name else []
    for path in example_paths + scanned_paths:
        with suppress(OSError, UnreadableImageError):
            if is_same_image(data := read_image_bytes(path), image.sha256, content_hash):
                return path, data
    if example_paths and not scanned_paths:
        raise UserError(
            f"The project's copy of {image.original_name} is missing or damaged. Add that photo "
            "again."
        )
    raise UserError(
        f"This photo is no longer at {scanned_paths[0] if scanned_paths else 'any known path'}. "
        "Connect its drive, or relink its folder if that has moved."
    )


def resolve_image_checksum(project: Project, data: bytes, path: Path | None = None) -> str:
    """Return the checksum that identifies the image in the readable file `data` to the catalogue.

    For a known image with edited metadata, that is not the checksum of `data`. One that has been
    redated since its last scan is recognized only by its `path`.
    """
    sha256 = compute_sha256(data)
    if known_sha256 := project.run_query(locations.find_image_checksum, sha256):
        return known_sha256
    metadata = read_metadata(data)
    with project.catalogue.begin_read() as session:
        same_content = locations.list_images_by_content(session, metadata)
        at_path = files.find_locations(session, path.resolve()) if path and same_content else []
    matches = [image for image in same_content if image.taken_at == metadata.taken_at] or [
        image for image in same_content if image.id in [location.image_id for location in at_path]
    ]
    return matches[0].sha256 if len(matches) == 1 else sha256


def load_image(
    project: Project, image_id: int, min_long_side: float = DEFAULT_MIN_LONG_SIDE
) -> DecodedImage:
    return decode_image(read_image_file(project, image_id)[1], min_long_side)


def create_thumbnail(
    project: Project, image_id: int, box: Box | None, long_side: int
) -> Image.Image:
    """Return `image_id`, cropped to `box` if given, with a longer edge of `long_side` pixels."""
    image = project.run_query(images.get_image_record, image_id)
    region = (
        box.add_margin(CROP_MARGIN).clip_to_size(image.width, image.height)
        if box
        else Box(0, 0, image.width, image.height)
    )
    scale = long_side / max(region.width, region.height)
    decoded = load_image(project, image_id, scale * max(image.width, image.height))
    size = max(round(scale * region.width), 1), max(round(scale * region.height), 1)
    corners = decoded.to_decoded_coordinates(region).clip_to_size(*decoded.pil_image.size).corners
    thumbnail = decoded.pil_image.resize(size, Image.Resampling.BICUBIC, corners)
    # Without autocontrast, a crop of a night image is almost black.
    return ImageOps.autocontrast(thumbnail, cutoff=(0, 0.5), preserve_tone=True)
