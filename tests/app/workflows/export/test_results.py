"""Privacy, filtering and overwrite protection of results exports."""

import errno
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from app.domain.filters import ImageSubset, ResultFilter
from app.domain.survey import ExportFormat, ExportOptions, SamplingDesign
from app.errors import Cancelled, UserError
from app.formats.exporters.common import PublicFileNameMapper
from app.media.discovery import ListedFile, list_media
from app.workflows.annotation import decisions
from app.workflows.export.results import export_results
from tests.support.factories.examples import list_results
from tests.support.factories.small_survey import (
    CAMTRAP_DP_OPTIONS,
    OKAPI,
    PERSON,
    SECOND_BONGO,
    SWAMP_ROW,
    add_failure,
    confirm_label,
    import_field_sheet_rows,
    parse_march_time,
    populate_survey,
)
from tests.support.factories.surveys import FakeDetection, SurveyBuilder
from tests.support.helpers import read_csv, snapshot_directory

OPTIONS = ExportOptions(utc_offset="+7", contact="A. Ranger", design=SamplingDesign.TARGETED)
DATA_FORMATS = [
    item for item in ExportFormat if item not in (ExportFormat.REPORT, ExportFormat.GEOJSON)
]
RIDGE_ROW = "ridge,,12.34567,104.98765,2026-03-01,2026-03-07,,"


@pytest.fixture
def small_survey(survey_builder, run_cli):
    import_field_sheet_rows(run_cli, populate_survey(survey_builder, run_cli), SWAMP_ROW)


@pytest.fixture
def two_image_survey(survey_builder, run_cli):
    survey_builder.add_image(OKAPI, time=parse_march_time("02 10:00"))
    survey_builder.add_image(OKAPI, SECOND_BONGO, time=parse_march_time("03 10:00"))
    import_field_sheet_rows(run_cli, survey_builder.project, RIDGE_ROW)


@pytest.fixture
def output_path(tmp_path):
    """A path without a suffix in an otherwise empty directory."""
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports" / "output"


@pytest.fixture
def run_export(project, run_cli, output_path):
    """A function that runs the `export` command, by default to `output_path` plus a suffix."""

    def run_command(file_format, *options, path=None, fails=False):
        path = path or output_path.with_suffix(ExportFormat(file_format).suffix)
        arguments = "--format", file_format, *CAMTRAP_DP_OPTIONS, *options
        return run_cli("export", project.directory, path, *arguments, fails=fails)

    return run_command


def list_copies(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*.jpg"))


def read_exported_text(directory):
    """Return the image names and file contents below `directory`.

    The hidden export marker is skipped, because its checksums contain arbitrary digits.
    """
    return "\n".join(
        path.name if path.suffix == ".jpg" else path.read_text("utf-8")
        for path in directory.rglob("[!.]*")
        if path.is_file()
    )


def edit_file_keeping_size(path):
    path.write_bytes(path.read_bytes().replace(b"ridge,0", b"ridge,1"))


def test_copies_are_grouped_by_label_dated_and_exclude_people(
    survey_builder, run_export, output_path
):
    survey_builder.add_image(OKAPI, SECOND_BONGO, time=parse_march_time("02 10:00"))
    survey_builder.add_image(FakeDetection())
    survey_builder.add_image(SECOND_BONGO, PERSON)
    survey_builder.add_image(OKAPI, person_score=0.06)
    survey_builder.add_image()
    os.utime(survey_builder.directory / "ridge" / "1.jpg", (1_500_000_000, 1_500_000_000))
    assert "Left out 2 photos that may show a person." in run_export("copies")
    name = "ridge 2026-03-02 10-00-00 1.jpg"
    expected = ["animal/ridge undated 2.jpg", f"bongo/{name}", f"okapi/{name}"]
    assert list_copies(output_path) == expected
    assert (output_path / "okapi" / name).stat().st_mtime == 1_500_000_000
    with Image.open(output_path / "okapi" / name) as image:
        assert image.getexif()[ExifTags.Base.DateTime] == "2026:03:02 10:00:00"


def test_copies_exclude_person_below_threshold(survey_builder, run_export, output_path):
    survey_builder.add_image(SECOND_BONGO, replace(PERSON, score=0.4), person_score=0.4)
    assert "may show a person" in run_export("copies", "--min-score", "0.8", fails=True)
    assert not output_path.exists()


def test_copies_are_removed_when_every_image_has_become_private(
    survey_builder, project, run_export, output_path
):
    survey_builder.add_image(OKAPI)
    run_export("copies")
    decisions.set_privacy(project, [1], True)
    assert "Left out 1 photo that may show a person." in run_export("copies")
    assert list_copies(output_path) == []


def test_confirmed_copies_use_only_confirmed_labels(
    two_image_survey, project, run_export, output_path
):
    confirm_label(project, 2, "okapi")
    run_export("copies", "--confirmed")
    assert list_copies(output_path) == ["okapi/ridge 2026-03-03 10-00-00 2.jpg"]


def test_copies_inside_scan_root_are_not_listed(two_image_survey, survey_builder, run_export):
    run_export("copies", path=survey_builder.directory / "sorted")
    entries = list_media(survey_builder.directory, "none")
    paths = [entry.path for entry in entries if isinstance(entry, ListedFile)]
    assert paths == ["ridge/1.jpg", "ridge/2.jpg"]


def test_copies_are_not_replaced_if_original_is_missing(
    two_image_survey, survey_builder, run_export, output_path
):
    run_export("copies")
    before = snapshot_directory(output_path.parent)
    (survey_builder.directory / "ridge" / "1.jpg").unlink()
    assert "1 photo could not be read" in run_export("copies", fails=True)
    assert snapshot_directory(output_path.parent) == before


def test_copies_do_not_replace_copies_with_other_filter(two_image_survey, run_export, output_path):
    run_export("copies")
    before = snapshot_directory(output_path)
    assert "another format or filter" in run_export("copies", "--label", "bongo", fails=True)
    assert snapshot_directory(output_path) == before


def test_camtrap_dp_hides_exact_coordinates_people_and_local_paths(
    small_survey, survey_builder, run_export, output_path, tmp_path
):
    survey_builder.add_image(OKAPI, time=parse_march_time("02 10:00"), person_score=0.06)
    stdout = run_export("camtrap-dp")
    assert (
        "rounded to 0.1°. Left out 2 photos unreadable, or with no date or a clock jump." in stdout
    )
    assert "scientific name for bongo." in stdout
    media_rows = read_csv(output_path / "media.csv")
    private_paths = [row["filePath"] for row in media_rows if row["filePublic"] != "true"]
    assert private_paths == ["ridge/1.jpg", "ridge/17.jpg"]
    deployment_rows = read_csv(output_path / "deployments.csv")
    coordinates = {(row["latitude"], row["longitude"]) for row in deployment_rows}
    assert coordinates == {("12.3", "105.0"), ("0.0", "105.3"), ("12.7", "105.5")}
    assert json.loads((output_path / "datapackage.json").read_text())["coordinatePrecision"] == 0.1
    text = read_exported_text(output_path)
    assert not re.search(r"12\.34|104\.9|0\.043|105\.26|12\.71|105\.51", text)
    assert tmp_path.name not in text
    assert "Coordinates are exact." in run_export("camtrap-dp", "--exact-coordinates")
    assert "12.34567" in read_exported_text(output_path)


def test_camtrap_dp_reports_missing_metadata(survey_builder, run_cli, run_export, output_path):
    survey_builder.add_image(OKAPI)
    assert "with a date" in run_export("camtrap-dp", fails=True)
    survey_builder.add_image(OKAPI, time=parse_march_time("02 10:00"))
    arguments = "export", survey_builder.project.directory, output_path, "--format", "camtrap-dp"
    assert "UTC offset" in run_cli(*arguments, fails=True)
    assert "contact" in run_cli(*arguments, "--utc-offset", "-3", fails=True)
    assert "needs coordinates, and ridge has none" in run_export("camtrap-dp", fails=True)
    assert snapshot_directory(output_path.parent) == {}


def test_camtrap_dp_omits_filtered_species(two_image_survey, run_export, output_path):
    run_export("camtrap-dp", "--label", "bongo")
    tags = {row["observationTags"] for row in read_csv(output_path / "observations.csv")}
    assert tags == {"label:bongo"}


def test_public_file_names_omit_ancestors_of_roots_on_one_drive(two_image_survey, project):
    root_paths = ["/home/ranger/card", "/media/ranger/card"]
    results = [replace(list_results(project)[0], root_path=path) for path in root_paths]
    names = list(map(PublicFileNameMapper(root_paths), results))
    assert names == ["1-card/ridge/1.jpg", "2-card/ridge/1.jpg"]


def test_public_file_names_omit_ancestors_of_roots_with_common_parent(two_image_survey, project):
    root_paths = ["/home/one/Secret reserve/cards", "/home/two/cards"]
    result = replace(list_results(project)[0], root_path=root_paths[0])
    assert PublicFileNameMapper(root_paths)(result) == "1-cards/ridge/1.jpg"


def test_camtrapr_warns_about_exact_coordinates(two_image_survey, run_export, output_path):
    assert "exact coordinates" in run_export("camtrapr")
    assert "exact coordinates" in (output_path / "README.txt").read_text(encoding="utf-8")
    assert read_csv(output_path / "cameraTable.csv")[0]["Latitude"] == "12.34567"


def test_every_format_applies_filter(small_survey, run_export, output_path):
    expected_images_by_options = {
        ("--label", "bongo"): {4, 9, 10},
        ("--station", "swamp", "--label", "okapi"): {15},
        ("--from", "2026-03-05", "--to", "2026-03-05"): {14},
        ("--confirmed", "--from", "2026-03-02"): {4, 12},
    }
    for file_format in DATA_FORMATS:
        for options, expected in expected_images_by_options.items():
            shutil.rmtree(output_path.parent)
            output_path.parent.mkdir()
            run_export(file_format, *options)
            stems = re.findall(r"(\d+)\.jpg", read_exported_text(output_path.parent))
            assert set(map(int, stems)) == expected, file_format


@pytest.mark.parametrize("file_format", ["csv", "coco", "megadetector", "copies"])
def test_filter_without_matches_writes_nothing(
    two_image_survey, run_export, output_path, file_format
):
    assert "No photo matches" in run_export(file_format, "--label", "person", fails=True)
    assert snapshot_directory(output_path.parent) == {}


@pytest.mark.parametrize(
    "file_format", [ExportFormat.CAMTRAPR, ExportFormat.REPORT, ExportFormat.GEOJSON]
)
def test_effort_formats_refuse_image_subset(two_image_survey, project, output_path, file_format):
    result_filter = ResultFilter(subset=ImageSubset("ridge", np.array([1])))
    with pytest.raises(UserError, match="absence"):
        export_results(project, output_path, file_format, result_filter)


def test_survey_of_failed_files_exports_only_to_per_file_formats(
    survey_builder, run_export, output_path
):
    add_failure(survey_builder)
    for file_format in ("camtrap-dp", "camtrapr", "copies"):
        run_export(file_format, fails=True)
    assert snapshot_directory(output_path.parent) == {}
    for file_format in ("csv", "coco", "megadetector"):
        run_export(file_format)
        path = output_path.with_suffix(ExportFormat(file_format).suffix)
        assert "the file is empty" in path.read_text("utf-8")


@pytest.mark.parametrize("error", [Cancelled(), OSError(errno.ENOSPC, "full")])
def test_aborted_export_preserves_previous_export(
    two_image_survey, project, output_path, monkeypatch, error
):
    def raise_after_first_batch(stage, completed_count, total_count):
        if completed_count:
            raise error

    monkeypatch.setattr("app.workflows.export.results.RESULT_BATCH_SIZE", 1)
    monkeypatch.setattr("app.workflows.export.results.COPY_BATCH_SIZE", 1)
    for file_format in DATA_FORMATS:
        path = output_path.with_name(file_format + file_format.suffix)
        label = None if file_format == ExportFormat.COPIES else "bongo"
        export_results(project, path, file_format, ResultFilter(label=label), options=OPTIONS)
        before = snapshot_directory(output_path.parent)
        with pytest.raises(type(error)):
            export_results(
                project, path, file_format, progress=raise_after_first_batch, options=OPTIONS
            )
        assert snapshot_directory(output_path.parent) == before


def test_interrupted_rename_restores_previous_directory(
    two_image_survey, project, output_path, monkeypatch
):
    export_results(project, output_path, "camtrapr")
    before = snapshot_directory(output_path.parent)
    original_replace = Path.replace
    pending_errors = [KeyboardInterrupt()]

    def replace_with_interrupt(path, target):
        if target == output_path and pending_errors:
            raise pending_errors.pop()
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_with_interrupt)
    with pytest.raises(KeyboardInterrupt):
        export_results(project, output_path, "camtrapr", ResultFilter(label="bongo"))
    assert snapshot_directory(output_path.parent) == before


def test_export_replaces_entire_previous_directory(two_image_survey, run_export, output_path):
    run_export("camtrapr")
    (output_path / ".DS_Store").write_text("left by a file manager")
    run_export("camtrapr", "--label", "bongo")
    assert [path.name for path in (output_path / "histories").iterdir()] == ["bongo.csv"]
    assert list(output_path.parent.iterdir()) == [output_path]


@pytest.mark.parametrize(
    "modify_directory",
    [
        lambda directory: (directory / "analysis.R").write_text("user script"),
        lambda directory: (directory / "plots").mkdir(),
        lambda directory: edit_file_keeping_size(directory / "histories" / "okapi.csv"),
    ],
    ids=["new file", "new directory", "same-size edit"],
)
def test_export_refuses_directory_modified_by_user(
    two_image_survey, run_export, output_path, modify_directory
):
    run_export("camtrapr")
    modify_directory(output_path)
    before = snapshot_directory(output_path.parent)
    assert "--overwrite" in run_export("camtrapr", fails=True)
    assert snapshot_directory(output_path.parent) == before


def test_export_refuses_to_replace_sources_project_or_other_format(
    two_image_survey, project, survey_builder, run_export, output_path
):
    run_export("camtrapr")
    scan_root = survey_builder.directory
    image_path = scan_root / "ridge" / "1.jpg"
    before = snapshot_directory(scan_root) | snapshot_directory(output_path)
    run_export("copies", fails=True)
    for path in (
        scan_root,
        image_path.parent,
        image_path,
        project.directory,
        project.examples_directory,
    ):
        run_export("copies", "--overwrite", path=path, fails=True)
    run_export("csv", "--overwrite", path=image_path, fails=True)
    assert snapshot_directory(scan_root) | snapshot_directory(output_path) == before
    assert len(list_results(project)) == 2


def test_export_refuses_empty_mount_point_of_scan_root(
    two_image_survey, survey_builder, run_export
):
    shutil.rmtree(survey_builder.directory / "ridge")
    assert "were scanned" in run_export("camtrapr", path=survey_builder.directory, fails=True)
    assert snapshot_directory(survey_builder.directory) == {}


def test_export_escapes_formulas_and_path_separators_in_names(
    project, run_cli, run_export, output_path, tmp_path
):
    names = ["=1+1", "../x", "a/b", "a_b", "ខ្លាធំ", "CON"]
    survey_builder = SurveyBuilder(project, tmp_path / "sources", names)
    for index, name in enumerate(names):
        survey_builder.add_image(
            FakeDetection(species=name), station=f"s{index}", time=parse_march_time("02 10:00")
        )
        run_cli("station", project.directory, f"s{index}", name)
    field_sheet_rows = [f"{name},,1,2,2026-03-01,2026-03-03,," for name in names]
    import_field_sheet_rows(run_cli, project, *field_sheet_rows)
    directories = {
        file_format: output_path.with_name(file_format)
        for file_format in ("copies", "camtrapr", "camtrap-dp")
    }
    for file_format, directory in directories.items():
        run_export(file_format, path=directory)
    assert set(output_path.parent.iterdir()) == set(directories.values())
    assert len({path.parent for path in directories["copies"].glob("*/*.jpg")}) == len(names)
    assert len(list(directories["camtrapr"].glob("histories/*.csv"))) == len(names) + 3
    records = read_csv(directories["camtrapr"] / "recordTable.csv")
    expected = [(name, name) for name in ["'=1+1", *names[1:]]]
    assert [(record["Station"], record["Species"]) for record in records] == expected
    run_export("csv")
    rows = [row for path in output_path.parent.rglob("*.csv") for row in read_csv(path)]
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
