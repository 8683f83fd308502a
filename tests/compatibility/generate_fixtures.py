"""Archive a project of the current catalogue revision, and models of the current format.

An existing archive is never overwritten, because it represents files that users already have.
"""

import argparse
import json
import tarfile
import tempfile
from pathlib import Path

from detector.config.model import MODEL_CONFIG_TYPES
from detector.utils.atomic_io import write_atomically
from tests.support.factories.projects import read_annotation_rows
from tests.support.helpers import PROJECT_ROOT
lazy from detector.models.checkpoint import FORMAT_VERSION
lazy from tests.compatibility.scenario import create_model_files, create_project_files

ARCHIVE_DIRECTORY = Path(__file__).parent


def list_revisions():
    paths = PROJECT_ROOT.glob("app/catalogue/migrations/versions/0*.py")
    return sorted(path.name[:4] for path in paths)


def get_project_archive(revision):
    return ARCHIVE_DIRECTORY / f"project-{revision}.tar.xz"


def get_model_archive(format_version, architecture):
    return ARCHIVE_DIRECTORY / f"model-{format_version}-{architecture}.tar.xz"


def filter_archive_member(member):
    """Exclude the project's cache and backups, and clear the owner of every other `member`."""
    if member.name in ("project/cache", "project/backups"):
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_archive(archive_path, architecture=None):
    """Archive a model of `architecture` at `archive_path`, or a project if that is None."""
    if archive_path.exists():
        print(f"{archive_path.name} exists, and was not overwritten.")
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory).resolve()
        if architecture:
            create_model_files(directory, architecture)
            names = ["model.safetensors"]
        else:
            create_project_files(directory)
            annotation_rows = read_annotation_rows(directory / "project")
            (directory / "labels.json").write_text(json.dumps(annotation_rows))
            names = ["project", "labels.json"]
        with (
            write_atomically(archive_path) as temporary_path,
            tarfile.open(temporary_path, "w:xz", preset=9) as archive,
        ):
            for name in (*names, "card", "results.csv"):
                archive.add(directory / name, name, filter=filter_archive_member)
    print(f"Wrote {archive_path.name} ({archive_path.stat().st_size / 1e6:.1f} MB).")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-models", action="store_true", help="archive only the project")
    options = parser.parse_args()
    write_archive(get_project_archive(list_revisions()[-1]))
    for architecture in () if options.no_models else MODEL_CONFIG_TYPES:
        write_archive(get_model_archive(FORMAT_VERSION, architecture), architecture)


if __name__ == "__main__":
    main()
