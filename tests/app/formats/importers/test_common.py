import pytest

from app.errors import UserError
from app.formats.importers.coco import read_coco
from app.formats.importers.common import parse_finite_numbers
from app.formats.importers.megadetector import read_megadetector
from tests.support.helpers import assert_single_line_message


@pytest.mark.parametrize(
    ("read_file", "format_name"), [(read_coco, "COCO"), (read_megadetector, "MegaDetector")]
)
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'{"images": ', "is not valid JSON"),
        (b'{"images": "caf\xe9"}', "is not valid JSON"),
        (b"[" * 10**6, "is not valid JSON"),
        (b'{"categories": []}', "field 'images'"),
        (b"[]", "is not in"),
    ],
    ids=["syntax", "encoding", "nesting", "missing field", "wrong type"],
)
def test_json_errors_name_path_cause_and_format(
    tmp_path, read_file, format_name, content, expected
):
    path = tmp_path / "labels.json"
    path.write_bytes(content)
    with pytest.raises(UserError, match=expected) as raised:
        read_file(path)
    message = assert_single_line_message(str(raised.value))
    assert message.startswith(str(path))
    assert format_name in message


@pytest.mark.parametrize("value", ["1,5", "inf", None, [1]])
def test_parse_finite_numbers_error_names_the_values(value):
    with pytest.raises(ValueError, match="not a number") as raised:
        parse_finite_numbers([1, "2.5", value], "the box")
    assert str(raised.value).endswith(f"[1, '2.5', {value!r}]")
