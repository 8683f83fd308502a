from datetime import datetime, timedelta

import pytest

from app.domain.crop_groups import CropGroupKind
from app.errors import UserError
from app.reporting.crop_groups import format_group_title, format_repeat_row
from app.workflows.annotation.decisions import confirm_boxes, reject_boxes
from app.workflows.models.crop_clusters import compute_crop_clusters
from app.workflows.review import groups
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection

NOON = datetime(2026, 5, 1, 12)


def list_repeat_crop_groups(project):
    crop_groups = groups.build_crop_groups(project, None)
    return [group for group in crop_groups if group.kind is CropGroupKind.REPEAT]


def test_build_crop_groups_separates_clusters_and_outliers(project, survey_builder):
    for index, cluster in enumerate([0, 1, 0, 1, 0, 1, 0, 2]):
        species = "okapi" if index in (1, 3) else None
        detection = FakeDetection((20 * index, 0, 60, 60), species=species, cluster=cluster)
        survey_builder.add_image(detection)
    survey_builder.add_image(FakeDetection(score=0.1), FakeDetection(category="person"))
    ids_by_title = {
        format_group_title(group): sorted(group.detection_ids.tolist())
        for group in groups.build_crop_groups(project, compute_crop_clusters(project))
    }
    assert ids_by_title == {
        "All animals": list(range(1, 9)),
        "Unlike the rest": [8],
        "Look-alikes 1": [1, 3, 5, 7],
        "Mostly okapi": [2, 4, 6],
    }


def test_crops_are_ordered_by_score_with_one_crop_per_burst_first(project, survey_builder):
    for score, hours in [(0.4, 0), (0.95, 1), (0.99, 1), (0.8, 2)]:
        survey_builder.add_image(FakeDetection(score=score), time=NOON + timedelta(hours=hours))
    (group,) = groups.build_crop_groups(project, None)
    assert group.detection_ids.tolist() == [3, 4, 2, 1]


def test_repeat_requires_same_appearance_coordinates_and_camera_over_hours(project, survey_builder):
    for hour in range(12):
        detection = FakeDetection((20 + hour % 3, 20, 100, 100))
        survey_builder.add_image(detection, time=NOON + timedelta(hours=hour))
    survey_builder.add_image(FakeDetection(cluster=5), time=NOON)  # occludes the static object
    survey_builder.add_image(FakeDetection((200, 100, 100, 100)), time=NOON)
    for second in range(12):  # a single visit at another station
        time = NOON + timedelta(seconds=second)
        survey_builder.add_image(FakeDetection(), station="river", time=time)
    confirm_boxes(project, list_results(project)[0].boxes)
    repeat_ids = [
        sorted(group.detection_ids.tolist()) for group in list_repeat_crop_groups(project)
    ]
    assert repeat_ids == [list(range(2, 13))]


def test_boxes_that_fill_much_of_the_image_are_repeats_only_if_dismissed(project, survey_builder):
    for hour in range(10):
        detection = FakeDetection((160, 0, 160, 240))
        survey_builder.add_image(detection, time=NOON + timedelta(hours=hour))
    assert list_repeat_crop_groups(project) == []
    reject_boxes(project, [result.boxes[0] for result in list_results(project)])
    assert list(map(format_group_title, list_repeat_crop_groups(project))) == ["Dismissed spot"]


def test_dismissed_repeat_group_stays_listed_and_is_restorable(project, survey_builder):
    for hour in range(10):
        survey_builder.add_image(FakeDetection(), time=NOON + timedelta(hours=hour))
    for number in (0, 2):
        with pytest.raises(UserError, match=f"no group {number}"):
            groups.get_repeat_group(project, number)
    detection_ids = groups.get_repeat_group(project, 1).detection_ids
    assert groups.dismiss_repeats(project, detection_ids) == 10
    (summary,) = groups.list_repeat_summaries(project)
    image_path = str(survey_builder.directory / "ridge" / "1.jpg")
    assert format_repeat_row(summary) == ("1", "ridge", "10", "10", "20, 20, 100, 100", image_path)
    assert list(map(format_group_title, list_repeat_crop_groups(project))) == ["Dismissed spot"]
    groups.restore_repeats(project, detection_ids)
    assert list(map(format_group_title, list_repeat_crop_groups(project))) == ["Same spot again"]
