"""Tests of `read_field_sheet`, which also cover the reader, column mapping and date order."""

import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from app.domain.survey import DateOrder, DeploymentRecord
from app.errors import UserError
from app.formats.field_sheet import reader
from app.formats.field_sheet.parser import parse_typed_record, read_field_sheet
from tests.support.helpers import assert_single_line_message

DATES = date(2026, 3, 1), date(2026, 4, 25)
RIDGE_RECORD = DeploymentRecord("ridge", "", (-12.5, 104.25), DATES)
HEADER = "Station,Latitude,Longitude,Setup date,Retrieval date"
ROW = "ridge,-12.5,104.25,2026-03-01,2026-04-25"


@pytest.fixture
def parse_lines(tmp_path):
    def parse_csv_lines(*lines, order=None, encoding="utf-8"):
        path = tmp_path / "field_sheet.csv"
        path.write_bytes("\r\n".join(lines).encode(encoding))
        return read_field_sheet(path, order)

    return parse_csv_lines


def write_workbook(directory, **rows_by_title):
    workbook = openpyxl.Workbook()
    for title, rows in rows_by_title.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
        if len(rows[0]) == 1:
            worksheet.merge_cells("A1:E1")
    workbook.save(directory / "field_sheet.xlsx")
    return directory / "field_sheet.xlsx"


def capture_error_message(function, *args, **kwargs):
    with pytest.raises(UserError) as raised:
        function(*args, **kwargs)
    return assert_single_line_message(str(raised.value))


def build_date_lines(*date_ranges):
    return "Station,Start,End", *(f"s{index},{text}" for index, text in enumerate(date_ranges))


@pytest.mark.parametrize("delimiter", ";\t|")
def test_read_field_sheet_accepts_european_csv_with_title_and_footer(parse_lines, delimiter):
    lines = (
        "sep=;",
        "Survey, 2026;;",
        "",
        HEADER.replace(",", ";"),
        ";;;;",
        "ridge;-12,5;104,25;01.03.2026;25.04.2026",
        "hill;99;1;;",
        "Total;1;2;;",
        "Checked by Ana;;;;",
    )
    lines = (line.replace(";", delimiter) for line in lines)
    field_sheet = parse_lines(*lines, encoding="utf-8-sig")
    assert field_sheet.rows == {5: RIDGE_RECORD}
    assert list(field_sheet.errors) == [6]
    assert "latitude “99”" in field_sheet.errors[6]


@pytest.mark.parametrize(
    "header",
    [
        "STATION ID,lat,lng,Set-up_Date (dd/mm/yyyy),Date of retrieval",
        "locationName,latitude,longitude,deploymentStart,deploymentEnd",
        "Site,decimalLatitude,decimalLongitude,Date deployed,Date collected",
        "Camera,GPS Lat,GPS Long,start_time,end_time",
        "Estación,Latitud,Longitud,startdate,enddate",
    ],
)
def test_read_field_sheet_accepts_heading_synonyms(parse_lines, header):
    assert parse_lines(header, ROW).rows == {2: RIDGE_RECORD}


def test_read_field_sheet_accepts_camtrap_dp_deployments_without_location_name(parse_lines):
    field_sheet = parse_lines(
        "deploymentID,locationID,locationName,latitude,longitude,coordinateUncertainty,"
        "deploymentStart,deploymentEnd,setupBy,cameraID,timestampIssues",
        "d1,ridge,,-12.5,104.25,30,2026-03-01T09:00:00+07:00,2026-04-25T10:00:00+07:00,Ana,c1,false",
    )
    period = datetime(2026, 3, 1, 9), datetime(2026, 4, 25, 10)
    covariates = frozendict(
        deploymentID="d1", coordinateUncertainty="30", setupBy="Ana", timestampIssues="false"
    )
    expected = DeploymentRecord("ridge", "c1", RIDGE_RECORD.coordinates, period, (), covariates)
    assert field_sheet.rows == {2: expected}


def test_read_field_sheet_reads_camtrapr_problems_as_downtime(parse_lines):
    problem_headings = "Problem1_from,Problem1_to,Problem2_from,Problem2_to"
    field_sheet = parse_lines(f"{HEADER},{problem_headings}", f"{ROW},2026-03-05,2026-03-05,NA,NA")
    assert field_sheet.rows[2].downtime == ((date(2026, 3, 5), date(2026, 3, 5)),)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Latitude (°S),Longitude W", "12.5,70"),
        ("Latitude (°S),Longitude °W", "-12.5,70W"),
        ("Latitud (Sur),Longitud (Oeste)", "12.5,70"),
        ("Latitud Sur,Longitud O", "12.5,70"),
        ("Latitude Sud,Longitude [Ouest]", "12°30',70"),
        ("latitude_sul,longitude_o", "12.5,70"),
        ("Latitud Sur (-),Longitude (W positive)", "12.5,70"),
        ("South latitude,West longitude", "12.5,70"),
        ("Lat S,Lon (grados O)", "1.25E+01,70"),
        ("Latitude (°N),Longitude (°E)", "-12.5,-70"),
        ("Latitude,Longitude", "12.5 Sur,70° O"),
        ("Latitude,Longitude", "S 12 30 00,Oeste 70"),
        ("Latitude,N/S,Longitude,E/W", "12.5,S,70,W"),
        ("Latitude,,Longitude,", "12.5,S,70,O"),
        ("Lat,Dir,Long,Dir", "12.5,south,70,west"),
        ("Latitude (N/S),Latitude,Longitude (E/O),Longitude", "S,12.5,O,70"),
        ("GPSLatitude,GPSLongitude,GPSLatitudeRef,GPSLongitudeRef", "12.5,70,South,West"),
        ("Latitud,Longitud,Hemisferio", "12.5,-70,Sur"),
        ("Latitude,Longitude,Hemisphere", "12.5,70,SW"),
    ],
)
def test_read_field_sheet_applies_southern_and_western_hemisphere(parse_lines, headings, cells):
    assert parse_lines(f"Station,{headings}", f"a,{cells}").rows[2].coordinates == (-12.5, -70)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Latitude (N/S),Longitude (E/O)", "12.5,70"),
        ("Latitude (D M S),Longitude (o)", "12 30 00,70"),
        ("Latitude (S is negative),Longitude (- for W)", "12.5,70"),
        ("Latitude (e.g. 1.5 S),Longitud (grados o decimal)", "12.5,70"),
        ("Latitude,Longitude,Aspect", "12.5,70,W"),
        ("Latitude,Longitude,Kamera", "12.5 N,70 O,1"),
        ("Latitude (Norte),Longitude (Leste)", "12.5,70"),
    ],
)
def test_read_field_sheet_ignores_letters_that_imply_no_negation(parse_lines, headings, cells):
    assert parse_lines(f"Station,{headings}", f"a,{cells}").rows[2].coordinates == (12.5, 70)


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("Latitud (Sur),Longitud", "12.5 N,70", "both N and S"),
        ("Latitude (N),Longitude", "12.5 S,70", "both N and S"),
        ("Latitude,Longitude W", "12.5,+70", "both E and W"),
        ("Latitude,N/S,Longitude", "-12.5,N,70", "both N and S"),
        ("Lat S,N/S,Longitude", "12.5,N,70", "both N and S"),
        ("Latitude (W),Longitude (S)", "70,12.5", "column order"),
        ("Latitude,Longitude", "12.5,70o", "not degrees"),
        ("Latitude,Longitude", "(12.345),70", "in brackets"),
        ("Latitude,Longitude", "8612345,604000", "UTM"),
    ],
)
def test_read_field_sheet_reports_cause_of_invalid_coordinate(
    parse_lines, headings, cells, expected
):
    error = parse_lines(f"Station,{headings}", f"a,{cells}").errors[2]
    assert expected in error
    assert ("UTM" in error) == (expected == "UTM")


@pytest.mark.parametrize(
    ("number_format", "value", "expected"),
    [
        ('0.0000"S"', 12.5, -12.5),
        (r"0.00\°\ \S", 12.5, -12.5),
        ('"S "0', 12, -12),
        ('General" Sur"', 12.5, -12.5),
        (r"\-0.00", 12.5, -12.5),
        ('0.00"°N";0.00"°S"', 12.5, 12.5),
        ('0.00"°N";[Red]0.00"°S"', -12.5, -12.5),
        ('0.00" S";0.00" N"', -12.5, 12.5),
        ('[<0]0.00"S";0.00"N"', -12.5, -12.5),
        (r"_-* #,##0.00_-;\(#,##0.00\)", -12.5, -12.5),
        (r"_-* #,##0.00_-;\-* #,##0.00_-", 12.5, 12.5),
        ("0.00E+00", 12.5, 12.5),
    ],
)
def test_read_field_sheet_applies_number_format(tmp_path, number_format, value, expected):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Station", "Latitude", "Longitude"])
    workbook.active.append(["a", value, 70])
    workbook.active["B2"].number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    assert read_field_sheet(tmp_path / "a.xlsx").rows[2].coordinates == (expected, 70)


def test_read_field_sheet_repeats_vertically_merged_cells(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Station", "Start", "End"], ["a", *DATES], ["b"], ["c"]):
        workbook.active.append(row)
    for cell_range in ("B2:B3", "C2:C3"):
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "a.xlsx")
    records = read_field_sheet(tmp_path / "a.xlsx").rows.values()
    assert {record.station: record.dates for record in records} == {"a": DATES, "b": DATES}


@pytest.mark.parametrize(
    ("row", "is_station"),
    [
        ("Total,1.3,28.4,2026-03-01,2026-04-25", True),
        ("Mean,1.3,28.4,,", True),
        ("Total,,,2026-03-05,2026-04-20", True),
        ("Total,2.6,56.6,,", False),
        ("Average,1.3,28.3,2026-03-01,2026-04-25", False),
        ("TOTAL:,,,2026-03-01,2026-04-25", False),
        ("Total (2 stations),,,,110", False),
        ("Totales,2,2,2,2", False),
    ],
)
def test_read_field_sheet_distinguishes_station_from_totals_row(parse_lines, row, is_station):
    rows = "a,1.2,28.2,2026-03-01,2026-04-20", "b,1.4,28.4,2026-03-02,2026-04-25"
    field_sheet = parse_lines(HEADER, *rows, row)
    assert not field_sheet.errors
    assert (4 in field_sheet.rows) == is_station
    assert field_sheet.totals_row_numbers == ([] if is_station else [4])


def test_read_field_sheet_reports_invalid_row_of_station_named_total(parse_lines):
    assert "latitude" in parse_lines(HEADER, "Total,99,1,2026-03-01,2026-04-25").errors[2]


def test_read_field_sheet_rejects_second_table_with_more_columns(parse_lines):
    lines = "Station,Lat,Long", "a,1,2", "", HEADER, ROW
    assert "second table" in capture_error_message(parse_lines, *lines)
    assert parse_lines("Site,North,Start date,2026-03-01", "Team,Ana", HEADER, ROW).rows


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t")])
def test_read_field_sheet_reads_excel_text_formats(parse_lines, encoding, delimiter):
    lines = (line.replace(",", delimiter) for line in ("Estación,Lat,Long", "Rivière,1°30',2"))
    expected = DeploymentRecord("Rivière", "", (1.5, 2))
    assert parse_lines(*lines, encoding=encoding).rows == {2: expected}


@pytest.mark.parametrize(
    "headings", ["Setup date,Setup time,End date,End time", "Date set,Time,Date removed,Time"]
)
def test_read_field_sheet_joins_separate_time_columns(parse_lines, headings):
    field_sheet = parse_lines(f"Station,{headings}", "a,2026-03-01,0930,2026-04-25,")
    assert field_sheet.rows[2].dates == (datetime(2026, 3, 1, 9, 30), DATES[1])


def test_read_field_sheet_drops_times_if_all_are_midnight(parse_lines):
    field_sheet = parse_lines(*build_date_lines("2026-03-01 00:00:00,2026-04-25 00:00:00"))
    assert field_sheet.rows[2].dates == DATES


def test_read_field_sheet_reads_typed_workbook_cells(tmp_path):
    headings = [*HEADER.split(","), "Setup time"]
    rows = [["Survey"], [], headings, [7, -12.5, 104.25, *DATES, time(9, 30)], [], [8.0, 1e-5, 3]]
    field_sheet = read_field_sheet(write_workbook(tmp_path, About=[["Read me"]], Stations=rows))
    period = datetime(2026, 3, 1, 9, 30), DATES[1]
    assert field_sheet.rows == {
        4: DeploymentRecord("7", "", RIDGE_RECORD.coordinates, period),
        6: DeploymentRecord("8", "", (1e-5, 3)),
    }


def test_read_field_sheet_rejects_stations_on_two_worksheets(tmp_path):
    downtime_rows = [["Station", "Problem from", "Problem to"], ["ridge", *DATES]]
    station_rows = [HEADER.split(","), ROW.split(",")]
    path = write_workbook(tmp_path, Places=station_rows, Faults=downtime_rows)
    assert "“Places” and “Faults”" in capture_error_message(read_field_sheet, path)


def test_read_field_sheet_flags_dates_that_excel_may_have_swapped(tmp_path):
    rows = [["Station", "Start", "End"], ["a", date(2026, 1, 3), "25/04/2026"]]
    assert "swapped" in read_field_sheet(write_workbook(tmp_path, Stations=rows)).errors[2]


@pytest.mark.parametrize(
    "date_ranges",
    [
        ["01/03/2026,02/04/2026"],
        ["01/03/2026,02/04/2026", "2026-03-25,25 April 2026"],
        ["01/03/2026,02/04/2026", "01/03/2026,25/04/2026"],
        ["01/03/2026,25/04/2026", "03/20/2026,04/21/2026", "20/03/2026,21/04/2026"],
        ["01/03/26,25/04/26"],
    ],
    ids=["no evidence", "other formats", "one counterexample", "mixed orders", "two-digit years"],
)
def test_read_field_sheet_requires_order_for_ambiguous_dates(parse_lines, date_ranges):
    lines = build_date_lines(*date_ranges)
    field_sheet = parse_lines(*lines)
    assert (field_sheet.ambiguous_date.row_number, field_sheet.rows) == (2, {})
    for order in field_sheet.ambiguous_date.date_candidates:
        resolved = parse_lines(*lines, order=order)
        assert resolved.ambiguous_date is None
        assert len(resolved.rows) + len(resolved.errors) == len(date_ranges)
    assert parse_lines(*lines, order=DateOrder.DAY_FIRST).rows[2].dates[0] == DATES[0]


def test_read_field_sheet_infers_order_from_two_unambiguous_dates(parse_lines):
    field_sheet = parse_lines(
        *build_date_lines("03/01/2026,04/02/2026", "03/20/2026,04/21/2026", "5 Mar 26,6 Apr 26")
    )
    assert field_sheet.rows[2].dates == (date(2026, 3, 1), date(2026, 4, 2))
    assert field_sheet.rows[4].dates == (date(2026, 3, 5), date(2026, 4, 6))


def test_read_field_sheet_flags_row_in_minority_date_order(parse_lines):
    date_ranges = "20/03/2026,21/04/2026", "03/20/2026,04/21/2026", "22/03/2026,23/04/2026"
    assert list(parse_lines(*build_date_lines(*date_ranges)).errors) == [3]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (",1,2,,,,", "no station"),
        ("a,1,,,,,", "longitude is empty"),
        ("a,0,0,,,,", "ocean"),
        ("a,1,5,2,5,,,,2026-03-01", "more cells"),
        ("a,,,,2026-03-01,,", "set-up is empty"),
        ("a,,,2026-03-02,2026-03-01,,", "is before"),
        ("a,,,2026-03-01,2026-04-01,2026-03-05,", "downtime 1 to is empty"),
        ("a,,,2026-03-01,2026-04-01,2025-03-05,2025-03-06", "not between"),
    ],
)
def test_read_field_sheet_reports_row_number_and_cause(parse_lines, row, expected):
    field_sheet = parse_lines(f"{HEADER},Downtime from,Downtime to", ROW, "", row)
    assert list(field_sheet.rows) == [2]
    assert expected in field_sheet.errors[4]


@pytest.mark.parametrize(
    ("heading", "value"),
    [
        ("Downtime", "3-5 March"),
        ("Days not working", "4"),
        ("Camera failed on", "x"),
        ("Last photo", "2026-04-01"),
        ("Start date", "2026-03-09"),
        ("N/S", "?"),
        ("Lat (min)", "30"),
    ],
)
def test_read_field_sheet_rejects_unrecognized_relevant_column(parse_lines, heading, value):
    header, row = f"{HEADER},{heading}", f"{ROW},{value}"
    assert f"“{heading}”" in capture_error_message(parse_lines, header, row)
    assert parse_lines(header, f"{ROW},").rows == {2: RIDGE_RECORD}
    assert parse_lines(f"{HEADER},Note {heading}", row).rows[2].covariates == {
        f"Note {heading}": value
    }


def test_read_field_sheet_rejects_utm_unless_degrees_are_present(parse_lines):
    message = capture_error_message(parse_lines, "Station,utm_y,Setup_date", "a,604000,2026-03-01")
    assert "“utm_y”" in message
    field_sheet = parse_lines(
        f"{HEADER},utm_y,Check date,Firmware", f"{ROW},604000,2026-03-20,1.2.10"
    )
    assert list(field_sheet.rows[2].covariates) == ["utm_y", "Check date", "Firmware"]


def test_read_field_sheet_rejects_malformed_file_with_cause(parse_lines, tmp_path):
    unclosed_quote_lines = f"{HEADER},Notes", f'{ROW},"open', ROW
    assert "quotation marks" in capture_error_message(parse_lines, *unclosed_quote_lines)
    assert "no rows" in capture_error_message(parse_lines, HEADER)
    assert "no rows" in capture_error_message(parse_lines, "")
    (tmp_path / "a.xlsx").write_text(HEADER)
    assert "cannot be read" in capture_error_message(read_field_sheet, tmp_path / "a.xlsx")


def test_read_field_sheet_enforces_size_limits(parse_lines, tmp_path):
    assert len(parse_lines(HEADER, *[ROW] * (reader.MAX_ROWS - 1)).rows) == 9_999
    for rows in (
        [ROW] * reader.MAX_ROWS,
        [ROW + "," * reader.MAX_COLUMNS + "x"],
        [" " * reader.MAX_FILE_BYTES],
    ):
        assert "limit" in capture_error_message(parse_lines, HEADER, *rows)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(reader.MAX_UNCOMPRESSED_BYTES + 1))
    assert "limit" in capture_error_message(read_field_sheet, tmp_path / "a.xlsx")


def test_parse_typed_record_accepts_field_sheet_spellings():
    dates = "1 March 2026", " 25/04/2026 "
    assert (
        parse_typed_record(" ridge", "", ("12°30' S", "104,25"), dates, [("", "")]) == RIDGE_RECORD
    )


@pytest.mark.parametrize(
    ("dates", "expected"),
    [(("01/03/2026", "2026-04-25"), "year-month-day"), (("2026-03-01", ""), "retrieval is empty")],
)
def test_parse_typed_record_rejects_ambiguous_or_incomplete_dates(dates, expected):
    assert expected in capture_error_message(parse_typed_record, "ridge", dates=dates)
