import pytest

from app.errors import UserError
from tests.support.factories.label_files import (
    LYNX_BOXES,
    YOLO_LINE,
    get_boxes_by_image,
    write_and_read_labels,
)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("data.yaml", "names:\u00a0[lynx, no]"),
        ("data.yaml", "\ufeffnames:\t\r\n\t1: no \r\n\r\n\t'0': lynx\t\r\n"),
        ("other.yml", "names:\n- lynx\n- no"),
        ("classes.txt", "\ufefflynx \r\n\r\nno\t\r\n\r\n"),
        ("obj.names", "lynx\nno"),
    ],
)
def test_read_yolo_accepts_class_file_variations_and_windows_text(tmp_path, file_name, content):
    files = {file_name: content, "a.txt": "\ufeff\r\n0.0\t0.25  0.5 0.3 0.4 \r\n\r\n"}
    label_file = write_and_read_labels(tmp_path, files, file_name)
    assert label_file.class_names == ["lynx", "no"]
    assert get_boxes_by_image(label_file) == {"a.jpg": LYNX_BOXES}


def test_read_yolo_accepts_polygons_and_empty_files_and_skips_predictions(tmp_path):
    polygon = "0 0.1 0.3 0.4 0.5 0.2 0.7"
    lines = f"{polygon}\n{polygon} 0.9\n{YOLO_LINE.strip()} 0.9"
    files = {"classes.txt": "lynx", "a.txt": lines, "test.txt": ""}
    label_file = write_and_read_labels(tmp_path, files, image_paths=["a.jpg", "test.jpg"])
    assert get_boxes_by_image(label_file) == {"a.jpg": LYNX_BOXES, "test.jpg": []}
    assert label_file.skipped_count == 2


@pytest.mark.parametrize(
    ("file_name", "content", "expected"),
    [
        ("a.txt", "\n0 0.5 0.5", "line 2 is not a class number and four numbers"),
        ("a.txt", "1 0.5 0.5 0.1 0.1", "class 1, which .*data.yaml does not list"),
        ("a.txt", "0.5 0.5 0.5 0.1 0.1", "class 0.5"),
        ("a.txt", "0 0,5 0,5 0,1 0,1", "not a number"),
        ("a.txt", "0 50 50 10 10", "contains 50 where a fraction"),
        ("a.txt", "0 0.5 0.5 0 0.1", "no area"),
        ("data.yaml", "nc: 1", "no list of class names"),
        ("data.yaml", "names: [", "not valid YAML on line 1"),
        ("data.yaml", "names: {lynx: 0}", "class number"),
        ("data.yaml", "names: [[lynx]]", "class 0 has no name"),
        ("data.yaml", "names: !!python/name:os.getcwd", "no list of class names"),
        ("data.yaml", "a: &a {0: lynx}\nnames: {<<: *a}", "class number"),
        ("data.yaml", "names: [lynx]\nkpt_shape: [2, 2]", "poses"),
        ("classes.txt", "fox", "different classes"),
    ],
)
def test_read_yolo_error_names_file_and_cause(tmp_path, file_name, content, expected):
    files = {"data.yaml": "names: [lynx]", "a.txt": YOLO_LINE, file_name: content}
    with pytest.raises(UserError, match=expected) as raised:
        write_and_read_labels(tmp_path, files)
    assert file_name in str(raised.value)


def test_read_yolo_accepts_utf_16(tmp_path):
    files = {"a.txt": YOLO_LINE.encode("utf-16"), "classes.txt": "lynx\r\n".encode("utf-16")}
    assert get_boxes_by_image(write_and_read_labels(tmp_path, files)) == {"a.jpg": LYNX_BOXES}
