"""Synthetic projects for migration, locking and corruption tests, and helpers to inspect them."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

from app.catalogue.database import upgrade_schema
from app.workflows.project.lifecycle import CATALOGUE_FILENAME
from tests.support.helpers import PROJECT_ROOT, build_coco_document, write_json, write_random_image

FAST_CPU_OPTIONS = ("--model", "orefsdet", "--device", "cpu", "--precision", "fp32")
PAGE_SIZE_BYTES = 16384
_LOCK_HOLDER_SCRIPT = """
import pathlib, sys
from app.catalogue.lock import lock_project
with lock_project(pathlib.Path(sys.argv[1])):
    print("locked", flush=True)
    sys.stdin.read()
"""
_LEGACY_ROWS_SQL = """
INSERT INTO species (id, name, key) VALUES (1, 'okapi', 'okapi');
INSERT INTO roots VALUES (1, '/cards');
INSERT INTO stations VALUES (1, 'ridge');
INSERT INTO cameras VALUES (1, 'ridge');
INSERT INTO deployments VALUES (1, 1, 'ridge', 1, 1);
INSERT INTO models VALUES (1, 'd', 'm', 'ar-fsod', 0.15, 'm.safetensors', 1);
INSERT INTO model_species VALUES (1, 1, 0, 1);
CREATE TEMP TABLE numbers AS WITH RECURSIVE counter(n) AS
    (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {image_count}) SELECT n FROM counter;
INSERT INTO images SELECT n, printf('%064d', n), 640, 480, NULL FROM numbers;
INSERT INTO locations SELECT n, 1, n || '.jpg', 1, n, NULL, 1, 1, 0 FROM numbers;
INSERT INTO findings SELECT n, n, 1, 1, 1, 0 FROM numbers;
INSERT INTO detections SELECT NULL, image.n, 0.2 / box.n, 1, 0.75, 1, box.n, 0, 50, 50, 'animal'
    FROM numbers image, numbers box WHERE box.n <= 20;
INSERT INTO decisions SELECT n, n, 1, 0, 100, 100, 50, 50, 'animal' FROM numbers WHERE n % 10 = 0;
"""


def create_legacy_project(directory, image_count):
    """Create a project at revision 0002, whose migration rewrites its largest table."""
    directory.mkdir()
    (directory / CATALOGUE_FILENAME).touch()
    upgrade_schema(directory / CATALOGUE_FILENAME, "0002")
    with closing(sqlite3.connect(directory / CATALOGUE_FILENAME)) as connection:
        connection.executescript(_LEGACY_ROWS_SQL.format(image_count=image_count))
    return directory


def create_labeled_images(directory, image_count):
    """Fill `directory` with images, and return a sibling COCO file that labels the first two."""
    for index in range(image_count):
        write_random_image(directory / f"{index}.jpg", index)
    boxes = [("0.jpg", "okapi", (40, 40, 150, 120)), ("1.jpg", "bongo", (120, 60, 140, 140))]
    return write_json(directory.with_suffix(".json"), build_coco_document(boxes))


def execute_sql(path, query):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query).fetchall()


def is_valid_database(path):
    return execute_sql(path, "PRAGMA integrity_check") == [("ok",)]


def get_schema_revision(path):
    return execute_sql(path, "SELECT * FROM alembic_version")[0][0]


def read_annotation_rows(directory):
    """Return the rows of every annotation table, in the columns common to all revisions."""
    columns_by_table = {
        "species": "id, name",
        "examples": "image_id, name, file",
        "decisions": "image_id, species_id, rejected, x, y, width, height, kind",
        "denials": "image_id, species_id",
    }
    path = directory / CATALOGUE_FILENAME
    existing_tables = {name for (name,) in execute_sql(path, "SELECT name FROM sqlite_master")}
    return [
        execute_sql(path, f"SELECT {columns} FROM {table} ORDER BY id")
        if table in existing_tables
        else []
        for table, columns in columns_by_table.items()
    ]


def list_temporary_files(directory):
    return sorted(directory.rglob("*.part*"))


@contextmanager
def lock_in_subprocess(directory):
    """Hold the lock of the project in `directory` in a subprocess that is killed on exit."""
    command = [sys.executable, "-c", _LOCK_HOLDER_SCRIPT, directory / CATALOGUE_FILENAME]
    with subprocess.Popen(
        command, cwd=PROJECT_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline()
        yield
        process.kill()


def _zero_middle_page(path):
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // PAGE_SIZE_BYTES // 2 * PAGE_SIZE_BYTES)
        file.write(bytes(PAGE_SIZE_BYTES))


CORRUPTIONS = {
    "zeroed page": _zero_middle_page,
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "missing": os.unlink,
}
