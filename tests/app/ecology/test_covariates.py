import pytest

from app.domain.survey import DeploymentRecord
from app.ecology.covariates import select_covariates


def create_records(heading, *values):
    return [
        DeploymentRecord(
            "ridge", coordinates=(-32.2345, 22.4123), covariates=frozendict({heading: value})
        )
        for value in values
    ]


@pytest.mark.parametrize(
    ("heading", "value"),
    [
        ("UTM easting", "604000"),
        ("utm_y", "6432.1"),
        ("POINT_X", "604.1"),
        ("N", "6432"),
        ("Grid ref", "SU 38 14"),
        ("Lat2", "32"),
        ("Nearest village", "Epulu"),
        ("Notes", "behind the ranger post"),
        ("GPS altitude and position", "x"),
        ("Nearest settlement", "Epulu"),
        ("Location of camera", "fig tree"),
        ("River name", "Epulu"),
        ("Ubicación", "finca"),
        ("fieldnotes", "fig tree"),
        ("备注", "河边大树"),
        ("Landowner", "John Smith"),
        ("Lock code", "1234"),
        ("Other", "john@example.org"),
        ("Other info", "behind the farmhouse, north of the bridge"),
        ("Year1_E", "604000"),
        ("Code", "NT 27 73"),
        ("Code", "34HBH"),
        # The heading says nothing, or is misleading.
        ("Code", "34HFK3312345678"),
        ("Code", "SU 387 148"),
        ("Code", "k3vp52x"),
        ("Code", "4GV4QC86+6W"),
        ("Code", "///filled.count.soap"),
        ("东距", "604 000"),
        ("Широта", "-32,234"),
        ("Other", "32.23"),
        ("Other", "32 14 S"),
        ("Other", "S32 14"),
        ("Other", "6.04E+05"),
        ("Habitat", "thicket at 32°14'04\"S"),
        ("Habitat", "thicket, 604000"),
        ("Elevation", "-32.2345, 22.4123"),
        ("Elevation", "-32.2345"),
        ("Distance east", "604000"),
        ("Area", "34HFK3312345678"),
        ("Camera model", "https://maps.example/abc"),
    ],
)
def test_select_covariates_withholds_locations_unless_exact(heading, value):
    records = create_records(heading, value)
    assert select_covariates(records, is_exact=False).withheld_names == [heading]
    assert select_covariates(records, is_exact=True).names == [heading]


@pytest.mark.parametrize(
    ("heading", "value"),
    [
        ("Habitat", "Riverine thicket"),
        ("Habitat", "dense thicket with tall figs and an open understorey"),
        ("Land ownership", "communal"),
        ("Distance to settlement (km)", "4"),
        ("Block", "B"),
        ("Set up by", "Ana"),
        ("Bait Y/N", "Y"),
        ("Camera height (m)", "0.45"),
        ("Elevation", "1234.5"),
        ("Distance to road (m)", "12500"),
        ("NDVI", "0.45678"),
        ("Camera model", "Reconyx HC600 / SG2060"),
        ("Check date", "2026-03-20 09:30"),
        ("Facing", "NE"),
        ("Site type", "trail"),
        ("Long grass", "yes"),
        ("Linkage zone", "yes"),
        ("Delay (sec)", "30"),
        ("生境", "森林"),
    ],
)
def test_select_covariates_keeps_ordinary_columns(heading, value):
    assert select_covariates(create_records(heading, value), is_exact=False).names == [heading]


def test_one_location_withholds_its_column_under_every_spelling():
    records = create_records("Habitat", "forest", "plain") + create_records("HABITAT ", "1.4123 N")
    selection = select_covariates(records, is_exact=False)
    assert selection.combine_values(record.covariates for record in records) == {}
