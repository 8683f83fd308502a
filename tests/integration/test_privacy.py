"""Every way in which an image becomes private, and the only way in which it stops being so."""

import json

import pytest

from app.catalogue.queries.detections import replace_species_predictions
from app.catalogue.queries.results import get_results
from app.domain.records import Box
from app.errors import Cancelled
from app.workflows.annotation import boxes, decisions, species
from app.workflows.annotation.label_import import import_labels
from app.workflows.verification.answers import Answer, record_answers
from tests.support.factories.label_files import YOLO_LINE, build_voc_xml
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import build_coco_document, write_json, write_random_image

BBOX = (200, 20, 30, 40)


def get_result(project, image_id=1):
    return project.run_query(get_results, [image_id])[0]


def get_species_id(project, name):
    return next(row.id for row in species.list_species_counts(project) if row.name == name)


@pytest.fixture
def image_path(survey_builder):
    """The file of image 1, in which a model has named an okapi."""
    survey_builder.add_image(FakeDetection(species="okapi"))
    return survey_builder.directory / "ridge" / "1.jpg"


@pytest.mark.parametrize(
    ("section", "fields", "expected_label"),
    [
        ("categories", {"name": "Homo sapiens"}, "person"),
        ("categories", {"name": "Ranger"}, "Ranger"),
        ("categories", {"name": "Maasai", "supercategory": "people"}, "Maasai"),
        ("categories", {"name": "Baka", "scientific_name": "Homo sapiens"}, "Baka"),
        ("annotations", {"bbox": None}, "okapi"),
        ("annotations", {"iscrowd": 1}, "okapi"),
        ("annotations", {"reviewed": False}, "okapi"),
    ],
)
def test_coco_person_is_private(project, image_path, tmp_path, section, fields, expected_label):
    document = build_coco_document([("1.jpg", "humans", BBOX)])
    document[section][0] |= fields
    import_labels(project, write_json(tmp_path / "labels.json", document), image_path.parent)
    result = get_result(project)
    assert (result.may_hold_person, result.boxes[0].label) == (True, expected_label)
    project.history.undo()
    assert not get_result(project).may_hold_person


@pytest.mark.parametrize(
    ("files", "expected_label"),
    [
        ({"1.xml": build_voc_xml(header_xml="", name="Personnes")}, "person"),
        ({"1.xml": build_voc_xml("", header_xml="", name="human")}, "okapi"),
        ({"1.txt": YOLO_LINE, "classes.txt": "People"}, "person"),
        ({"1.txt": YOLO_LINE.strip() + " 0.7", "classes.txt": "People"}, "okapi"),
    ],
)
def test_voc_and_yolo_person_is_private(project, image_path, tmp_path, files, expected_label):
    (tmp_path / "labels").mkdir()
    for name, text in files.items():
        (tmp_path / "labels" / name).write_text(text)
    import_labels(project, tmp_path / "labels", image_path.parent)
    result = get_result(project)
    assert (result.may_hold_person, result.boxes[0].label) == (True, expected_label)


def test_flag_outlives_its_label_until_cleared(project, image_path, run_cli, tmp_path):
    decisions.relabel_boxes(project, get_result(project).boxes, "person")
    decisions.clear_review(project, [1])
    assert "may show a person" in run_cli(
        "export", project.directory, tmp_path / "copies", "--format", "copies", fails=True
    )
    run_cli("mark", project.directory, image_path, "--blank")
    assert get_result(project).may_hold_person
    assert "not private" in run_cli("mark", project.directory, image_path, "--no-person")
    assert not get_result(project).may_hold_person
    assert "Now private: 1" in run_cli(
        "mark", project.directory, image_path, "--no-person", "--undo"
    )
    decisions.set_privacy(project, [1], False)
    boxes.add_box(project, 1, "person", Box(*BBOX))
    assert get_result(project).may_hold_person


def test_image_marked_before_its_scan_is_private(project, survey_builder, run_cli, tmp_path):
    path = write_random_image(tmp_path / "inbox" / "a.jpg", 1, (320, 240))
    run_cli("mark", project.directory, path, "--person")
    assert get_result(project, survey_builder.add_image()).may_hold_person
    run_cli("mark", project.directory, path, "--person", "--undo")
    assert not get_result(project).may_hold_person


@pytest.mark.parametrize("names", [("Humans", ""), ("okapi", "Homo sapiens")])
@pytest.mark.parametrize("is_confirmed", [False, True])
def test_species_renamed_to_person_is_private(project, image_path, names, is_confirmed):
    if is_confirmed:
        decisions.confirm_boxes(project, get_result(project).boxes)
    species_id = get_species_id(project, "okapi")
    species.rename_species(project, species_id, *names)
    project.history.undo()
    assert not get_result(project).may_hold_person
    project.history.redo()
    species.delete_species(project, species_id)
    result = get_result(project)
    assert (result.may_hold_person, result.boxes[0].label) == (
        True,
        "person" if is_confirmed else "animal",
    )


def test_species_merged_into_person_is_private(project, image_path):
    target_id = species.add_species(project, "human")
    species.merge_species(project, get_species_id(project, "okapi"), target_id)
    assert get_result(project).may_hold_person


def test_accepted_person_prediction_outlives_its_model(project, survey_builder, image_path):
    species.rename_species(project, get_species_id(project, "bongo"), "human", "")
    for is_accepted in (False, True):
        with project.catalogue.begin_write() as session:
            prediction = 1, survey_builder.output_ids["bongo"], 0.6, is_accepted
            replace_species_predictions(session, [1], [prediction])
            replace_species_predictions(session, [1], [])
        assert get_result(project).may_hold_person == is_accepted


@pytest.mark.parametrize("is_undone", [False, True])
def test_deleted_person_species_still_makes_new_predictions_private(
    project, survey_builder, image_path, is_undone
):
    species_id = get_species_id(project, "bongo")
    species.rename_species(project, species_id, "human", "")
    species.delete_species(project, species_id)
    if is_undone:
        project.history.undo()
        project.history.undo()
    species.delete_species(project, get_species_id(project, "bongo" if is_undone else "okapi"))
    with project.catalogue.begin_write() as session:
        replace_species_predictions(
            session, [1], [(1, survey_builder.output_ids["bongo"], 1, True)]
        )
    assert get_result(project).may_hold_person == (not is_undone)


def test_answer_of_deleted_person_species_becomes_person(project, image_path):
    record_answers(project, [Answer(1, "Ranger")], "Answer")
    species.delete_species(project, get_species_id(project, "Ranger"))
    result = get_result(project)
    assert result.may_hold_person
    assert [observation.label for observation in result.observations] == ["person"]


def test_scan_leaves_import_alone_unless_asked(project, run_cli, cpu_runtime, tmp_path):
    from app.workflows.scanning import detection_import, listing, scan

    cards = tmp_path / "cards"
    write_random_image(cards / "ridge" / "a.jpg")
    person = {"category": "2", "conf": 0.9, "bbox": [0.02, 0.05, 0.03, 0.08]}
    path = write_json(
        tmp_path / "md.json", {"images": [{"file": "ridge/a.jpg", "detections": [person]}]}
    )

    def cancel_matching(stage, done, total):
        if stage == "Matching the photos":
            raise Cancelled

    catalogue_bytes = project.catalogue.path.read_bytes()
    with pytest.raises(Cancelled):
        detection_import.import_detections(project, path, cards, cpu_runtime, cancel_matching)
    assert project.catalogue.path.read_bytes() == catalogue_bytes

    run_cli("import", project.directory, path, "--images", cards)
    files = listing.list_images([cards], print)
    assert scan.count_imported_files(project, files) == 1
    assert scan.estimate_scan_time(project, files, "orefsdet", cpu_runtime, print).image_count == 0
    # Under another root, the file is recognized only by its contents.
    command = "scan", project.directory, cards / "ridge", "--model", "orefsdet"
    assert "Scanned 0 photos. Left the imported results of 1 photo alone.\n" in run_cli(*command)
    assert [box.label for box in get_result(project).boxes] == ["person"]
    assert "Scanned 1 photo" in run_cli(*command, "--replace-imported")
    assert get_result(project).model_name.startswith("orefsdet")
    run_cli("export", project.directory, tmp_path / "coco.json", "--format", "coco")
    assert json.loads((tmp_path / "coco.json").read_text())["images"][0]["may_hold_person"]


@pytest.mark.parametrize("label", ["People", "Ranger", "bongo"])
def test_burst_answer_of_a_person_is_private(project, image_path, label):
    record_answers(project, [Answer(1, label)], "Answer")
    if label == "bongo":
        species.rename_species(project, get_species_id(project, label), "human", "")
    decisions.clear_review(project, [1])
    assert get_result(project).may_hold_person
