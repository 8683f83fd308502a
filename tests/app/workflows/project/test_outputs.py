import shutil
from contextlib import nullcontext
from datetime import datetime

import pytest

from app.errors import OutputExistsError, UserError
from app.workflows.export.directories import write_output_directory
from app.workflows.project.lifecycle import create_project, open_project
from app.workflows.project.maintenance import acquire_project
from app.workflows.project.outputs import check_output_file, write_output_file
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import snapshot_directory, write_random_image


def write_file(project, path, overwrite=False):
    with write_output_file(project, path, overwrite) as temporary_path:
        temporary_path.write_text(str(project.directory))
    return path


def write_directory(project, path, overwrite=False, name="copy.jpg"):
    with write_output_directory(project, path, "copies", overwrite) as staging_directory:
        (staging_directory / name).write_text(str(project.directory))
    return path / name


@pytest.fixture(params=[write_file, write_directory])
def write_output(request):
    """A function that writes an output, and returns the path of a file in it."""
    return request.param


@pytest.mark.parametrize("is_locked", [False, True])
def test_output_stays_replaceable_after_project_moves(project, tmp_path, write_output, is_locked):
    with acquire_project(project) if is_locked else nullcontext():
        write_output(project, tmp_path / "output")
    moved_project = open_project(project.directory.rename(tmp_path / "moved"))
    assert write_output(moved_project, tmp_path / "output").read_text().endswith("moved")


def test_other_project_or_copy_needs_confirmation(project, tmp_path, write_output):
    with acquire_project(project):
        path = write_output(project, tmp_path / "output")
        write_output(project, project.directory / "output")
    copied_project = open_project(shutil.copytree(project.directory, tmp_path / "copy"))
    write_output(copied_project, copied_project.directory / "output")
    for other_project in (copied_project, create_project(tmp_path / "other")):
        with pytest.raises(OutputExistsError):
            write_output(other_project, tmp_path / "output")
    assert path.read_text() == str(project.directory)
    write_output(copied_project, tmp_path / "output", overwrite=True)
    with pytest.raises(OutputExistsError):
        write_output(project, tmp_path / "output")


def test_output_edited_to_same_size_needs_confirmation(project, tmp_path, write_output):
    path = write_output(project, tmp_path / "output")
    path.write_text(path.read_text().upper())
    with pytest.raises(OutputExistsError):
        write_output(project, tmp_path / "output")


def test_file_saved_during_export_is_not_replaced(project, tmp_path):
    path = tmp_path / "results.csv"

    def export_while_user_saves():
        with write_output_file(project, path) as temporary_path:
            temporary_path.write_text("export")
            path.write_text("user's")

    with pytest.raises(OutputExistsError):
        export_while_user_saves()
    assert path.read_text() == "user's"


def test_overwrite_retains_user_files_and_deletes_stale_export(project, tmp_path):
    directory = write_directory(project, tmp_path / "output").parent
    (directory / "analysis.R").write_text("user's")
    write_directory(project, directory, overwrite=True, name="new.jpg")
    assert sorted(path.name for path in directory.glob("[!.]*")) == ["analysis.R", "new.jpg"]


def test_overwrite_never_replaces_originals(project, tmp_path):
    directory = tmp_path / "card"
    image_path = write_random_image(directory / "IMG.JPG")
    shutil.copyfile(image_path, directory / "misnamed.csv")
    (directory / "clip.MP4").write_bytes(b"video")
    (directory / "link.json").symlink_to(write_random_image(directory / "a.png"))
    before = snapshot_directory(directory)
    for path in directory.iterdir():
        with pytest.raises(UserError, match="could be an original"):
            write_file(project, path, overwrite=True)
    with pytest.raises(UserError, match="could be an original"):
        write_directory(project, directory, overwrite=True)
    assert snapshot_directory(directory) == before


@pytest.mark.parametrize(
    "name", ["catalogue.sqlite", "catalogue.sqlite-journal", "Models", "backups", ".in-use"]
)
def test_overwrite_never_writes_into_any_project(project, tmp_path, write_output, name):
    other_project = create_project(tmp_path / "other")
    for directory in (project.directory, other_project.directory):
        with pytest.raises(UserError, match="part of a project"):
            write_output(project, directory / name, overwrite=True)
    with pytest.raises(UserError, match="or a project"):
        write_directory(project, other_project.directory, overwrite=True)


def test_existing_file_needs_confirmation_without_project(tmp_path):
    (path := tmp_path / "base.safetensors").write_bytes(b"weights")
    with pytest.raises(OutputExistsError):
        check_output_file(None, path)
    check_output_file(None, path, overwrite=True)


@pytest.mark.parametrize("name", ["sheet.csv", "detections.json", "page.html"])
def test_export_command_replaces_user_file_only_with_overwrite(
    project, survey_builder, run_cli, tmp_path, name
):
    survey_builder.add_image(FakeDetection(), time=datetime(2026, 3, 2))
    (path := tmp_path / name).write_text("user's")
    assert "--overwrite" in run_cli("export", project.directory, path, fails=True)
    assert path.read_text() == "user's"
    run_cli("export", project.directory, path, "--overwrite")
    assert "Exported" in run_cli("export", project.directory, path)
