from itertools import product

import pytest

from app.domain.filters import ResultFilter, SortOrder
from app.domain.records import Status
from app.workflows.annotation.decisions import confirm_boxes, mark_blank
from app.workflows.review.burst_listing import count_bursts, list_bursts
from tests.support.factories.answers import SECOND_BBOX, add_burst, answer_burst
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection

OKAPI = FakeDetection(species="okapi")
BONGO = FakeDetection(SECOND_BBOX, species="bongo", species_score=0.7)


@pytest.fixture
def reviewed_project(project, survey_builder):
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.55)], [])  # 1, 2
    add_burst(survey_builder, [OKAPI], [BONGO])  # 3, 4
    answer_burst(project, 3, "okapi")
    add_burst(survey_builder, [OKAPI], [OKAPI, FakeDetection(SECOND_BBOX)])  # 5, 6
    confirm_boxes(project, list_results(project)[4].boxes)
    add_burst(survey_builder, [], [FakeDetection(score=0.2)])  # 7, 8
    mark_blank(project, [7])
    add_burst(survey_builder, [OKAPI], [])  # 9, 10
    answer_burst(project, 9, "blank")
    add_burst(survey_builder, [], [])  # 11, 12
    answer_burst(project, 12, "bongo")
    add_burst(survey_builder, [OKAPI], station="river")  # 13
    answer_burst(project, 13, "not okapi")
    return project


def test_filters_select_bursts_by_their_best_frame(reviewed_project):
    def list_keys(**conditions):
        return list_bursts(reviewed_project, ResultFilter(**conditions)).keys.tolist()

    assert list_keys() == [1, 3, 5, 7, 9, 12, 13]
    assert list_keys(is_reviewed=False) == [1, 4, 7, 13]
    assert list_keys(is_reviewed=True) == [3, 5, 9, 12]
    assert list_keys(label="okapi", is_reviewed=False) == [1]
    assert list_keys(label="bongo") == [4, 12]
    assert list_keys(status=Status.BLANK, is_reviewed=False) == [8]
    assert list_keys(status=Status.BLANK, is_reviewed=True) == [9]
    assert list_keys(status=Status.BLANK, threshold=0.1) == [9]
    assert list_keys(station="river") == [13]
    assert list_keys(label="okapi", order=SortOrder.SCORE) == [5, 3, 1]
    assert list_keys(label="okapi", order=SortOrder.UNCERTAINTY)[0] == 1


def test_counts_equal_list_lengths(reviewed_project):
    contents = [{}, *({"label": name} for name in ("okapi", "bongo", "animal"))]
    contents += [{"status": status} for status in Status]
    for content, is_reviewed, station in product(contents, (None, False, True), (None, "ridge")):
        result_filter = ResultFilter(**content, is_reviewed=is_reviewed, station=station)
        count = count_bursts(reviewed_project, result_filter).get_matching_count(result_filter)
        assert count == len(list_bursts(reviewed_project, result_filter).keys), result_filter
