from datetime import date

import pytest

from app.errors import UserError
from app.formats.field_sheet.parser import read_field_sheet

HEADER = "Station,Latitude,Longitude,Setup date,Retrieval date"
ROW = "ridge,-12.5,104.25,2026-03-01,2026-04-25"


@pytest.fixture
def parse_lines(tmp_path):
    def parse_csv_lines(*lines):
        (tmp_path / "sheet.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_field_sheet(tmp_path / "sheet.csv", known_stations=["Ridge", "river"])

    return parse_csv_lines


def test_every_other_column_is_kept_under_a_unique_name(parse_lines):
    headings = "Bait,bait,,Trigger time,Lat 2,Long 2,Slope,Empty"
    record = parse_lines(f"{HEADER},{headings}", f"{ROW},none,'=1,x,0.2,-12.51,104.26,-3,").rows[2]
    assert record.coordinates == (-12.5, 104.25)
    assert record.dates == (date(2026, 3, 1), date(2026, 4, 25))
    assert record.covariates == {
        "Bait": "none",
        "bait (column 7)": "=1",
        "Note in column 8": "x",
        "Trigger time": "0.2",
        "Lat 2": "-12.51",
        "Long 2": "104.26",
        "Slope": "-3",
    }


@pytest.mark.parametrize(("heading", "value"), [("Lat signed", "12.5"), ("Time out", "09:40")])
def test_column_that_could_change_a_position_or_a_time_is_refused(parse_lines, heading, value):
    with pytest.raises(UserError, match=heading):
        parse_lines(f"{HEADER},{heading}", f"{ROW},{value}")


def test_sheet_of_only_covariates_applies_to_known_stations(parse_lines):
    field_sheet = parse_lines("Station;Habitat", "ridge;forest", "Checked by;Ana", "RIDGE;swamp")
    assert field_sheet.rows[2].covariates == {"Habitat": "forest"}
    assert field_sheet.unmatched_row_numbers == [3]
    assert "repeats the station of row 2" in field_sheet.errors[4]
    with pytest.raises(UserError, match="no rows under headings"):
        parse_lines("Station,Habitat", "unknown,forest")
