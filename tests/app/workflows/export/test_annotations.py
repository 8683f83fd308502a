import json

from app.domain.records import Box
from app.workflows.annotation.boxes import add_box, list_manual_boxes
from app.workflows.annotation.decisions import confirm_boxes
from app.workflows.annotation.label_import import import_labels
from app.workflows.export.annotations import export_annotations
from app.workflows.project.lifecycle import create_project
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


def test_export_annotations_round_trips_through_import(project, survey_builder, tmp_path):
    survey_builder.add_image(FakeDetection(species="okapi"), FakeDetection((150, 0, 90, 90)))
    survey_builder.add_image()
    confirm_boxes(project, list_results(project)[0].boxes[:1])
    add_box(project, 2, "bongo", Box(1, 2, 30, 40))
    output_path = tmp_path / "annotations.json"
    assert export_annotations(project, output_path).box_count == 2
    other_project = create_project(tmp_path / "other")
    image_directory = tmp_path / json.loads(output_path.read_text())["info"]["folder"]
    import_labels(other_project, output_path, image_directory)
    boxes = [box for image_id in (1, 2) for box in list_manual_boxes(other_project, image_id)]
    assert [(box.label, box.box) for box in boxes] == [
        ("okapi", Box(20, 20, 100, 100)),
        ("bongo", Box(1, 2, 30, 40)),
    ]


def test_export_annotations_flags_person_that_has_no_box(project, survey_builder, tmp_path):
    for person_score in (0.5, 0.0):
        image_id = survey_builder.add_image(person_score=person_score)
        add_box(project, image_id, "okapi", Box(1, 2, 30, 40))
    export_annotations(project, tmp_path / "annotations.json")
    images = json.loads((tmp_path / "annotations.json").read_text())["images"]
    assert [image["may_hold_person"] for image in images] == [True, False]
