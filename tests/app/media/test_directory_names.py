from datetime import date

import pytest

from app.media.directory_names import (
    remove_confirmed_visits,
    remove_dcf_components,
    remove_visits,
)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("siteA/cam1/DCIM/100RECNX", ("siteA", "cam1")),
        ("siteB/cam1/101_BTCF", ("siteB", "cam1")),
        ("DCIM/100CANON", ()),
        ("2021site/cam2", ("2021site", "cam2")),
    ],
)
def test_remove_dcf_components(path, expected):
    assert remove_dcf_components(path.split("/")) == expected


def test_remove_visits_drops_every_form_of_date():
    names = [
        "2026-03-01", "2026_3_1", "2026.03.01", "20260301", "01-03-2026", "1.3.2026", "03_25_2026",
        "01032026", "2026-03", "03-2026", "March 2026", "1 Mar 2026", "01Mar26", "01-MAR-2026",
        "Mar 1st, 2026", "5 de marzo de 2026", "2026年3月1日", "2026-03-01 to 2026-04-01",
        "20260301-20260401", "2026-03-01_143000", "2026-03-01 14.30", "2026-03-01 check",
        "visit 2", "Round_03", "2026/03/01", "2026/March", "2026/2026-03-01", "cam1_2026-03-01",
        "2026-03-01 (2)", "pickup 2026-03-01", "2026-W10", "2026/03_March", "2026/March/02",
        "2026/Mar/2", "2026/03 March/02 Monday", "2026/March/March 02", "2026/2026-03/02",
        "2026/Machi/02", "2026/март/02", "2026/MAYIS/02", "2026年/3月/2日", "02 Mar 2026",
        "2 марта 2026", "02 maart 2026", "2 Ma\u0308rz 2026", "2026. március 2.", "1er mars 2026",
        "Monday 2 March 2026", "Mar-Apr 2026", "2 Mar - 5 Apr 2026", "2 Mar 2026 to 5 Apr 2026",
        "cam1 02 Mar 2026", "cam1_2nd March 2026",
    ]  # fmt: skip
    assert [name for name in names if remove_visits(("cam1", *name.split("/"))) != ("cam1",)] == []


@pytest.mark.parametrize("name", ["cam_1_2026-03-01", "20260301_cam_1", "cam_1 (01.03.2026)"])
def test_remove_visits_keeps_the_rest_of_a_dated_name(name):
    assert remove_visits((name,)) == ("cam_1",)


def test_remove_visits_keeps_station_names():
    names = (
        "0301", "2026", "260301", "1-2-10", "May", "CT_2026-03", "SN20260301", "20261399",
        "Mar del Plata", "Round Hill", "site 1", "cam_1_3_2026", "May Creek", "March",
        "02",
    )  # fmt: skip
    assert remove_visits(names) == names


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("2026/May Creek/02", "2026/May Creek/02"),
        ("2026/March/cam1", "cam1"),
        ("2026/March/45", "45"),
        ("2026/2026-03-01/02", "02"),
        ("cam 2 March 2026", "cam 2"),
        ("March/2026-03-01", "March"),
    ],
)
def test_remove_visits_keeps_stations_beside_month_names(path, expected):
    assert "/".join(remove_visits(tuple(path.split("/")))) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("cam1/March 2026/07", "cam1"),
        ("cam1/2026-03/7", "cam1"),
        ("cam1/marzo/07", "cam1"),
        ("cam1/7th March", "cam1"),
        ("site/March 2026/08", "site/08"),
        ("site/March", "site/March"),
        ("site/May 7", "site/May 7"),
        ("2026/ridge/cam1", "ridge/cam1"),
        ("March/ridge", "ridge"),
        ("cam1/260315", "cam1"),
        ("cam1/15-03-26", "cam1"),
        ("cam1/2026/03", "cam1"),
        ("cam1/2026/03-07", "cam1"),
        ("site/2026/04", "site/04"),
        *((path, path) for path in ("2026", "site/2026", "site/0315", "1987/cam1", "cam1/110315")),
    ],
)
def test_remove_confirmed_visits_needs_agreeing_dates(path, expected):
    parts = remove_visits(tuple(path.split("/")))
    assert "/".join(remove_confirmed_visits(parts, [date(2026, 3, 7)])) == expected
