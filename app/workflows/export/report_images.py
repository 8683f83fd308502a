"""Chooses and encodes the photos that illustrate a species in the report."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import batched

import numpy as np
from PIL import Image

from app.catalogue.queries.review.attributes import find_observed_images
from app.domain.filters import IntArray
from app.domain.records import Box, ImageResult
from app.domain.review.observation_filter import ObservationFilter
from app.ecology.analysis import Analysis
from app.errors import UserError
from app.media.images import UnreadableImageError
from app.reporting.survey.report_content import ReportImage
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import Project
from app.workflows.review import browse

IMAGE_COUNT = 4
IMAGE_SIZE = (480, 360)
MAX_UNREADABLE_COUNT = 12  # per species, after which its drive is taken to be disconnected
# The fraction of the height, at the top and at the bottom, where a camera may print its position.
INFO_STRIP_FRACTION = 0.1
_BOX_MARGIN = 0.2
_MIN_WIDTH_FRACTION = 0.2
_BATCH_SIZE = 100


@dataclass
class ImageSelection:
    images: list[ReportImage] = field(default_factory=list)
    private_count: int = 0  # candidates that were passed over
    unreadable_count: int = 0


def select_images(
    project: Project, analysis: Analysis, species: str, is_exact: bool
) -> ImageSelection:
    """Return frames in which a person confirmed `species`, each from another burst.

    A private frame is never returned. Unless `is_exact`, the information strips are cropped off.
    """
    selection = ImageSelection()
    used_burst_ids = set()
    for result in _iterate_candidates(project, analysis, species):
        burst_id = analysis.snapshot.bursts.ids[result.image_id]
        if burst_id in used_burst_ids or result.failure:
            continue
        if result.may_hold_person:
            selection.private_count += 1
        elif region := _find_region(result, species, is_exact):
            try:
                data = _encode_region(project, result, region)
            except UserError, UnreadableImageError:
                selection.unreadable_count += 1
            else:
                used_burst_ids.add(burst_id)
                is_mistimed = analysis.untimed_mask[result.image_id]
                timestamp = None if is_mistimed else result.timestamp
                selection.images.append(ReportImage(data, result.station, timestamp))
        if (
            len(selection.images) == IMAGE_COUNT
            or selection.unreadable_count == MAX_UNREADABLE_COUNT
        ):
            break
    return selection


def _iterate_candidates(
    project: Project, analysis: Analysis, species: str
) -> Iterator[ImageResult]:
    """Yield the ranked frames: starred bursts first, and those that need a second opinion last."""
    image_ids = _rank_images(analysis, species)
    starred_mask, doubtful_mask = (
        np.isin(image_ids, project.run_query(find_observed_images, flags))
        for flags in (
            ObservationFilter(is_starred=True),
            ObservationFilter(needs_second_opinion=True),
        )
    )
    image_ids = image_ids[np.lexsort([~starred_mask, doubtful_mask])]
    location_ids = analysis.snapshot.images["location_id"][image_ids]
    for batch in batched(map(int, location_ids), _BATCH_SIZE, strict=False):
        yield from browse.get_results(project, batch, analysis.result_filter.threshold)


def _rank_images(analysis: Analysis, species: str) -> IntArray:
    """Return the confirmed frames of `species`: each deployment's best, then each one's second."""
    snapshot, boxes = analysis.snapshot, analysis.snapshot.boxes
    rows = np.flatnonzero(boxes["label_code"] == snapshot.label_codes[species])
    confirmed_rows = rows[boxes["is_confirmed"][rows] & ~boxes["is_overridden"][rows]]
    image_ids = np.unique(boxes["image_id"][confirmed_rows]).astype(np.int64)
    image_ids = image_ids[analysis.scope_mask[image_ids]]
    # The detector's score, even of a box that an annotation has overridden, measures clarity.
    scores = np.zeros(len(analysis.scope_mask), np.float32)
    detection_rows = rows[~boxes["is_manual"][rows]]
    np.maximum.at(scores, boxes["image_id"][detection_rows], boxes["score"][detection_rows])
    deployment_ids = snapshot.images["deployment_id"][image_ids]
    order = np.lexsort([-scores[image_ids], deployment_ids])
    image_ids, deployment_ids = image_ids[order], deployment_ids[order]
    ranks = np.arange(len(order)) - np.searchsorted(deployment_ids, deployment_ids)
    return image_ids[np.lexsort([-scores[image_ids], ranks])]


def _find_region(result: ImageResult, species: str, is_exact: bool) -> Box | None:
    """Return the part of the frame to show, or None if the animal is in an information strip."""
    width, height = result.width or 0, result.height or 0
    strip_height = 0 if is_exact else INFO_STRIP_FRACTION * height
    bounds = Box(0, strip_height, width, height - 2 * strip_height)
    boxes = [item for item in result.boxes if item.label == species]
    # An answer does not say which box is the animal, so all of them are shown.
    corners = [item.box.corners for item in boxes if item.is_confirmed] or [
        item.box.corners for item in boxes
    ]
    if not corners:
        return bounds
    subject = Box.from_corners(*np.min(corners, axis=0)[:2], *np.max(corners, axis=0)[2:])
    center_x, center_y = subject.x + subject.width / 2, subject.y + subject.height / 2
    if not bounds.y < center_y < bounds.y + bounds.height:
        return None
    subject = subject.add_margin(_BOX_MARGIN)
    aspect = IMAGE_SIZE[0] / IMAGE_SIZE[1]
    region_width = min(
        max(subject.width, aspect * subject.height, _MIN_WIDTH_FRACTION * width), width
    )
    region_height = min(max(region_width / aspect, subject.height), bounds.height)
    return Box(
        min(max(center_x - region_width / 2, 0), width - region_width),
        min(max(center_y - region_height / 2, bounds.y), bounds.y + bounds.height - region_height),
        region_width,
        region_height,
    )


def _encode_region(project: Project, result: ImageResult, region: Box) -> bytes:
    """Return `region` as a JPEG file with no metadata."""
    scale = min(IMAGE_SIZE[0] / region.width, IMAGE_SIZE[1] / region.height)
    decoded = load_image(
        project, result.image_id, scale * max(result.width or 0, result.height or 0)
    )
    corners = decoded.to_decoded_coordinates(region).clip_to_size(*decoded.pil_image.size).corners
    size = max(round(scale * region.width), 1), max(round(scale * region.height), 1)
    image = decoded.pil_image.resize(size, Image.Resampling.BICUBIC, corners)
    image.info.clear()  # Pillow would write the original's comment
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=82)
    return buffer.getvalue()
