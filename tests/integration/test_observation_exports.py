"""Observations from `import-reviews` to each export that has their attributes."""

import pytest

from app.catalogue.queries.privacy import set_privacy
from tests.support.camtrap_dp import SCHEMA_DIRECTORY, validate_package_tables
from tests.support.factories.answers import SECOND_BBOX, add_burst
from tests.support.factories.small_survey import CAMTRAP_DP_OPTIONS, import_field_sheet_rows
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import read_csv

ANSWERS = """\
file,label,count,sex,life_stage,behaviour,individual,notes,starred,second_opinion,Collar,Slope
1.jpg,okapi,2,F,adult,feeding,,=by the stream,true,,RED,-3
2.jpg,okapi,1,male,calf,,K7,den at 1.41234 28.51234,,yes,,
3.jpg,okapi,1,,,,,,,,,
4.jpg,person,1,,,,Joseph,ranger,,,,
5.jpg,,,,,,,,x,,,
"""


@pytest.fixture
def export_rows(project, survey_builder, run_cli, tmp_path, monkeypatch):
    """A function that exports the answered survey, and returns the rows of one table.

    Bursts [1, 2] and [4] have no box. The model found two okapi in [3], and one in [5].
    """
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    pair = [FakeDetection(species="okapi"), FakeDetection(SECOND_BBOX, species="okapi")]
    for images in ([[], []], [pair], [[]], [pair[:1]]):
        add_burst(survey_builder, *images)
    import_field_sheet_rows(run_cli, project, "ridge,,1.4,28.5,,,,")
    assert "Amani" in run_cli("reviewer", "Amani")
    run_cli("field", project.directory, "Tag", "--choice", "red", "--choice", "blue")
    run_cli("field", project.directory, "tag", "--rename", "Collar")
    run_cli("field", project.directory, "Slope", "--type", "number")
    (tmp_path / "answers.csv").write_text(ANSWERS)
    run_cli("import-reviews", project.directory, tmp_path / "answers.csv")

    def export_table(name, *options):
        run_cli("export", project.directory, tmp_path / name.partition("/")[0], *options)
        return read_csv(tmp_path / name)

    return export_table


def select_cells(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def test_csv_and_camtrapr_have_every_attribute(project, export_rows, run_cli, tmp_path):
    rows = export_rows("starred.csv", "--where", "starred", "--where", "collar=red")
    assert select_cells(rows, "count", "starred", "second_opinion", "Collar", "Slope") == [
        ("2", "true", "false", "red", "-3"),
        ("1", "false", "true", "", ""),
        ("", "", "", "", ""),
    ]
    assert "already had" in run_cli("import-reviews", project.directory, tmp_path / "starred.csv")
    assert export_rows("again.csv", "--where", "sex=female") == rows
    assert "Collar  choice  1" in run_cli("fields", project.directory)

    rows = export_rows("r/recordTable.csv", "--format", "camtrapr", "--label", "okapi")
    columns = "Count", "Count_confirmed", "n_female", "n_male", "n_adult", "n_juvenile", "Starred"
    assert select_cells(rows, *columns, "Life_stage", "Reviewer", "Slope") == [
        ("3", "TRUE", "2", "1", "2", "NA", "TRUE", "adult; calf", "Amani", "-3"),
        ("1", "TRUE", "NA", "NA", "NA", "NA", "FALSE", "NA", "Amani", "NA"),
        ("1", "FALSE", "NA", "NA", "NA", "NA", "TRUE", "NA", "Amani", "NA"),
    ]


def test_camtrap_dp_splits_an_event_by_sex_and_withholds_private_text(export_rows, tmp_path):
    options = "--format", "camtrap-dp", *CAMTRAP_DP_OPTIONS
    rows = export_rows("dp/observations.csv", *options, "--include-notes")
    event_rows = [row for row in rows if row["observationLevel"] == "event"]
    columns = "count", "sex", "lifeStage", "individualID", "classificationProbability"
    first_tags = "label:okapi|Collar:red|Slope:-3|starred"
    assert select_cells(event_rows, *columns, "observationComments", "observationTags") == [
        ("1", "", "", "", "1", "", "label:person"),
        ("2", "female", "adult", "", "1", "'=by the stream", first_tags),
        ("1", "male", "", "K7", "", "", "label:okapi|lifeStage:calf|needs a second opinion"),
        ("1", "", "", "", "1", "", "label:okapi"),
        ("1", "", "", "", "", "", "label:okapi"),
    ]
    assert event_rows[1]["eventID"] == event_rows[2]["eventID"]
    assert event_rows[1]["classificationTimestamp"]
    text = "".join(path.read_text() for path in (tmp_path / "dp").iterdir())
    assert not [secret for secret in ("1.41234", "Joseph", "ranger") if secret in text]
    favorites = [row["favorite"] for row in read_csv(tmp_path / "dp" / "media.csv")]
    assert favorites == ["true", "", "", "", "true"]
    if SCHEMA_DIRECTORY.is_dir():
        assert validate_package_tables(tmp_path / "dp") == []

    rows = export_rows("dp/observations.csv", *options, "--label", "okapi", "--exact-coordinates")
    assert select_cells(rows[-4:], "observationID") == select_cells(event_rows[1:], "observationID")
    assert "1.41234" in rows[-3]["observationComments"]


def test_camtrap_dp_withholds_free_text_by_default(project, export_rows, run_cli, tmp_path):
    run_cli("field", project.directory, "Habit")
    path = tmp_path / "more.csv"
    path.write_text('file,label,individual,Habit\n3.jpg,okapi,"1.41234, 28.51234",by the ford\n')
    run_cli("import-reviews", project.directory, path)

    def export_package(*options):
        options = "--format", "camtrap-dp", *CAMTRAP_DP_OPTIONS, *options
        message = run_cli("export", project.directory, tmp_path / "dp", *options)
        text = "".join(path.read_text() for path in (tmp_path / "dp").iterdir())
        values = "stream", "ford", "1.41234", "K7", "Collar:red", "Slope:-3", "feeding"
        return message, [value for value in values if value in text]

    message, values = export_package()
    assert "text of 4 observations" in message
    assert values == ["K7", "Collar:red", "Slope:-3", "feeding"]
    assert export_package("--include-notes")[1] == ["stream", "ford", *values]
    # The note is stored on the burst's first frame, and the person is in its second.
    with project.catalogue.begin_write() as session:
        set_privacy(session, [2], True)
    assert export_package("--include-notes")[1] == ["ford", *values]
