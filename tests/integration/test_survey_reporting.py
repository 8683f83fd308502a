"""Covariates, seasons, naive occupancy, the GeoJSON map and the report, through the commands."""

import base64
import csv
import io
import json
import re
from datetime import datetime

import pytest
from PIL import Image

from app.catalogue.tables.models import ModelRecord
from app.workflows.annotation.species import rename_species
from app.workflows.survey import deployment_edits
from app.workflows.survey.deployment_table import build_table
from app.workflows.survey.seasons import list_seasons
from tests.support.factories.answers import answer_burst
from tests.support.factories.field_sheets import import_file, read_records
from tests.support.factories.surveys import FakeDetection

FIELD_SHEET = """\
Station,Latitude,Longitude,Setup date,Retrieval date,Habitat,Bait,Camera height (cm),UTM E,Note
ridge,1.41234,28.53123,2026-03-01,2026-03-11,=forest,none,45,670321,by the fig tree
ridge,1.41234,28.53123,2026-07-01,2026-07-21,=forest,sardines,45,670321,
river,1.38765,28.71234,2026-03-01,2026-03-11,swamp,none,50.5,690456,
cave,1.52345,28.61234,2026-03-01,2026-03-11,rock,,,679876,
"""
LOCATION_PATTERN = re.compile(r"670321|690456|679876|fig tree|1\.412|28\.531")
OKAPI = FakeDetection(species="okapi")
CAMTRAP_DP_OPTIONS = "--utc-offset", "+2", "--contact", "Ana", "--design", "targeted"


@pytest.fixture
def run_command(run_cli, project, survey_builder, tmp_path):
    """Runs a command on a survey in which `cave` has no photo, and only `ridge` worked in July."""
    for station, month, day, detections in (
        ("ridge", 3, 2, [OKAPI]),
        ("ridge", 3, 4, [OKAPI]),
        ("river", 3, 5, []),
        ("ridge", 7, 10, [OKAPI]),
    ):
        survey_builder.add_image(*detections, station=station, time=datetime(2026, month, day, 6))
    import_text(project, FIELD_SHEET)
    return lambda command, *args, **kwargs: run_cli(command, project.directory, *args, **kwargs)


def import_text(project, text):
    (path := project.directory.parent / "sheet.csv").write_text(text)
    import_file(project, path)


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def find_cells(output, first_cell):
    rows = (re.split(r"\s{2,}", line) for line in output.splitlines())
    return [row[1:] for row in rows if row[0] == first_cell]


def add_seasons(run_command):
    run_command("season", "Wet", "--from", "2026-03-03", "--to", "2026-03-31")
    run_command("season", "Dry", "--from", "2026-07-01", "--to", "2026-08-31")


def test_camtrapr_has_every_covariate_of_the_selected_season(run_command, project, tmp_path):
    add_seasons(run_command)
    run_command("export", tmp_path / "all", "--format", "camtrapr")
    rows = {row["Station"]: row for row in read_csv(tmp_path / "all" / "cameraTable.csv")}
    assert list(rows["ridge"].values())[-5:] == [
        "'=forest",
        "none; sardines",
        "45",
        "670321",
        "by the fig tree",
    ]
    assert rows["cave"]["Bait"] == "NA"
    assert rows["ridge"]["Note (field sheet)"] == "by the fig tree"
    run_command("export", tmp_path / "dry", "--format", "camtrapr", "--season", "dry")
    assert [row["Bait"] for row in read_csv(tmp_path / "dry" / "cameraTable.csv")] == ["sardines"]


def test_rounded_outputs_withhold_location_covariates(run_command, tmp_path):
    directory = tmp_path / "public"
    directory.mkdir()
    for options in ((), ("--exact-coordinates",)):
        output = run_command("export", directory / "map.geojson", *options)
        assert ("location away: UTM E, Note." in output) == (not options)
        run_command("export", directory / "report.html", *options)
        run_command(
            "export", directory / "dp", "--format", "camtrap-dp", *CAMTRAP_DP_OPTIONS, *options
        )
        for name in ("map.geojson", "report.html", "dp/deployments.csv"):
            text = (directory / name).read_text(encoding="utf-8")
            assert "swamp" in text
            assert bool(LOCATION_PATTERN.search(text)) == bool(options), name
    assert not LOCATION_PATTERN.search(output := run_command("results"))
    assert find_cells(output, "river")[-1][-3:] == ["swamp", "none", "50.5"]
    rows = read_csv(directory / "dp" / "deployments.csv")
    assert [(row["habitat"], row["baitUse"], row["cameraHeight"]) for row in rows] == [
        ("'=forest", "false", "0.45"),
        ("'=forest", "true", "0.45"),
        ("swamp", "false", "0.505"),
    ]
    assert rows[2]["deploymentTags"].startswith("Habitat:swamp | Bait:none | ")


def test_geojson_has_null_for_what_is_unknown(run_command, project, tmp_path):
    import_text(project, "Station,Setup date,Retrieval date\nlost,2026-03-01,2026-03-11")
    run_command("export", tmp_path / "map.geojson", "--label", "okapi")
    text = (tmp_path / "map.geojson").read_text()
    features = {item["properties"]["station"]: item for item in json.loads(text)["features"]}
    assert features["ridge"]["geometry"] == {"type": "Point", "coordinates": [28.5, 1.4]}
    assert features["lost"]["geometry"] is None
    names = "trap_nights", "events:okapi", "rai:okapi", "Camera height (cm)"
    assert [
        [features[station]["properties"][name] for name in names]
        for station in ("ridge", "river", "cave")
    ] == [[30, 3, 10, 45], [10, 0, 0, 50.5], [None] * 4]
    assert "bongo" not in text


def test_covariates_survive_later_sheets_and_edits(run_command, project):
    import_text(project, "Station,Setup date,Retrieval date\nriver,2026-03-02,2026-03-12")
    import_text(project, "Station,HABITAT,Bait,Slope\nriver,marsh,NA,3\nridge,,fish,")
    row = next(entry.row for entry in build_table(project) if entry.row.station == "river")
    deployment_edits.edit_row(project, row, type(row)(**vars(row) | {"coordinates": (1.0, 2.0)}))
    records = read_records(project)
    (river,) = (record for record in records if record.station == "river")
    assert river.covariates == {
        "HABITAT": "marsh",
        "Camera height (cm)": "50.5",
        "UTM E": "690456",
        "Slope": "3",
    }
    assert [
        (record.covariates["Habitat"], record.covariates["Bait"])
        for record in records
        if record.station == "ridge"
    ] == [("=forest", "fish")] * 2


def test_season_clips_effort_and_naive_occupancy_omits_stations_without_any(run_command):
    add_seasons(run_command)
    assert find_cells(run_command("results"), "okapi")[0][-1] == "0.50 (1 of 2)"
    output = run_command("results", "--season", "wet", "--label", "okapi", "--activity")
    assert "Period: Wet (2026-03-03 to 2026-03-31).\n17.0 trap nights at 2 of 3 stations." in output
    assert find_cells(output, "06:00") == [["NA"]]
    output = run_command("results", "--compare-seasons", "--label", "okapi")
    assert find_cells(output, "Wet")[1] == ["17.0", "1", "5.88", "0", "1", "0.50 (1 of 2)"]
    assert find_cells(output, "Dry")[1] == ["20.0", "1", "5.00", "0", "1", "1.00 (1 of 1)"]
    assert output == run_command(
        "results", "--season", "Wet", "--season", "Dry", "--label", "okapi"
    )


def test_season_edits_are_checked_and_undoable(run_command, project):
    add_seasons(run_command)
    original = list_seasons(project)
    for arguments, expected in (
        (("season", "Wet", "--rename", " dry"), "already"),
        (("season", "Wet", "--to", "2026-01-01"), "Swap them"),
        (("season", " ", "--from", "2026-01-01", "--to", "2026-01-01"), "needs a name"),
        (("season", "Wet"), "Exactly one change"),
        (("results", "--season", "Monsoon"), "Choose one of Wet, Dry"),
        (("results", "--season", "Wet", "--from", "2026-01-01"), "its own dates"),
    ):
        assert expected in run_command(*arguments, fails=True)
    run_command("season", "wet", "--rename", "Rains", "--to", "2026-04-30")
    run_command("season", "Dry", "--delete")
    assert find_cells(run_command("seasons"), "Rains") == [["2026-03-03", "2026-04-30"]]
    run_command("undo")
    run_command("undo")
    assert list_seasons(project) == original


def test_report_states_totals_models_and_omissions(run_command, project, survey_builder, tmp_path):
    add_seasons(run_command)
    survey_builder.add_image(OKAPI)
    rename_species(project, 1, "okapi", "Okapia johnstoni")
    with project.catalogue.begin_write() as session:
        survey_builder.add_location(session, "ridge", "ridge/flat.jpg", size=0, failure="empty")
        model = session.get_one(ModelRecord, survey_builder.model_id)
        model.file, model.run = "m.safetensors", 1
    run_command("export", tmp_path / "report.html", "--contact", "Ana <b>")
    text = " ".join(re.sub("<[^>]+>", " ", (tmp_path / "report.html").read_text("utf-8")).split())
    for expected in (
        "2026-03-01 to 2026-07-21 (143 days)",
        "40.0 trap nights at 2 of 3 stations",
        "5 photos in 5 bursts",
        "4 with an animal, 0 with a person, 0 with a vehicle, 1 blank",
        "okapi Okapia johnstoni",
        "Species named by Model 1 (Accurate)",
        "Species are named by a few-shot classifier",
        "1 unreadable file The file is damaged",
        "1 photo No date",
        "Effort at cave No trap nights",
        "Field sheet columns: UTM E, Note",
        "Dry 20.0 1 5.00",
        "Ana &lt;b&gt; Prepared by Signature Date",
    ):
        assert expected in text


def test_report_shows_only_confirmed_public_images_without_metadata(
    run_command, project, survey_builder, tmp_path
):
    def export_images(*options):
        output = run_command("export", tmp_path / "report.html", *options)
        page = (tmp_path / "report.html").read_text("utf-8")
        return output, re.findall(r'base64,([^"]+)">\s*<figcaption>([^<]+)', page)

    assert export_images()[1] == []
    private_id = survey_builder.add_image(OKAPI, time=datetime(2026, 3, 6), person_score=0.9)
    for image_id in (1, 3, 4, private_id):
        answer_burst(project, image_id, "okapi")
    answer_burst(project, 2, "not okapi")
    (survey_builder.directory / "ridge" / "4.jpg").unlink()
    output, images = export_images()
    assert [caption for _, caption in images] == [
        "ridge, 2026-03-02 06:00",
        "river, 2026-03-05 06:00",
    ]
    assert "1 photo that may show a person" in output
    assert "1 photo that could not be read" in output
    whole_image = Image.open(io.BytesIO(base64.b64decode(images[1][0])))
    assert [name for name, _ in whole_image.applist] == ["APP0"]
    assert whole_image.size == (480, 288)  # 4:3, less the information strips
    assert len(export_images("--station", "river")[1]) == 1


def test_report_shows_starred_bursts_first_and_doubtful_ones_last(run_command, project, tmp_path):
    answer_burst(project, 1, "okapi", needs_second_opinion=True)
    answer_burst(project, 2, "okapi")
    answer_burst(project, 4, "okapi", is_starred=True)
    run_command("export", tmp_path / "report.html")
    days = re.findall(
        r"<figcaption>ridge, 2026-(\S+)", (tmp_path / "report.html").read_text("utf-8")
    )
    assert days == ["07-10", "03-04", "03-02"]


def test_rai_omits_events_outside_the_effort_of_their_station(run_command, project, survey_builder):
    # Both are after the retrieval on 11 March.
    for day in (13, 20):
        survey_builder.add_image(OKAPI, station="river", time=datetime(2026, 3, day, 6))
    options = "--label", "okapi", "--station", "river"
    note = "2 events outside the trap nights (in no RAI)"
    output = run_command("results", *options)
    assert find_cells(output, "river")[0] == ["10.0", "2", "0.00", "0", "1", note]
    # The overall RAI does not divide the events at `river` by the effort at `ridge`.
    output = run_command("results", "--from", "2026-03-12", "--label", "okapi")
    assert find_cells(output, "okapi")[0][:2] == ["3", "5.00"]
    import_text(project, "Station,Setup date,Retrieval date\nriver,2026-03-01,2026-03-21")
    assert find_cells(run_command("results", *options), "river")[0][:3] == ["20.0", "2", "10.00"]


def test_date_range_without_images_has_no_completeness_estimate(run_command):
    output = run_command("results", "--from", "2030-01-01", "--label", "okapi")
    assert find_cells(output, "okapi")[0] == ["NA", "NA", "NA"]


def test_report_names_no_classifier_if_none_was_used(run_cli, project, survey_builder, tmp_path):
    survey_builder.add_image(FakeDetection(), time=datetime(2026, 3, 2))
    run_cli("export", project.directory, tmp_path / "report.html")
    assert "No classifier was used" in (tmp_path / "report.html").read_text("utf-8")


def test_geojson_has_the_position_that_a_station_had_in_the_season(run_command, project, tmp_path):
    header = "Station,Latitude,Longitude,Setup date,Retrieval date"
    import_text(project, f"{header}\nridge,2.2,28.5,2026-07-01,2026-07-21")
    run_command("export", tmp_path / "map.geojson", "--station", "ridge", "--from", "2026-07-01")
    (feature,) = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [28.5, 2.2]
    assert feature["properties"]["Bait"] == "sardines"
