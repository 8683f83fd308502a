"""Helpers that create deployments and field sheets, and read back their stations."""

from datetime import datetime

from app.catalogue.queries.stations import list_deployment_records
from app.workflows.survey.deployments import list_deployments
from app.workflows.survey.field_sheet import import_field_sheet, preview_field_sheet
from tests.support.factories.surveys import FakeDetection

HEADER = "Station,Camera,Latitude,Longitude,Setup date,Retrieval date"
# The last four cells of a row: coordinates, and dates that span March.
MARCH_CELLS = "1.5,2.5,2026-03-01,2026-03-31"


def add_deployments(survey_builder, *directories):
    """Add one image, dated in March, in each of `directories`."""
    for directory in directories:
        survey_builder.add_image(
            FakeDetection(species="okapi"), station=directory, time=datetime(2026, 3, 10, 8)
        )


def write_field_sheet(project, *rows):
    """Write `rows` under `HEADER` to a CSV file next to `project`, and return its path."""
    path = project.directory.parent / "field_sheet.csv"
    path.write_text("\n".join([HEADER, *rows]))
    return path


def import_file(project, path):
    return import_field_sheet(project, preview_field_sheet(project, path))


def import_rows(project, *rows):
    return import_file(project, write_field_sheet(project, *rows))


def read_records(project):
    with project.catalogue.begin_read() as session:
        return list_deployment_records(session)


def read_deployment_stations(project):
    """Return the station of each deployment, in scan order."""
    deployments = sorted(list_deployments(project), key=lambda deployment: deployment.id)
    stations = [deployment.station for deployment in deployments]
    assert set(stations) <= set(project.snapshot_cache.get_snapshot().station_deployments)
    return stations


def read_stations(project):
    """Return the stations of the deployments, and those of the field sheet rows."""
    return read_deployment_stations(project), [record.station for record in read_records(project)]
