import pytest

from app.media.identity import compute_content_hash, read_serial_number
from tests.support.factories.cards import encode_image, get_time
from tests.support.helpers import require_dataset


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Reconyx_HC500_Hyperfire.jpg", "H500EE06130468"),
        ("20210531082538-RCNX0031.JPG", "H2RXEM06043616"),
        ("idaho-camera-traps.jpg", "UXR6BI02004234"),
        ("sage-grouse-raw.jpg", ""),
    ],
)
def test_read_serial_number_of_real_cameras(name, expected):
    path = require_dataset("cameras") / "images" / name
    assert read_serial_number(path.read_bytes()) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [(" A100 ", "A100"), ("0000000", ""), ("N/A", ""), ("1234567890", "")]
)
def test_read_serial_number_ignores_placeholders(text, expected):
    assert read_serial_number(encode_image(0, serial_number=text)) == expected


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_content_hash_depends_on_pixels_and_not_on_metadata(image_format):
    original, redated, other = (
        compute_content_hash(encode_image(seed, get_time(day), image_format=image_format))
        for seed, day in ((0, 1), (0, 2), (1, 1))
    )
    assert original == redated != other
