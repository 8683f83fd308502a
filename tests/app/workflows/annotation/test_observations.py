import pytest

from app.domain.filters import ResultFilter
from app.domain.review.answers import Flag
from app.domain.review.fields import FieldDefinition, FieldType
from app.errors import UserError
from app.workflows.annotation import decisions, observations
from app.workflows.annotation.fields import delete_field, list_fields, save_field
from tests.support.factories.answers import (
    add_burst,
    answer_burst,
    count_events,
    describe_observations,
)
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection

OKAPI = FakeDetection(species="okapi")


def test_counts_add_up_whichever_frame_was_shown_and_every_edit_is_undone(project, survey_builder):
    add_burst(survey_builder, [], [])
    states = []
    for edit in (
        lambda: observations.add_observation(project, [1, 2], "okapi", count=2, sex="female"),
        lambda: observations.add_observation(project, [2, 1], "okapi", count=1, sex="male"),
        lambda: observations.add_observation(project, [2, 1], "bongo", count=4),
        lambda: observations.update_observation(project, 1, count=5),
        lambda: observations.relabel_observation(project, [1, 2], 3, "okapi"),
        lambda: observations.delete_observation(project, 1),
    ):
        edit()
        states.append(count_events(project))
    assert [state["okapi"][2] for state in states] == [2, 3, 3, 6, 10, 5]
    for state in reversed(states):
        assert count_events(project) == state
        project.history.undo()
    assert count_events(project) == {}
    with pytest.raises(UserError, match="0 is not a count"):
        observations.add_observation(project, [1, 2], "okapi", count=0)


def test_flag_answers_nothing_and_outlives_every_label(project, survey_builder):
    burst = add_burst(survey_builder, [OKAPI], [])
    assert observations.toggle_flag(project, [burst], Flag.STAR)
    assert count_events(project) == {"okapi": (1, 0, 1)}
    assert not len(project.snapshot_cache.get_snapshot().observations.image_ids)
    assert not observations.toggle_flag(project, [burst], Flag.STAR)
    assert describe_observations(project, burst) == []
    observations.toggle_flag(project, [burst], Flag.STAR)
    boxes = list_results(project)[0].boxes
    for labels, details, expected in (
        (["animal"], {"count": 2}, ["Unidentified animal, 2, starred"]),
        (["okapi"], {}, ["okapi, 2, starred"]),
        (["bongo", "not okapi"], {}, ["bongo, 2, starred", "not okapi"]),
        (["blank"], {}, ["not okapi", "blank, starred"]),
    ):
        answer_burst(project, 1, *labels, **details)
        assert describe_observations(project, burst) == expected
    decisions.relabel_boxes(project, boxes, "okapi")
    assert describe_observations(project, burst) == ["starred"]


def test_relabeling_as_a_person_makes_the_burst_private(project, survey_builder):
    burst = add_burst(survey_builder, [], [])
    observations.add_observation(project, burst, "okapi")
    observations.relabel_observation(project, burst, 1, "person")
    assert [result.may_hold_person for result in list_results(project)] == [True, True]


def test_conditions_select_whole_bursts(project, survey_builder):
    save_field(project, FieldDefinition('Distance "m".$', FieldType.NUMBER))
    first, second = add_burst(survey_builder, [], []), add_burst(survey_builder, [])
    observations.add_observation(project, first, "okapi", count=2, sex="F", notes="Près de l'eau")
    observations.add_observation(project, first, "bongo", count=10, sex="male")
    observations.add_observation(
        project, second, "okapi", sex="male", field_values={'distance "m".$': "9"}
    )
    observations.toggle_flag(project, [second], Flag.SECOND_OPINION)

    def find_images(*texts, label=None):
        conditions = observations.parse_conditions(project, texts)
        restricted = observations.restrict_filter(project, ResultFilter(label=label), conditions)
        return restricted.subset.image_ids.tolist()

    assert (
        find_images("sex=female") == find_images("notes=PRÈS") == find_images("count>=9") == first
    )
    assert find_images("sex=male") == find_images("reviewed at=20") == first + second
    assert find_images("sex=male", label="okapi") == find_images("second_opinion") == second
    assert find_images('Distance "m".$<=10') == second
    assert find_images("sex=female", "count>=3") == find_images("starred") == []
    assert find_images("notes=%") == []
    for text in ("colour=red", "sex>=2", "count=many", "starred=no", "sex="):
        with pytest.raises(UserError):
            find_images(text)


def test_changing_a_field_never_loses_a_value(project, survey_builder):
    def get_values():
        (observation,) = observations.list_burst_observations(project, burst)
        return observation.details.field_values

    burst = add_burst(survey_builder, [])
    save_field(project, FieldDefinition("Collar"))
    observations.add_observation(project, burst, "okapi", field_values={"Collar": "red"})
    for definition, old_name, message in (
        (FieldDefinition("Collar", FieldType.NUMBER), "Collar", "is “red” in 1 observation"),
        (FieldDefinition("collar "), None, "already a field"),
        (FieldDefinition("Life stage"), None, "already have a column"),
        (FieldDefinition("a=b"), None, "cannot name a field"),
    ):
        with pytest.raises(UserError, match=message):
            save_field(project, definition, old_name)
    save_field(project, FieldDefinition("Tag", FieldType.CHOICE, ("Red", "red", "Blue")), "Collar")
    assert delete_field(project, "tag") == 1
    assert get_values() == {}
    project.history.undo()
    assert get_values() == {"Tag": "Red"}
    assert list_fields(project) == [FieldDefinition("Tag", FieldType.CHOICE, ("Red", "Blue"))]
