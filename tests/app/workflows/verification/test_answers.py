import json
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.catalogue.tables.files import Image
from app.domain.filters import ResultFilter
from app.domain.survey import ExportOptions
from app.errors import UserError
from app.workflows.annotation import decisions
from app.workflows.annotation.species import delete_species, list_species_counts, merge_species
from app.workflows.export.results import export_results
from app.workflows.survey.field_sheet import import_field_sheet, preview_field_sheet
from tests.support.factories.answers import (
    SECOND_BBOX,
    START_TIME,
    add_burst,
    answer_burst,
    count_events,
    list_labels,
)
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import write_field_sheet
from tests.support.helpers import read_csv

OKAPI = FakeDetection(species="okapi")
UNNAMED = FakeDetection()
WEAKER_BONGO = FakeDetection(SECOND_BBOX, score=0.6, species="bongo")
WEAKER_UNNAMED = FakeDetection(SECOND_BBOX, score=0.4)
PERSON = FakeDetection(SECOND_BBOX, category="person")

# The frames of a burst, the answers on its first frame, and the expected labels.
RELABELING_CASES = [
    ([[OKAPI], [UNNAMED], []], ["okapi"], ["okapi OKAPI", "okapi", "blank"]),
    ([[OKAPI], [OKAPI]], ["bongo"], ["bongo BONGO", "bongo"]),
    ([[OKAPI], [WEAKER_BONGO]], ["bongo"], ["okapi BONGO", "bongo"]),
    ([[OKAPI, WEAKER_BONGO]], ["duiker"], ["duiker bongo DUIKER"]),
    ([[UNNAMED, WEAKER_BONGO]], ["okapi"], ["okapi bongo OKAPI"]),
    ([[OKAPI, WEAKER_BONGO]], ["not bongo", "duiker"], ["okapi duiker DUIKER"]),
    ([[OKAPI, WEAKER_UNNAMED]], ["okapi", "bongo"], ["okapi bongo OKAPI BONGO"]),
    ([[OKAPI, WEAKER_BONGO], [OKAPI]], ["not okapi"], ["animal bongo", "animal"]),
    ([[OKAPI], []], ["blank"], ["BLANK", "BLANK"]),
    ([[], []], ["okapi"], ["OKAPI", "blank"]),
    ([[OKAPI]], ["vehicle"], ["vehicle VEHICLE"]),
    ([[OKAPI, PERSON]], ["person"], ["okapi person PERSON"]),
    ([[PERSON]], ["bongo"], ["person BONGO"]),
    ([[PERSON]], ["not person", "bongo"], ["bongo BONGO"]),
]


def test_answers_correct_the_best_label_and_keep_a_second_species(project, survey_builder):
    image_ids = [add_burst(survey_builder, *frames)[0] for frames, _, _ in RELABELING_CASES]
    initial_labels = list_labels(project)
    for image_id, (_, labels, _) in zip(image_ids, RELABELING_CASES, strict=True):
        answer_burst(project, image_id, *labels)
    expected_labels = [label for _, _, labels in RELABELING_CASES for label in labels]
    assert list_labels(project) == expected_labels
    for label in ("okapi", "bongo", "duiker", "animal", "person", "vehicle"):
        indexed_ids = [item.image_id for item in list_results(project, ResultFilter(label=label))]
        assert indexed_ids == [
            image_id
            for image_id, text in enumerate(expected_labels, start=1)
            if label in text.lower().split()
        ]
    for _ in image_ids:
        project.history.undo()
    assert list_labels(project) == initial_labels
    assert [species.name for species in list_species_counts(project)] == ["okapi", "bongo"]


def test_answer_confirms_the_event_but_no_box_or_count(project, survey_builder):
    image_id, _ = add_burst(survey_builder, [UNNAMED, WEAKER_UNNAMED], [UNNAMED])
    (blank_id,) = add_burst(survey_builder, [])
    answer_burst(project, image_id, "okapi")
    answer_burst(project, blank_id, "bongo", count=4)
    expected_counts = {"okapi": (1, 1, 1), "bongo": (1, 1, 4)}
    assert count_events(project) == count_events(project, is_reviewed=True) == expected_counts
    assert not any(box.is_reviewed for result in list_results(project) for box in result.boxes)
    assert [species.box_count for species in list_species_counts(project)] == [0, 0]
    assert list_results(project, ResultFilter(is_reviewed=False)) == []


def test_stated_count_replaces_the_models_on_every_frame(project, survey_builder):
    pair = [OKAPI, FakeDetection(SECOND_BBOX, species="okapi")]
    image_id, _ = add_burst(survey_builder, pair, pair)
    answer_burst(project, image_id, "okapi")
    assert count_events(project) == {"okapi": (1, 1, 2)}
    answer_burst(project, image_id, "okapi", count=1)
    assert count_events(project) == {"okapi": (1, 1, 1)}


def test_later_answer_replaces_only_what_it_contradicts(project, survey_builder):
    first_id, second_id = add_burst(survey_builder, [], [])
    answer_burst(project, first_id, "okapi", notes="calf")
    assert answer_burst(project, second_id, "bongo").extended_count == 1
    assert answer_burst(project, second_id, "okapi").unchanged_count == 1
    assert list_results(project)[0].observations[0].details.notes == "calf"
    assert answer_burst(project, second_id, "not okapi").corrected_count == 1
    assert list_labels(project) == ["blank", "BONGO"]
    answer_burst(project, first_id, "blank")
    assert list_labels(project) == ["BLANK", "BLANK"]
    answer_burst(project, first_id, "okapi")
    assert list_labels(project) == ["OKAPI", "blank"]


def test_answer_stays_on_its_frames_when_bursts_change(project, survey_builder):
    first_id, _ = add_burst(survey_builder, [UNNAMED], [UNNAMED])
    (later_id,) = add_burst(survey_builder, [OKAPI])
    answer_burst(project, first_id, "blank")
    with project.history.record_edit("Move a photo into the blank burst") as session:
        new_time = START_TIME + timedelta(seconds=5)
        session.execute(update(Image).filter_by(id=later_id).values(taken_at=new_time))
    assert project.snapshot_cache.get_snapshot().bursts.count == 1
    assert list_labels(project) == ["BLANK", "BLANK", "okapi"]


def test_undated_image_is_its_own_burst(project, survey_builder):
    image_ids = [survey_builder.add_image(OKAPI) for _ in range(2)]
    answer_burst(project, image_ids[0], "not okapi")
    assert list_labels(project) == ["animal", "okapi"]


def test_person_answer_makes_every_frame_private_until_denied(project, survey_builder):
    def list_flags():
        return [result.may_hold_person for result in list_results(project)]

    image_id, _ = add_burst(survey_builder, [OKAPI], [])
    answer_burst(project, image_id, "person")
    answer_burst(project, image_id, "blank")
    assert list_flags() == [True, True]
    answer_burst(project, image_id, "not person")
    assert list_flags() == [False, False]


def test_answers_and_box_decisions_never_contradict(project, survey_builder):
    boxed_id, other_id = add_burst(survey_builder, [OKAPI], [OKAPI])
    boxes = list_results(project)[0].boxes
    answer_burst(project, other_id, "not okapi")
    decisions.relabel_boxes(project, boxes, "okapi")
    assert list_labels(project) == ["okapi", "okapi"]
    for label in ("blank", "not okapi"):
        with pytest.raises(UserError, match="contradicts a box of yours"):
            answer_burst(project, other_id, label)
    answer_burst(project, other_id, "bongo")
    assert list_labels(project) == ["okapi", "bongo BONGO"]
    with pytest.raises(UserError, match="You answered “bongo”"):
        decisions.mark_blank(project, [other_id])
    decisions.clear_review(project, [boxed_id])
    assert list_labels(project) == ["okapi", "okapi"]


def test_observations_follow_a_merged_or_deleted_species(project, survey_builder):
    image_ids = [add_burst(survey_builder, [])[0] for _ in range(2)]
    answer_burst(project, image_ids[0], "okapi", "not bongo")
    answer_burst(project, image_ids[1], "not okapi")
    merge_species(project, 1, 2)
    assert list_labels(project) == ["BONGO", "blank"]
    assert not any(result.negative_labels.species for result in list_results(project))
    delete_species(project, 2)
    assert list_labels(project) == ["ANIMAL", "blank"]


def test_box_confirmed_as_animal_shows_its_species_as_unverified(project, survey_builder):
    add_burst(survey_builder, [OKAPI])
    (box,) = list_results(project)[0].boxes
    decisions.confirm_boxes(project, [replace(box, label="animal")])
    (box,) = list_results(project)[0].boxes
    assert (box.label, box.is_reviewed, box.is_confirmed) == ("okapi", True, False)
    assert count_events(project) == {"okapi": (1, 0, 1)}
    assert count_events(project, is_reviewed=True) == {"animal": (1, 1, 1)}
    decisions.relabel_boxes(project, [box], "animal")
    assert count_events(project) == {"animal": (1, 1, 1)}
    project.history.undo()
    decisions.confirm_boxes(project, [box])
    assert count_events(project) == {"okapi": (1, 1, 1)}


def test_every_export_has_a_visit_without_a_box(project, survey_builder, tmp_path):
    (image_id,) = add_burst(survey_builder, [])
    answer_burst(project, image_id, "okapi", count=3, sex="female")
    sheet_path = write_field_sheet(tmp_path, "Station,Latitude,Longitude\nridge,1.4,28.5\n")
    import_field_sheet(project, preview_field_sheet(project, sheet_path))
    options = ExportOptions(contact="Amani", design="targeted", utc_offset="+02:00")
    for name in ("coco.json", "megadetector.json", "camtrap-dp", "camtrapr", "copies"):
        export_results(project, tmp_path / name, name.removesuffix(".json"), options=options)

    (image,) = json.loads((tmp_path / "coco.json").read_text())["images"]
    assert [(item["label"], item["count"]) for item in image["observations"]] == [("okapi", 3)]
    (image,) = json.loads((tmp_path / "megadetector.json").read_text())["images"]
    assert [item["classifications"] for item in image["detections"]] == [[["1", 1.0]]]
    rows = read_csv(tmp_path / "camtrap-dp" / "observations.csv")
    assert [
        (row["observationType"], row["classificationMethod"], row["count"]) for row in rows
    ] == [("animal", "human", "3")] * 2
    assert any("okapi" in path.read_text("utf-8") for path in tmp_path.glob("camtrapr/record*.csv"))
    assert len(list(tmp_path.glob("copies/okapi/*.jpg"))) == 1
