"""Exports made through the CLI, validated with the reference tool of their format."""

import json
import shutil

import jsonschema
import pytest
from PIL import ImageFile
from pycocotools.coco import COCO
from referencing import Registry
from referencing.jsonschema import DRAFT4

from tests.support.camtrap_dp import SCHEMA_DIRECTORY, read_schema, validate_package_tables
from tests.support.factories.small_survey import (
    CAMTRAP_DP_OPTIONS,
    SWAMP_ROW,
    import_field_sheet_rows,
    parse_march_time,
    populate_survey,
)
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import read_csv

# The profile references these. They are stubbed, so that validation needs no network.
REMOTE_SCHEMA_URLS = (
    "https://specs.frictionlessdata.io/schemas/data-package.json",
    "http://json.schemastore.org/geojson.json",
)
CAMTRAP_DP_ARGUMENTS = "--format", "camtrap-dp", *CAMTRAP_DP_OPTIONS


@pytest.fixture
def survey_project(survey_builder, run_cli):
    project = populate_survey(survey_builder, run_cli)
    import_field_sheet_rows(run_cli, project, SWAMP_ROW)
    out_of_bounds = FakeDetection((300, -5, 40, 40), category="vehicle")
    survey_builder.add_image(out_of_bounds, station="swamp/..a~", time=parse_march_time("03 06:00"))
    run_cli("station", project.directory, "swamp/..a~", "swamp")
    return project


@pytest.fixture
def megadetector_path(survey_project, run_cli, tmp_path):
    run_cli("export", survey_project.directory, tmp_path / "md.json", "--format", "megadetector")
    return tmp_path / "md.json"


def test_coco_export_loads_in_pycocotools(survey_project, run_cli, tmp_path):
    run_cli("export", survey_project.directory, tmp_path / "out.json")
    coco = COCO(tmp_path / "out.json")
    assert (len(coco.imgs), len(coco.anns)) == (17, 17)
    assert len(coco.getImgIds(catIds=coco.getCatIds(catNms=["okapi"]))) == 10
    images = {image["file_name"]: image for image in coco.imgs.values()}
    clock_corrected_image = images["river/right/13.jpg"]
    assert clock_corrected_image["location"] == "river"
    assert clock_corrected_image["datetime"] == "2026-03-03 15:00:30"
    burst_ids = [images[f"ridge/{stem}.jpg"]["seq_id"] for stem in (2, 3, 4)]
    assert burst_ids[0] == burst_ids[1] != burst_ids[2]


def test_megadetector_export_passes_official_validator(
    megadetector_path, survey_builder, monkeypatch
):
    # Importing megadetector enables this flag, with which later tests would accept truncated files.
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", False)
    validator = pytest.importorskip("megadetector.postprocessing.validate_batch_results")
    options = validator.ValidateBatchResultsOptions()
    options.check_image_existence = True
    options.relative_path_base = str(survey_builder.directory)
    report = validator.validate_batch_results(str(megadetector_path), options)["validation_results"]
    assert (report["errors"], report["warnings"]) == ([], [])
    assert report["detection_category_id_to_count"] == {"1": 15, "2": 1, "3": 1}


def test_megadetector_export_has_fields_required_by_timelapse(megadetector_path):
    document = json.loads(megadetector_path.read_text())
    assert document["info"]["detector_metadata"]["typical_detection_threshold"] == 0.3
    assert document["detection_categories"] == {"1": "animal", "2": "person", "3": "vehicle"}
    assert set(document["classification_categories"].values()) == {"okapi", "bongo"}
    images = {image.pop("file"): image for image in document["images"]}
    assert images["ridge/8.jpg"] == {"detections": []}
    assert images["ridge/empty.jpg"] == {"failure": "the file is empty", "detections": None}
    (detection,) = images["ridge/5.jpg"]["detections"]
    ((species_id, species_score),) = detection.pop("classifications")
    assert (document["classification_categories"][species_id], species_score) == ("okapi", 0.8)
    assert detection == {"category": "1", "conf": 0.9, "bbox": [0.0625, 0.08333, 0.3125, 0.41667]}


@pytest.mark.skipif(not SCHEMA_DIRECTORY.is_dir(), reason="needs the schemas in ../shared/schemas")
def test_camtrap_dp_export_conforms_to_profile_and_table_schemas(survey_project, run_cli, tmp_path):
    registry = Registry().with_resources(
        (url, DRAFT4.create_resource({})) for url in REMOTE_SCHEMA_URLS
    )
    profile = read_schema("camtrap-dp-profile.json")
    validator = jsonschema.Draft4Validator(profile, registry=registry)
    output_directory = tmp_path / "dp"
    for options in (
        ["--label", "bongo", "--station", "swamp"],
        ["--from", "2026-03-08"],
        ["--confirmed", "--exact-coordinates", "--time-lapse"],
        [],
    ):
        run_cli(
            "export", survey_project.directory, output_directory, *CAMTRAP_DP_ARGUMENTS, *options
        )
        assert validate_package_tables(output_directory) == []
        descriptor = json.loads((output_directory / "datapackage.json").read_text())
        assert [error.message for error in validator.iter_errors(descriptor)] == []
    # Negative control: without deployment rows, the validator must report broken foreign keys.
    invalid_directory = shutil.copytree(output_directory, tmp_path / "invalid")
    header = (output_directory / "deployments.csv").read_text().split("\n")[0]
    (invalid_directory / "deployments.csv").write_text(header)
    errors = validate_package_tables(invalid_directory)
    assert {error_type for error_type, _ in errors} == {"foreign-key"}


def test_camtrap_dp_export_splits_deployment_at_downtime(survey_project, run_cli, tmp_path):
    run_cli("export", survey_project.directory, tmp_path / "dp", *CAMTRAP_DP_ARGUMENTS)
    columns = "locationName", "deploymentStart", "deploymentEnd"
    rows = read_csv(tmp_path / "dp" / "deployments.csv")
    assert [tuple(row[column] for column in columns) for row in rows[:3]] == [
        ("ridge", "2026-03-01T08:00:00+07:00", "2026-03-04T00:00:00+07:00"),
        ("ridge", "2026-03-06T00:00:00+07:00", "2026-03-07T18:00:00+07:00"),
        ("river", "2026-03-02T12:00:00+07:00", "2026-03-04T12:00:00+07:00"),
    ]
    assert [
        (row["eventStart"][8:19], row["eventEnd"][8:19], row["count"])
        for row in read_csv(tmp_path / "dp" / "observations.csv")
        if (row["observationLevel"], row["scientificName"]) == ("event", "Okapia johnstoni")
    ] == [
        ("01T23:50:00", "02T00:39:59", "2"),
        ("02T01:09:59", "02T01:09:59", "1"),
        ("04T10:00:00", "04T10:00:00", "1"),
        ("03T15:00:00", "03T15:00:30", "1"),
        ("02T06:00:00", "02T06:00:00", "1"),
    ]


def test_camtrap_dp_export_keeps_real_dates_if_filter_ends_before_setup(
    survey_builder, project, run_cli, tmp_path
):
    survey_builder.add_image(FakeDetection(), time=parse_march_time("01 10:00"))
    import_field_sheet_rows(run_cli, project, "ridge,,1,2,2026-03-05,2026-03-09,,")
    output_directory = tmp_path / "dp"
    run_cli(
        "export", project.directory, output_directory, *CAMTRAP_DP_ARGUMENTS, "--to", "2026-03-02"
    )
    (row,) = read_csv(output_directory / "deployments.csv")
    assert (row["deploymentStart"][:7], row["timestampIssues"]) == ("2026-03", "true")
