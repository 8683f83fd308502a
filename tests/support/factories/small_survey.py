"""A fixed survey of March 2026, small enough that its statistics can be derived by arithmetic."""

from datetime import datetime

from app.workflows.annotation.decisions import confirm_boxes
from app.workflows.annotation.species import add_species, rename_species
from app.workflows.review.browse import get_result_id, get_results
from tests.support.factories.surveys import FakeDetection

FIELD_SHEET_HEADER = (
    "Station,Camera,Latitude,Longitude,Setup_date,Retrieval_date,Problem1_from,Problem1_to"
)
# Trap nights: ridge has 4; river's cameras have 2 and 3, overlapping by 1. Swamp has no row.
FIELD_SHEET_ROWS = (
    "ridge,,12.34567,104.98765,2026-03-01,2026-03-07,2026-03-04,2026-03-05",
    "river,left,-0.04321,105.26543,2026-03-02,2026-03-04,,",
    "river,right,-0.04321,105.26543,2026-03-03,2026-03-06,,",
)
SWAMP_ROW = "swamp,,12.71234,105.51234,,,,"
CAMTRAP_DP_OPTIONS = "--utc-offset", "+7", "--contact", "A. Ranger", "--design", "targeted"
OKAPI = FakeDetection(species="okapi")
BONGO = FakeDetection(species="bongo")
ANIMAL = FakeDetection()
PERSON = FakeDetection(category="person")
SECOND_OKAPI = FakeDetection((150, 20, 80, 80), species="okapi")
SECOND_BONGO = FakeDetection((150, 120, 80, 80), species="bongo")


def parse_march_time(text):
    return datetime.fromisoformat(f"2026-03-{text}")


def import_field_sheet_rows(run_cli, project, *rows):
    path = project.directory.parent / "sheet.csv"
    path.write_text("\n".join([FIELD_SHEET_HEADER, *rows]), encoding="utf-8")
    run_cli("field-sheet", project.directory, path)


def add_failure(survey_builder, station="ridge"):
    (survey_builder.directory / station).mkdir(parents=True, exist_ok=True)
    (survey_builder.directory / station / "empty.jpg").touch()
    with survey_builder.project.catalogue.begin_write() as session:
        path = f"{station}/empty.jpg"
        survey_builder.add_location(session, station, path, failure="the file is empty", size=0)


def confirm_label(project, image_id, label):
    (result,) = get_results(project, [get_result_id(project, image_id)])
    confirm_boxes(project, [box for box in result.boxes if box.label == label])


def populate_survey(survey_builder, run_cli):
    """Add the images and the field sheet, and return the project. Image n is the file `n.jpg`."""
    project = survey_builder.project
    images = (
        ("ridge", "01 08:00:00", PERSON),  # 1, before noon on the setup day
        ("ridge", "01 23:50:00", OKAPI),
        ("ridge", "01 23:52:00", OKAPI, SECOND_OKAPI),  # 3, exactly the maximum burst gap after 2
        ("ridge", "02 00:10:00", OKAPI, SECOND_BONGO),  # 4, past midnight
        ("ridge", "02 00:39:59", OKAPI),  # 5, after 29:59
        ("ridge", "02 01:09:59", OKAPI),  # 6, after 30:00
        ("ridge", "04 10:00:00", OKAPI),  # 7, in the downtime
        ("ridge", "06 09:00:00"),
        ("ridge", "07 18:00:00", BONGO),  # 9, after noon on the retrieval day
        ("ridge", "09 06:00:00", BONGO),  # 10, two days after retrieval
        ("ridge", None, OKAPI),
        ("river/left", "03 15:00:00", OKAPI),  # 12
        ("river/right", "02 15:00:30", OKAPI),  # 13, from a clock that is one day behind
        ("river/right", "04 23:00:00", ANIMAL),
        ("swamp", "02 06:00:00", OKAPI),  # 15
        ("swamp", "04 06:00:00"),
    )
    for station, time, *detections in images:
        survey_builder.add_image(*detections, station=station, time=time and parse_march_time(time))
    add_failure(survey_builder)
    rename_species(project, add_species(project, "okapi"), "okapi", "Okapia johnstoni")
    for image_id in (2, 4, 12):
        confirm_label(project, image_id, "okapi")
    clock_options = "--showed", "2026-03-01T12:00", "--true", "2026-03-02T12:00"
    run_cli("clock", project.directory, "river/right", *clock_options)
    import_field_sheet_rows(run_cli, project, *FIELD_SHEET_ROWS)
    return project
