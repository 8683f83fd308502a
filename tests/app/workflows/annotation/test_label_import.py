"""Importing label files, including ones from other systems and ones with unsafe content."""

import json

import pytest

from app.domain.records import Box
from app.errors import Cancelled, UserError
from app.workflows.annotation.boxes import list_example_images, list_manual_boxes
from app.workflows.annotation.label_import import import_labels
from app.workflows.annotation.species import list_species_counts
from tests.support.helpers import (
    build_coco_document,
    snapshot_directory,
    write_json,
    write_random_image,
)

BBOX = (10, 20, 30, 40)
EXPECTED_BOXES = [("a.jpg", "Snow leopard", Box(*BBOX)), ("b.jpg", "ibex", Box(5, 5, 50, 60))]


@pytest.fixture
def image_directory(tmp_path):
    write_random_image(tmp_path / "images" / "a.jpg", seed=1)
    write_random_image(tmp_path / "images" / "night" / "b.jpg", seed=2)
    return tmp_path / "images"


@pytest.fixture
def station_directory(tmp_path):
    """Two stations whose images share a file name. `private.jpg` lies just outside."""
    for seed, name in enumerate(("stations/ridge/a.jpg", "stations/river/a.jpg", "private.jpg")):
        write_random_image(tmp_path / name, seed)
    return tmp_path / "stations"


@pytest.fixture
def document():
    return build_coco_document(
        [("a.jpg", "Snow leopard", BBOX), ("night/b.jpg", "ibex", (5, 5, 50, 60))]
    )


def import_document(project, document, image_directory, **options):
    label_path = write_json(image_directory.parent / "labels.json", document)
    return import_labels(project, label_path, image_directory, **options)


def write_label_file(directory, *file_names):
    """Write a COCO file in `directory` with one box, of a distinct species, per file name."""
    boxes = [(name, f"species {index}", BBOX) for index, name in enumerate(file_names)]
    return write_json(directory / "labels.json", build_coco_document(boxes))


def list_imported_boxes(project):
    return [
        (example.name, box.label, box.box)
        for example in list_example_images(project)
        for box in list_manual_boxes(project, example.image_id)
    ]


def test_import_labels_copies_images_and_is_idempotent(project, image_directory, document):
    before = snapshot_directory(image_directory)
    assert import_document(project, document, image_directory).added_count == 2
    assert import_document(project, document, image_directory).added_count == 0
    assert list_imported_boxes(project) == EXPECTED_BOXES
    assert list_example_images(project)[0].path.read_bytes() == before[image_directory / "a.jpg"]
    assert snapshot_directory(image_directory) == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_import_labels_accepts_windows_encodings_paths_and_quoted_numbers(
    project, image_directory, document, tmp_path, encoding
):
    document["images"][1]["file_name"] = "night\\b.jpg"
    document["annotations"][0] |= {"image_id": "1", "bbox": ["10", "20", "30.0", "40"]}
    document["annotations"][1] |= {"area": float("nan"), "iscrowd": float("nan")}
    text = json.dumps(document, sort_keys=True)  # annotations precede their categories and images
    (tmp_path / "labels.json").write_text(text, encoding=encoding)
    import_labels(project, tmp_path / "labels.json", image_directory)
    assert list_imported_boxes(project) == EXPECTED_BOXES


def test_import_labels_scales_and_clips_boxes_to_image_size(project, image_directory):
    document = build_coco_document([("a.jpg", "ibex", (600, -20, 100, 120))], size=(640, 480))
    import_document(project, document, image_directory)
    assert list_imported_boxes(project) == [("a.jpg", "ibex", Box(300, 0, 20, 50))]


def test_import_labels_stores_person_as_category_not_species(project, image_directory):
    document = build_coco_document([("a.jpg", "Person", (1, 2, 30, 40))])
    import_document(project, document, image_directory)
    assert list_imported_boxes(project) == [("a.jpg", "person", Box(1, 2, 30, 40))]
    assert list_species_counts(project) == []


@pytest.mark.parametrize(
    ("section", "overrides", "expected_message"),
    [
        ("images", {"file_name": "gone.jpg"}, "gone.jpg was not found"),
        ("images", {"width": 240, "height": 320}, "labelled at 240 by 320"),
        ("images", {"id": 1}, "two images share the id 1"),
        ("annotations", {"category_id": 7}, "category 7"),
        ("annotations", {"bbox": [5, 5, 0, 9]}, "no area"),
        ("annotations", {"bbox": [5, 5, "wide", 9]}, "not a number"),
        ("annotations", {"bbox": [0.1, 0.1, 0.5, 0.5]}, "fractions"),
        ("annotations", {"bbox": [900, 5, 9, 9]}, "outside night/b.jpg"),
    ],
)
def test_import_labels_reports_invalid_entry_and_rolls_back(
    project, image_directory, document, section, overrides, expected_message
):
    document[section][1] |= overrides
    before = snapshot_directory(project.directory)
    with pytest.raises(UserError, match=expected_message):
        import_document(project, document, image_directory)
    assert snapshot_directory(project.directory) == before


def test_import_labels_refuses_conflicting_label_for_existing_box(
    project, image_directory, document
):
    import_document(project, document, image_directory)
    document["categories"][1]["name"] = "argali"
    document["annotations"][1]["bbox"] = [6, 6, 50, 60]
    before = snapshot_directory(project.directory)
    with pytest.raises(UserError, match="argali in the file but ibex in the project"):
        import_document(project, document, image_directory)
    assert snapshot_directory(project.directory) == before


def test_import_labels_skips_unreviewed_predictions(project, image_directory, document):
    document["annotations"][1] |= {"score": 0.9, "reviewed": False}
    assert import_document(project, document, image_directory).skipped_count == 1
    assert list_imported_boxes(project) == EXPECTED_BOXES[:1]


@pytest.mark.parametrize("cancelled_stage", ["Importing", "Saving the boxes"])
def test_import_labels_rolls_back_when_cancelled(
    project, image_directory, document, cancelled_stage
):
    def cancel_after_first_image(stage, completed_count, total_count):
        if stage == cancelled_stage and completed_count:
            raise Cancelled

    before = snapshot_directory(project.directory)
    with pytest.raises(Cancelled):
        import_document(project, document, image_directory, progress=cancel_after_first_image)
    assert snapshot_directory(project.directory) == before


@pytest.mark.parametrize(
    "path_template",
    [
        "C:\\Users\\Sam\\survey\\{}\\a.jpg",
        "\\\\office\\photos\\{}\\a.jpg",
        "/home/sam/{}/a.jpg",
        "../images/{}/a.jpg",
        ".\\{}\\a.jpg",
        "{}/A.JPG",
        " {}//a.jpg ",
    ],
)
def test_import_labels_resolves_foreign_path_styles(project, station_directory, path_template):
    stations = ("ridge", "river")
    label_path = write_label_file(station_directory, *map(path_template.format, stations))
    import_labels(project, label_path, station_directory)
    expected = [(station_directory / station / "a.jpg").read_bytes() for station in stations]
    assert [example.path.read_bytes() for example in list_example_images(project)] == expected


def test_import_labels_does_not_substitute_image_of_other_camera(project, station_directory):
    label_path = write_label_file(station_directory, "D:\\ridge\\a.jpg", "D:\\lake\\a.jpg")
    with pytest.raises(UserError, match="was not found"):
        import_labels(project, label_path, station_directory / "ridge")


@pytest.mark.parametrize(
    "file_name",
    [
        "../private.jpg",
        "..\\private.jpg",
        "ridge/../../private.jpg",
        "{}/private.jpg",
        "",
        ".",
        "..",
        "a\0.jpg",
        "\ud800.jpg",
        "x" * 5000,
        r"\udc2e\udc2e/private.jpg",
    ],
    ids=range(11),
)
def test_import_labels_refuses_coco_path_outside_image_directory(
    project, station_directory, tmp_path, file_name
):
    label_path = write_label_file(tmp_path, "ridge/a.jpg", file_name.format(tmp_path))
    before = snapshot_directory(tmp_path)
    with pytest.raises(UserError, match="was not found"):
        import_labels(project, label_path, station_directory)
    assert snapshot_directory(tmp_path) == before


def test_import_labels_refuses_voc_path_outside_image_directory(
    project, station_directory, tmp_path
):
    (tmp_path / "b.xml").write_text("<annotation><filename>../private.jpg</filename></annotation>")
    with pytest.raises(UserError, match="was not found"):
        import_labels(project, tmp_path / "b.xml", station_directory)


def test_import_labels_ignores_yaml_tags_and_rolls_back_on_late_error(
    project, station_directory, tmp_path
):
    label_directory = tmp_path / "labels"
    for station, class_index in (("ridge", 0), ("river", 5)):
        (label_directory / station).mkdir(parents=True)
        (label_directory / station / "a.txt").write_text(f"{class_index} 0.5 0.5 0.2 0.2")
    (label_directory / "data.yaml").write_text(
        f"names: [lynx]\nx: !!python/object/apply:os.mkdir [{tmp_path / 'side_effect'}]"
    )
    before = snapshot_directory(tmp_path)
    with pytest.raises(UserError, match="uses class 5"):
        import_labels(project, label_directory, station_directory)
    assert snapshot_directory(tmp_path) == before


def test_import_labels_does_not_use_species_name_as_path(project, station_directory, tmp_path):
    document = build_coco_document([("ridge/a.jpg", "../../con", BBOX)])
    label_path = write_json(tmp_path / "labels.json", document)
    before = snapshot_directory(tmp_path)
    import_labels(project, label_path, station_directory)
    (example,) = list_example_images(project)
    created_paths = snapshot_directory(tmp_path).keys() - before.keys()
    assert created_paths == {project.examples_directory, example.path}
    assert [box.label for box in list_manual_boxes(project, example.image_id)] == ["../../con"]
