"""Boxes keep their class and coordinates through every label format."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.workflows.annotation.boxes import list_example_images, list_manual_boxes
from app.workflows.annotation.label_import import import_labels, read_label_file
from app.workflows.export.annotations import export_annotations
from app.workflows.project.lifecycle import create_project
from tests.support.helpers import (
    build_coco_document,
    create_property_settings,
    write_json,
    write_random_image,
)

WIDTH, HEIGHT = 320, 240
CLASS_NAMES = ["lynx", "Snow leopard", "雪豹", "ខ្លារខិន", "no", "7"]
bboxes = st.tuples(
    st.integers(0, 200), st.integers(0, 120), st.integers(2, 120), st.integers(2, 120)
)
labeled_boxes = st.lists(
    st.tuples(st.sampled_from(CLASS_NAMES), bboxes), min_size=1, max_size=5, unique=True
)


def write_coco_labels(directory, boxes):
    document = build_coco_document([("a.jpg", name, bbox) for name, bbox in boxes])
    return write_json(directory / "a.json", document)


def write_voc_labels(directory, boxes):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>"
        for name, (x, y, width, height) in boxes
    )
    (directory / "a.xml").write_text(f"<annotation>{objects}</annotation>", "utf-8")
    return directory / "a.xml"


def write_yolo_labels(directory, boxes):
    (directory / "classes.txt").write_text("\n".join(CLASS_NAMES), "utf-8")
    lines = (
        f"{CLASS_NAMES.index(name)} {(x + width / 2) / WIDTH:.6f} {(y + height / 2) / HEIGHT:.6f} "
        f"{width / WIDTH:.6f} {height / HEIGHT:.6f}\n"
        for name, (x, y, width, height) in boxes
    )
    (directory / "a.txt").write_text("".join(lines))
    return directory


LABEL_WRITERS = [write_coco_labels, write_voc_labels, write_yolo_labels]


def approximate_boxes(boxes):
    return [(name, pytest.approx(bbox, abs=0.01)) for name, bbox in boxes]


def list_project_boxes(project):
    (image,) = list_example_images(project)
    return [
        (result_box.label, result_box.box.xywh)
        for result_box in list_manual_boxes(project, image.image_id)
    ]


@pytest.mark.parametrize("write_labels", LABEL_WRITERS)
@create_property_settings(30)
@given(boxes=labeled_boxes)
def test_read_label_file_returns_written_boxes(write_labels, boxes):
    with TemporaryDirectory() as temporary_directory:
        directory = write_random_image(Path(temporary_directory, "a.jpg")).parent
        (image,) = read_label_file(write_labels(directory, boxes), directory).images
    actual = [(labeled.name, labeled.box.xywh) for labeled in image.scale_boxes(WIDTH, HEIGHT)]
    assert actual == approximate_boxes(boxes)


@create_property_settings(8)
@given(labeled_boxes, st.sampled_from(LABEL_WRITERS))
def test_exported_annotations_transfer_between_projects_and_reimport_adds_nothing(
    boxes, write_labels
):
    with TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        image_directory = write_random_image(root / "images" / "a.jpg").parent
        export_path = root / "out.json"
        source, target = create_project(root / "source"), create_project(root / "target")
        labels_path = write_labels(image_directory, boxes)
        assert import_labels(source, labels_path, image_directory).added_count == len(boxes)
        export_annotations(source, export_path)
        import_labels(target, export_path, source.examples_directory)
        assert list_project_boxes(target) == approximate_boxes(boxes)
        assert import_labels(source, export_path, source.examples_directory).added_count == 0
        assert import_labels(source, labels_path, image_directory).added_count == 0
