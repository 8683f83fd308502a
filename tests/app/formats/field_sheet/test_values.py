from contextlib import suppress
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.domain.survey import DateOrder
from app.formats.field_sheet.values import join_date_and_time, parse_date_candidates, parse_degrees
from tests.support.helpers import create_property_settings

dates = st.dates(date(1970, 1, 1), date(2069, 12, 31))
# Every range extends past the valid values.
date_components = st.fixed_dictionaries(
    {
        "d": st.integers(0, 32),
        "m": st.integers(0, 13),
        "y": st.integers(0, 99) | st.integers(1950, 2090) | st.sampled_from([1969, 2070]),
    }
)


@pytest.mark.parametrize(
    "text",
    [
        "-12.5",
        "-12,5",
        "\u221212.5",
        "12.5S",
        "-1.25E+01",
        "s 12,5",
        "12.5° S",
        "12°30'S",
        "-12 30",
        "12° 30' 00\" S",
        "S12 30.0",
        "12º30\u203200\u2033S",
        "12°30'0''S",
        "12 ° 30 ' S",
    ],
)
def test_parse_degrees_accepts_common_notations(text):
    assert parse_degrees(text, "NS", 90) == -12.5


@pytest.mark.parametrize(
    "text",
    ["91", "604000", "12.5E", "-12.5N", "N12S", "12 60", "12.5 30", "12 30.5 10", '12°30"', "nan"],
)
def test_parse_degrees_rejects_invalid_latitude(text):
    with pytest.raises(ValueError, match=r"not degrees|both N and S"):
        parse_degrees(text, "NS", 90)


@create_property_settings()
@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 599), st.sampled_from("EW"))
def test_parse_degrees_agrees_between_sexagesimal_and_decimal(degrees, minutes, tenths, hemisphere):
    expected = (degrees + minutes / 60 + tenths / 36000) * (1 if hemisphere == "E" else -1)
    for text in (f"{degrees}°{minutes}'{tenths / 10}\"{hemisphere}", f"{expected:.8f}"):
        for variant in (text, text.replace(".", ",")):
            assert parse_degrees(variant, "EW", 180) == pytest.approx(expected, abs=1e-7)


@create_property_settings(150)
@given(dates, st.sampled_from(DateOrder), st.sampled_from("/-. "), st.sampled_from("yY"))
def test_parse_date_candidates_round_trips_every_order(expected, order, separator, year_code):
    date_format = separator.join(f"%{year_code if code == 'y' else code}" for code in order)
    assert parse_date_candidates(expected.strftime(date_format))[order] == expected


@create_property_settings()
@given(dates, st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y", "%A, %d-%b-%Y", "%Y%m%d"]))
def test_parse_date_candidates_gives_unambiguous_date_under_every_order(expected, date_format):
    candidates = parse_date_candidates(expected.strftime(date_format))
    assert candidates == dict.fromkeys(DateOrder, expected)


@create_property_settings()
@given(dates, st.times(), st.sampled_from([" %H:%M", " %I:%M %p", "T%H:%M:00+07:00", " %Hh%M"]))
def test_parse_date_candidates_preserves_time_of_day(day, time_of_day, time_format):
    expected = datetime.combine(day, time_of_day.replace(second=0, microsecond=0))
    candidates = parse_date_candidates(expected.strftime("%Y-%m-%d" + time_format))
    assert set(candidates.values()) == {expected}


@create_property_settings(200)
@given(st.text("0123456789/-.:, °'NSTapmr²٣", max_size=20))
def test_parsers_return_in_range_value_or_raise_for_random_text(text):
    with suppress(ValueError):
        assert abs(parse_degrees(text, "NS", 90)) <= 90
    with suppress(ValueError):
        assert all(1970 <= value.year < 2070 for value in parse_date_candidates(text).values())


@create_property_settings(500)
@given(
    components=date_components,
    order=st.sampled_from(DateOrder),
    separator=st.sampled_from("/-. "),
    time_of_day=st.none() | st.tuples(st.integers(0, 25), st.integers(0, 61)),
)
def test_parse_date_candidates_agrees_with_strptime_on_date_shaped_text(
    components, order, separator, time_of_day
):
    tokens = [f"{components[code]:02}" for code in order]
    time_text = " {}:{:02}".format(*time_of_day) if time_of_day else ""
    expected = {}
    for candidate_order in DateOrder:
        day, month, year = (tokens[candidate_order.index(code)] for code in "dmy")
        if len(year) == 2:
            year = ("20" if int(year) < 70 else "19") + year
        with suppress(ValueError):
            value = datetime.strptime(
                f"{year}-{month}-{day}{time_text or ' 0:00'}", "%Y-%m-%d %H:%M"
            )
            if 1970 <= value.year < 2070:
                expected[candidate_order] = value if time_of_day else value.date()
    if expected and len(tokens[0]) == 4:  # a leading year is unambiguous
        expected = dict.fromkeys(DateOrder, expected[DateOrder.YEAR_FIRST])
    text = separator.join(tokens) + time_text
    if expected:
        assert parse_date_candidates(text) == expected
    else:
        with pytest.raises(ValueError, match=r"not a date|invalid time of day"):
            parse_date_candidates(text)


@pytest.mark.parametrize("text", ["46082", "31/02/2026", "March 2026", "1 marraskuu 2026", "3/4"])
def test_parse_date_candidates_rejects_invalid_date(text):
    with pytest.raises(ValueError, match="not a date"):
        parse_date_candidates(text)


@pytest.mark.parametrize("time_text", ["14:00", "1400", "14.00", "2 pm", "1899-12-30 14:00:00"])
def test_join_date_and_time_accepts_common_time_notations(time_text):
    text = join_date_and_time("2026-03-01 00:00:00", time_text)
    assert parse_date_candidates(text)[DateOrder.DAY_FIRST] == datetime(2026, 3, 1, 14)
