import pytest

from app.errors import UserError
from app.formats.importers.discovery import read_labels
from tests.support.factories.label_files import (
    LYNX_BOXES,
    YOLO_LINE,
    build_voc_xml,
    get_boxes_by_image,
    write_and_read_labels,
)
from tests.support.helpers import write_json


def test_read_labels_does_not_list_images_for_coco(tmp_path):
    document = {
        "categories": [{"id": 1, "name": "lynx"}],
        "images": [{"id": 1, "file_name": "a.jpg", "width": 400, "height": 200}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [40, 60, 120, 80]}],
    }
    label_file = read_labels(write_json(tmp_path / "a.JSON", document), list_images=pytest.fail)
    assert get_boxes_by_image(label_file) == {"a.jpg": LYNX_BOXES}


@pytest.mark.parametrize("selected_path", ["", "Annotations", "Annotations/a.xml"])
def test_read_labels_reads_voc_dataset_from_any_level(tmp_path, selected_path):
    files = {
        "Annotations/a.xml": build_voc_xml(),
        "Annotations/._a.xml": b"\0",
        "ImageSets/x.txt": "a",
    }
    image_paths = ["JPEGImages/A.JPG", "SegmentationClass/a.png"]
    label_file = write_and_read_labels(tmp_path, files, selected_path, image_paths)
    assert get_boxes_by_image(label_file) == {"JPEGImages/A.JPG": LYNX_BOXES}


@pytest.mark.parametrize(
    "selected_path", ["", "data.yaml", "labels", "labels/train", "labels/train/a.txt"]
)
def test_read_labels_reads_yolo_dataset_from_any_level(tmp_path, selected_path):
    files = {"data.yaml": "names: [lynx]", "labels/train/a.txt": YOLO_LINE, "about.txt": "Hello"}
    image_paths = ["images/train/a.png", "images/val/a.png"]
    label_file = write_and_read_labels(tmp_path, files, selected_path, image_paths)
    assert get_boxes_by_image(label_file) == {"images/train/a.png": LYNX_BOXES}


@pytest.mark.parametrize("label_directory", ["train/labels", "obj_train_data"])
@pytest.mark.parametrize("is_root_selected", [True, False])
def test_read_labels_ignores_readme_and_split_lists(tmp_path, label_directory, is_root_selected):
    files = {
        "obj.names": "lynx",
        f"{label_directory}/a.txt": YOLO_LINE,
        "train.txt": "a.jpg",
        "README.x.txt": "x",
    }
    selected_path = "" if is_root_selected else label_directory
    label_file = write_and_read_labels(tmp_path, files, selected_path, ["north/a.jpg"])
    assert get_boxes_by_image(label_file) == {"north/a.jpg": LYNX_BOXES}


def test_read_labels_matches_classes_and_images_per_directory(tmp_path):
    files = {
        "n/classes.txt": "lynx",
        "n/a.txt": YOLO_LINE,
        "s/classes.txt": "fox",
        "s/a.txt": YOLO_LINE,
    }
    label_file = write_and_read_labels(tmp_path, files, image_paths=["a.jpg", "n/a.jpg", "s/a.jpg"])
    class_names = {image.file: image.boxes[0].name for image in label_file.images}
    assert class_names == {"n/a.jpg": "lynx", "s/a.jpg": "fox"}


@pytest.mark.parametrize(
    ("label_path", "declared_name", "image_paths"),
    [
        ("a.xml", "old.jpg", ["a.jpg", "old.jpg"]),
        ("1.xml", "C:\\photos\\a.jpg", ["a.jpg"]),
        ("a.xml", "a.png", ["a.png", "a.jpg"]),
        ("a.jpg.xml", "", ["a.jpg", "a.png"]),
        ("north/a.xml", "", ["2024/north/a.jpg", "2024/south/a.jpg"]),
        ("caf\u00e9.1.xml", "", ["cafe\u0301.1.jpg"]),
    ],
)
def test_read_labels_matches_label_to_image(tmp_path, label_path, declared_name, image_paths):
    files = {label_path: build_voc_xml(header_xml=f"<filename>{declared_name}</filename>")}
    label_file = write_and_read_labels(tmp_path, files, label_path, image_paths)
    assert label_file.images[0].file == image_paths[0]


@pytest.mark.parametrize(
    ("label_paths", "image_paths", "expected"),
    [
        (["a.xml"], [], "photo a for .*a.xml was not found"),
        (["a.xml"], ["a.jpg", "a.png"], "a.jpg or a.png"),
        (["a.xml"], ["n/a.jpg", "s/a.jpg"], "n/a.jpg or s/a.jpg"),
        (["n/a.xml"], ["n/b.jpg", "s/a.jpg"], "s/a.jpg is in a different subfolder"),
        (["n/1/a.xml", "s/1/b.xml"], ["s/1/a.jpg", "s/1/b.jpg"], "different subfolder"),
        (["n/a.xml", "s/a.xml"], ["a.jpg"], "both match"),
    ],
)
def test_read_labels_rejects_missing_or_ambiguous_image(
    tmp_path, label_paths, image_paths, expected
):
    files = dict.fromkeys(label_paths, build_voc_xml())
    with pytest.raises(UserError, match=expected):
        write_and_read_labels(tmp_path, files, image_paths=image_paths)


@pytest.mark.parametrize(
    ("files", "selected_path", "expected"),
    [
        ({}, "missing", "was not found"),
        ({"a.json": "{}"}, "", "No Pascal VOC or YOLO labels"),
        ({"a.csv": ""}, "a.csv", "not a label file"),
        ({"classes.txt": "fox", "mine/a.txt": YOLO_LINE}, "mine", "No data.yaml"),
        (
            {"classes.txt": "lynx", "a.txt": YOLO_LINE, "b.xml": build_voc_xml()},
            "",
            "both Pascal VOC and YOLO",
        ),
    ],
)
def test_read_labels_rejects_invalid_selection(tmp_path, files, selected_path, expected):
    with pytest.raises(UserError, match=expected):
        write_and_read_labels(tmp_path, files, selected_path)
