import io
from datetime import datetime

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from app.media.sanitize import sanitize_image

LATITUDE = b"12.34567N"
TAKEN_AT = datetime(2026, 3, 1, 23, 50, 7)
XMP = b"<x:xmpmeta><exif:GPSLatitude>" + LATITUDE + b"</exif:GPSLatitude></x:xmpmeta>"
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))


def build_geotagged_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.ImageDescription] = LATITUDE.decode()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] = (12.0, 20.0, 44.4)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = LATITUDE
    return exif.tobytes()


def encode_image(file_format, mode="RGB", orientation=1, **options):
    buffer = io.BytesIO()
    exif = build_geotagged_exif(orientation)
    NOISE.convert(mode).save(buffer, file_format, exif=exif, xmp=XMP, **options)
    return buffer.getvalue()


def encode_jpeg_with_segment(marker, payload):
    data = encode_image("JPEG")
    return data[:2] + bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload + data[2:]


def build_png_comment():
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Comment", LATITUDE.decode())
    return png_info


IMAGE_FACTORIES = {
    "baseline": lambda: encode_image("JPEG", comment=LATITUDE),
    "progressive": lambda: encode_image("JPEG", progressive=True),
    "restart markers": lambda: encode_image("JPEG", restart_marker_blocks=1),
    "grayscale": lambda: encode_image("JPEG", "L"),
    "cmyk": lambda: encode_image("JPEG", "CMYK"),
    "rgb": lambda: encode_image("JPEG", keep_rgb=True),
    "rotated": lambda: encode_image("JPEG", orientation=6),
    "thumbnail": lambda: encode_jpeg_with_segment(0xE0, b"JFXX\0\x10" + encode_image("JPEG")),
    "comment with Adobe prefix": lambda: encode_jpeg_with_segment(
        0xFE, b"Adobe Bridge: " + LATITUDE
    ),
    "mpo": lambda: encode_image("MPO", save_all=True, append_images=[NOISE]),
    "trailer": lambda: encode_image("JPEG") + encode_image("JPEG") + LATITUDE,
    "png": lambda: encode_image("PNG", pnginfo=build_png_comment()),
    "rotated png": lambda: encode_image("PNG", orientation=8),
    "tiff": lambda: encode_image("TIFF"),
    "webp": lambda: encode_image("WEBP"),
}


def decode_with_pillow(data):
    return np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


@pytest.mark.parametrize("name", IMAGE_FACTORIES)
def test_sanitize_image_keeps_only_pixels_and_timestamp(name):
    original = IMAGE_FACTORIES[name]()
    sanitized = sanitize_image(original, TAKEN_AT)
    assert LATITUDE in original
    assert LATITUDE not in sanitized.data
    assert np.array_equal(decode_with_pillow(sanitized.data), decode_with_pillow(original))
    image = Image.open(io.BytesIO(sanitized.data))
    assert (sanitized.suffix, image.format) in ((".jpg", "JPEG"), (".png", "PNG"))
    exif = image.getexif()
    assert set(exif) <= {ExifTags.Base.DateTime, ExifTags.Base.Orientation, ExifTags.IFD.Exif}
    assert exif.get_ifd(ExifTags.IFD.Exif) == {
        ExifTags.Base.DateTimeOriginal: "2026:03:01 23:50:07"
    }


@pytest.mark.parametrize("name", ["baseline", "png"])
def test_sanitize_image_adds_no_timestamp_to_undated_image(name):
    sanitized = sanitize_image(IMAGE_FACTORIES[name](), None)
    assert set(Image.open(io.BytesIO(sanitized.data)).getexif()) <= {ExifTags.Base.Orientation}
