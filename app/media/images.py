"""Reading image files and decoding them to upright RGB arrays, with corruption checks."""

import hashlib
import io
import math
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from app.domain.records import Box
from app.errors import UserError
from app.media.jpeg import JPEG_START as JPEG_START
from app.media.jpeg import CorruptJpegError, check_jpeg
from app.media.paths import to_os_path

type PixelArray = NDArray[np.uint8]

# An image is downscaled by 2 or more while decoding if its long side keeps this many pixels.
DEFAULT_MIN_LONG_SIDE = 1400
MAX_IMAGE_PIXELS = 250_000_000
MAX_IMAGE_BYTES = 1_000_000_000
_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")
# EXIF orientation -> the transpose that makes the image upright. 5 to 8 swap width and height.
_ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImageError(Exception):
    """An image cannot be decoded. The message is stored and exported as the failure reason."""


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """An upright RGB image. `width` and `height` are its size at full resolution."""

    rgb: PixelArray  # (H, W, 3), possibly downscaled
    width: int
    height: int

    @cached_property
    def pil_image(self) -> Image.Image:
        return Image.fromarray(self.rgb)

    def to_decoded_coordinates(self, box: Box) -> Box:
        """Scale `box` from full-resolution pixels to the pixels of `rgb`."""
        return box.scale_coordinates(
            self.rgb.shape[1] / self.width, self.rgb.shape[0] / self.height
        )


def configure_pillow() -> None:
    """Disable Pillow's process-wide pixel limit, which is below some cameras' resolution.

    `decode_image` enforces `MAX_IMAGE_PIXELS` instead.
    """
    Image.MAX_IMAGE_PIXELS = None


def compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_image_bytes(path: Path) -> bytes:
    path = to_os_path(path)
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise UnreadableImageError(f"it is larger than {MAX_IMAGE_BYTES // 10**9} GB")
    return path.read_bytes()


def read_image(path: Path) -> tuple[bytes, DecodedImage]:
    """Return the file content and decoded image of a user-supplied `path`, or raise `UserError`."""
    if not os.path.isfile(to_os_path(path)):
        raise UserError(f"The photo {path} was not found. Check the path and its drive.")
    try:
        data = read_image_bytes(path)
        return data, decode_image(data)
    except UnreadableImageError as error:
        raise UserError(f"{path} cannot be read ({error}). Use another copy of it.") from error


def open_image(data: bytes) -> Image.Image:
    """Parse the header of the image file `data` without decoding its pixels."""
    configure_pillow()
    return Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)


def decode_image(data: bytes, min_long_side: float = DEFAULT_MIN_LONG_SIDE) -> DecodedImage:
    """Decode the image file `data`, or raise `UnreadableImageError`.

    A large image is downscaled by an integer factor, to a long side of at least `min_long_side`.
    """
    if not data:
        raise UnreadableImageError("the file is empty")
    try:
        return _decode_upright(data, min_long_side)
    except UnreadableImageError:
        raise
    except CorruptJpegError as error:
        raise UnreadableImageError(str(error)) from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError("it is not a photo, or its start is damaged") from error
    except MemoryError as error:
        raise UnreadableImageError("there was not enough free memory for it") from error
    except Exception as error:
        # Pillow's decoders raise many exception types for a corrupt file.
        raise UnreadableImageError("it is damaged or cut short") from error


def get_orientation(image: Image.Image) -> int:
    with suppress(Exception):
        return int(image.getexif()[ExifTags.Base.Orientation])
    return 1  # upright, if the tag is missing or corrupt


def _decode_upright(data: bytes, min_long_side: float) -> DecodedImage:
    image = open_image(data)
    width, height = image.size
    if width * height > MAX_IMAGE_PIXELS:
        raise UnreadableImageError(f"it has more than {MAX_IMAGE_PIXELS // 10**6} million pixels")
    scale = min(1.0, min_long_side / max(image.size))
    image.draft("RGB", (math.ceil(width * scale), math.ceil(height * scale)))
    rgb = None
    if data.startswith(JPEG_START):
        rgb, decoder_message = _decode_jpeg_strictly(image, data)
        if (terminated_data := check_jpeg(data, decoder_message)) is not data:
            return _decode_upright(terminated_data, min_long_side)
    if rgb is None:
        # Only `load` detects a truncated file, as left by a dead battery. It also applies and
        # removes a TIFF's orientation, so it must precede `get_orientation`.
        image.load()
    orientation = get_orientation(image)
    if rgb is not None and orientation not in _ORIENTATION_TRANSPOSES:
        return DecodedImage(rgb, width, height)
    rgb_image = _convert_to_rgb(image) if rgb is None else Image.fromarray(rgb)
    rgb_image = rgb_image.reduce(max(int(max(rgb_image.size) // min_long_side), 1))
    if orientation in _ORIENTATION_TRANSPOSES:
        rgb_image = rgb_image.transpose(_ORIENTATION_TRANSPOSES[orientation])
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    return DecodedImage(np.array(rgb_image), width, height)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow clips 16- and 32-bit grayscale at 255. The bit depth is inferred from the values,
        # because a sensor may use only 12 bits.
        levels = np.nan_to_num(np.asarray(image, np.float32)).clip(0, 2**32)
        white_level = min(
            limit for limit in (1, 2**8, 2**12, 2**16, 2**32) if limit >= levels.max()
        )
        image = Image.fromarray((levels * (256 / white_level)).clip(max=255).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")


def _decode_jpeg_strictly(image: Image.Image, data: bytes) -> tuple[PixelArray | None, str]:
    """Decode the JPEG `data` to (H, W, 3) at the draft size of `image`, and return any complaint.

    simplejpeg returns the same pixels as Pillow in half the time, and releases the GIL. The pixels
    are None if Pillow must decode the file: it is CMYK, or deviates from the standard.
    """
    color_space = "CMYK" if image.mode == "CMYK" else "RGB"
    try:
        pixels: PixelArray = simplejpeg.decode_jpeg(
            data, color_space, min_width=image.width, min_height=image.height
        )
    except ValueError as error:
        return None, str(error)
    return pixels if color_space == "RGB" else None, ""
