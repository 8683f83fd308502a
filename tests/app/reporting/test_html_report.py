import re
from datetime import datetime
from xml.etree import ElementTree

import pytest

from app.workflows.annotation.species import rename_species
from tests.support.factories.surveys import FakeDetection


@pytest.fixture
def render_report(run_cli, project, survey_builder, tmp_path):
    """A function from the two stations' coordinates and export options to the report's HTML."""
    for hour, station in enumerate(["ridge", "ridge", "<i>river"]):
        timestamp = datetime(2026, 3, 2, hour)
        survey_builder.add_image(FakeDetection(species="okapi"), station=station, time=timestamp)

    def export_report(ridge="1.41234,28.53123", river="1.38765,28.51234", *options):
        field_sheet = f"Station,Latitude,Longitude\nridge,{ridge}\n<i>river,{river}\n"
        (tmp_path / "sheet.csv").write_text(field_sheet)
        run_cli("field-sheet", project.directory, tmp_path / "sheet.csv")
        run_cli("export", project.directory, tmp_path / "report.html", *options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return export_report


def test_report_states_provenance_and_is_self_contained(render_report, tmp_path):
    page = render_report()
    assert "found by m, at a threshold of 0.3" in page
    assert "0 of 3 events confirmed" in page
    assert not re.search(r"<(script|link)|src=(?!.data:)|href=|url\(", page)
    assert str(tmp_path) not in page


def test_report_depends_only_on_rounded_coordinates_by_default(render_report):
    shifted = "1.44,28.46", "1.36,28.54"
    assert render_report() == render_report(*shifted)
    option = "--exact-coordinates"
    assert render_report(*shifted, option) != render_report(*shifted[::-1], option)


def test_report_escapes_names_and_embeds_well_formed_svg(render_report, project):
    rename_species(project, 1, "<script>&", "")
    page = render_report()
    assert not re.search("<script>|<i>", page)
    assert "<h2>&lt;script&gt;&amp;</h2>" in page
    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page)]
    assert len(charts) == 3
    assert "<i>river" in "".join(charts[2].itertext())


def test_report_uses_camera_trap_terminology(render_report, survey_builder):
    survey_builder.add_image(FakeDetection(), station="swamp", time=datetime(2026, 3, 2))
    page = render_report()
    for text in (
        "<h2>Unidentified animal</h2>",
        "<th>RAI (per 100 trap nights)</th>",
        "<th>Maximum group size</th>",
        "Independence interval: 30 minutes after the last record",
        "Unverified",
        "Coordinates are rounded to 0.1°.",
        "<small>1 station with no coordinates not shown</small>",
    ):
        assert text in page
