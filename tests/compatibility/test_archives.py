"""The current code opens an archived file of every catalogue revision and model format.

`generate_fixtures` adds the archives for a new revision or format.
"""

import json
import tarfile

import pytest

from app.workflows.annotation.boxes import list_example_images
from app.workflows.project.lifecycle import open_project
from detector.config.model import MODEL_CONFIG_TYPES
from tests.compatibility.generate_fixtures import (
    ARCHIVE_DIRECTORY,
    get_model_archive,
    get_project_archive,
    list_revisions,
)
from tests.support.factories.projects import (
    get_schema_revision,
    is_valid_database,
    read_annotation_rows,
)
from tests.support.helpers import read_csv
lazy from app.workflows.models.loading import load_current_model
lazy from detector.models.checkpoint import FORMAT_VERSION

FIRST_RELEASED_FORMAT = 2
# Floating-point results differ slightly between CPUs.
TOLERANCES = {"score": 0.005, "species_score": 0.005, "x": 1, "y": 1, "width": 1, "height": 1}


def extract_archive(archive_path, directory):
    """Extract `archive_path` into `directory`, and return the rows of its `results.csv`."""
    assert archive_path.exists(), "run: python -m tests.compatibility.generate_fixtures"
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory, filter="data")
    return read_csv(directory / "results.csv")


def export_rows(run_cli, project_directory, output_path):
    run_cli("export", project_directory, output_path, "--min-score", 0.02)
    return read_csv(output_path)


def select_columns(rows, columns):
    return sorted([row[column] for column in columns] for row in rows)


def is_same_detection(actual, expected):
    return all(
        actual[column] == expected[column] for column in ("file", "label", "nearest_species")
    ) and all(
        abs(float(actual[column] or 0) - float(expected[column] or 0)) <= tolerance
        for column, tolerance in TOLERANCES.items()
    )


def test_model_archives_cover_every_format_and_architecture():
    expected_paths = [
        get_model_archive(version, architecture)
        for version in range(FIRST_RELEASED_FORMAT, FORMAT_VERSION + 1)
        for architecture in MODEL_CONFIG_TYPES
    ]
    assert [path.name for path in expected_paths if not path.exists()] == []


@pytest.mark.parametrize("revision", list_revisions())
def test_archived_project_opens_without_data_loss(run_cli, tmp_path, revision):
    expected_rows = extract_archive(get_project_archive(revision), tmp_path)
    directory = tmp_path / "project"
    assert get_schema_revision(directory / "catalogue.sqlite") == revision
    if revision < "0005":  # later revisions store the scan root's path relative to the project
        run_cli("relink", directory, tmp_path / "card")
    rows = export_rows(run_cli, directory, tmp_path / "actual.csv")

    # The scan root has moved with the project, and later releases may add columns.
    columns = [column for column in expected_rows[0] if column != "folder"]
    assert select_columns(rows, columns) == select_columns(expected_rows, columns)
    assert {row["folder"] for row in rows} == {str(tmp_path / "card")}
    expected_annotations = json.loads((tmp_path / "labels.json").read_text())
    assert json.loads(json.dumps(read_annotation_rows(directory))) == expected_annotations
    project = open_project(directory)
    assert is_valid_database(project.catalogue.path)
    assert {example.path.is_file() for example in list_example_images(project)} == {True}
    # Revision 0001 holds a model in a format that was never released.
    if revision != "0001":
        species_names = [species.name for species in load_current_model(project).species]
        assert species_names == ["okapi", "bongo"]


@pytest.mark.parametrize(
    "archive_path", sorted(ARCHIVE_DIRECTORY.glob("model-*")), ids=lambda path: path.name
)
def test_archived_model_reproduces_its_detections(run_cli, project, tmp_path, archive_path):
    archived_rows = [
        row for row in extract_archive(archive_path, tmp_path) if row["nearest_species"]
    ]
    run_cli("import-model", project.directory, tmp_path / "model.safetensors")
    run_cli("scan", project.directory, tmp_path / "card", "--device", "cpu", "--precision", "fp32")
    actual_rows = export_rows(run_cli, project.directory, tmp_path / "actual.csv")

    top_rows = sorted(archived_rows, key=lambda row: -float(row["score"]))[:5]
    assert top_rows
    assert [
        expected
        for expected in top_rows
        if not any(is_same_detection(actual, expected) for actual in actual_rows)
    ] == []
