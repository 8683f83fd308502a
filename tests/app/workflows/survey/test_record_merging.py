from dataclasses import replace

import pytest

from app.domain.survey import DeploymentRecord, parse_iso_date
from app.workflows.survey.record_merging import merge_station_records


def create_record(setup="", retrieval="", camera="", coordinates=(1.5, 2.5)):
    dates = tuple(parse_iso_date(f"2026-{text}") for text in (setup, retrieval) if text)
    return DeploymentRecord("ridge", camera, coordinates, dates or None)


MARCH = create_record("03-01", "03-31")
JULY = create_record("07-01", "07-31", coordinates=(1.6, 2.5))


def merge_twice(stored_records, imported_records):
    """Return the merged records, after asserting that a second import changes nothing."""
    records = merge_station_records(stored_records, imported_records).records
    assert not merge_station_records(records, imported_records).has_changes
    return records


@pytest.mark.parametrize(
    ("stored", "imported", "is_replaced"),
    [
        (MARCH, JULY, False),
        (MARCH, create_record("03-31", "04-30"), False),
        (MARCH, create_record("02-01", "03-01"), False),
        (create_record("03-01", "03-31T10:05"), create_record("03-31T10:00", "04-30"), False),
        (create_record("03-01T08:00", "03-01T09:00"), create_record("03-01T10:00", "03-31"), False),
        (replace(MARCH, camera="cam1"), replace(MARCH, camera="cam2"), False),
        (MARCH, create_record("03-15", "04-15"), True),
        (MARCH, create_record("03-10", "03-10"), True),
        (MARCH, create_record("03-01T09:30", "03-31T11:00"), True),
        (create_record("03-01", "03-01"), MARCH, True),
        (replace(MARCH, camera="cam 01"), replace(MARCH, camera="CAM1"), True),
        (MARCH, replace(MARCH, camera="cam1"), True),
        (replace(MARCH, camera="cam1"), MARCH, True),
        (create_record(), MARCH, True),
        (create_record(), create_record(coordinates=(3, 4)), True),
    ],
)
def test_row_replaces_only_overlapping_row(stored, imported, is_replaced):
    assert merge_twice([stored], [imported]) == ([imported] if is_replaced else [stored, imported])


def test_row_of_named_camera_keeps_concurrent_unnamed_camera():
    corrected = create_record("03-01", "03-20", "cam2")
    assert merge_twice([MARCH, replace(MARCH, camera="cam2")], [corrected]) == [MARCH, corrected]


def test_row_without_coordinates_inherits_those_of_replaced_row():
    assert merge_twice([create_record()], [replace(MARCH, coordinates=None)]) == [MARCH]


def test_undated_row_corrects_latest_position_and_keeps_effort():
    records = merge_twice([MARCH, JULY], [create_record(coordinates=(1.7, 2.5))])
    assert records == [MARCH, replace(JULY, coordinates=(1.7, 2.5))]


def test_sheet_with_dated_and_undated_rows_is_stored_whole():
    imported = [create_record(), replace(JULY, coordinates=None)]
    assert merge_twice([MARCH], imported) == [MARCH, *imported]
