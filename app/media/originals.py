"""Recognizing the files that could be a camera's originals, which no output may replace."""

from contextlib import suppress
from pathlib import Path

from app.domain.file_types import UNSUPPORTED_IMAGE_SUFFIXES, VIDEO_SUFFIXES
from app.media.discovery import IMAGE_SUFFIXES
from app.media.images import JPEG_START, open_image

# The value of the PNG `Software` field in a saved heatmap.
HEATMAP_SOFTWARE_TAG = "RareCam heatmap"
_HEADER_BYTES = 2**16


def may_be_original(path: Path) -> bool:
    """Return whether the file `path` is an image or a video, by its name or by its contents."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if header.startswith(JPEG_START):
        return True
    # Pillow raises many exception types for a file that is not an image.
    with suppress(Exception):
        return open_image(header).info.get("Software") != HEATMAP_SOFTWARE_TAG
    return path.suffix.lower() in (*IMAGE_SUFFIXES, *UNSUPPORTED_IMAGE_SUFFIXES, *VIDEO_SUFFIXES)
