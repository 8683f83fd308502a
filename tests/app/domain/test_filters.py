from datetime import date

import numpy as np

from app.domain.filters import ImageSubset, ResultFilter
from app.domain.records import Box, ResultBox, Status


def create_box(score):
    return ResultBox(Box(0, 0, 10, 10), "okapi", score, "okapi", 0.9)


def test_matches_label_and_score_compares_in_float32():
    result_filter = ResultFilter(label="okapi", min_score=0.7)
    assert result_filter.matches_label_and_score(create_box(float(np.float32(0.7))))
    assert not result_filter.matches_label_and_score(create_box(0.6999))
    assert not ResultFilter(label="bongo").matches_label_and_score(create_box(1.0))


def test_matches_box_also_tests_review_state():
    assert ResultFilter(is_reviewed=True).matches_label_and_score(create_box(1.0))
    assert not ResultFilter(is_reviewed=True).matches_box(create_box(1.0))
    assert ResultFilter(is_reviewed=False).matches_box(create_box(1.0))


def test_str_matches_text_stored_in_export_markers():
    result_filter = ResultFilter(
        label="animal",
        min_score=0.5,
        station="ridge",
        date_range=(date(2026, 3, 1), date(2026, 3, 2)),
        is_reviewed=True,
        subset=ImageSubset("No date", np.zeros(0, np.int64)),
    )
    assert str(result_filter) == (
        "animal, what a person checked, scores from 0.5, station ridge, from 2026-03-01, "
        "to 2026-03-02, “No date”"
    )
    blank_filter = ResultFilter(status=Status.BLANK, is_reviewed=False)
    assert str(blank_filter) == "blank photos, what nobody has checked"
