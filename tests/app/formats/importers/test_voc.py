import pytest

from app.errors import UserError
from tests.support.factories.label_files import (
    LYNX_BOXES,
    build_bndbox,
    build_voc_xml,
    get_boxes_by_image,
    write_and_read_labels,
)


@pytest.mark.parametrize(
    "content",
    [
        build_voc_xml(header_xml=""),
        build_voc_xml(header_xml="<size><width>0</width><height>0</height></size>"),
        build_voc_xml(build_bndbox(("21.0", " 31 ", "8e1", 70))),
        build_voc_xml(
            build_bndbox((41, 61, 160, 140)), "<size><width>400</width><height>200</height></size>"
        ),
        build_voc_xml(
            f"<part><name>head</name>{build_bndbox((2, 2, 9, 9))}</part>{build_bndbox()}"
        ),
        build_voc_xml(f"<difficult>1</difficult>{build_bndbox()}"),
        "\ufeff\r\n" + build_voc_xml().replace("\n", " \t\r\n\r\n"),
        build_voc_xml().encode("utf-16"),
    ],
)
def test_read_voc_accepts_format_variations(tmp_path, content):
    label_file = write_and_read_labels(tmp_path, {"a.xml": content})
    assert get_boxes_by_image(label_file) == {"a.jpg": LYNX_BOXES}


def test_read_voc_skips_object_without_box(tmp_path):
    label_file = write_and_read_labels(tmp_path, {"a.xml": build_voc_xml("")})
    assert (get_boxes_by_image(label_file), label_file.skipped_count) == ({"a.jpg": []}, 1)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "not valid XML"),
        ("\n\n<annotation>\n</a>", "mismatched tag on line 4"),
        ('<?xml version="1.0" encoding="x"?><annotation/>', "encoding"),
        ('<?xml version="1.0" encoding="gbk"?><annotation/>', "encoding"),
        ("<annotations/>", "not in Pascal VOC format: its root element is <annotations>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "entity"),
        (build_voc_xml(name=" "), "line 3 has no name"),
        (build_voc_xml(build_bndbox((1, 2, 3))), "line 4 has no ymax"),
        (build_voc_xml(build_bndbox((1, 2, "nan", 4))), "not a number"),
        (build_voc_xml(build_bndbox((50, 2, 9, 9))), "no area"),
        (build_voc_xml(build_bndbox((0, 0, 0, 0))), "no area"),
        (build_voc_xml(build_bndbox((0.1, 0.1, 0.5, 0.5))), "fractions"),
    ],
)
def test_read_voc_error_names_file_and_cause(tmp_path, content, expected):
    with pytest.raises(UserError, match=expected) as raised:
        write_and_read_labels(tmp_path, {"a.xml": content}, "a.xml")
    assert "a.xml" in str(raised.value)
