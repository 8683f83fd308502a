"""Projects that are copies of one scan, driven through the commands in this process."""

import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing, redirect_stderr

from tests.benchmarks import karoo_caching
from tests.support.crash_harness import run_command
from tests.support.helpers import read_csv, write_json


def run_silently(*arguments):
    with redirect_stderr(io.StringIO()):
        run_command(*arguments)


def enable_caches(work_directory):
    karoo_caching.memoize_crop_embeddings(work_directory / "crops")
    karoo_caching.memoize_example_features(work_directory / "examples")
    karoo_caching.share_predictors()


def scan_once(project_directory, image_directory, *options):
    """Scan `image_directory` into a new project, unless `project_directory` exists."""
    if not project_directory.exists():
        run_command("new", project_directory)
        run_command("scan", project_directory, image_directory, *options)
    return project_directory


class ProjectCopy:
    """A copy of the project in `scan_directory`, at `directory`, which is deleted first."""

    def __init__(self, scan_directory, directory):
        shutil.rmtree(directory, ignore_errors=True)
        self.directory = shutil.copytree(scan_directory, directory / "project")
        self.csv_path = directory / "table.csv"

    def remove_files(self, file_names):
        """Take `file_names` out of the survey. No command does so without a second scan."""
        with closing(sqlite3.connect(self.directory / "catalogue.sqlite")) as database, database:
            database.execute("PRAGMA foreign_keys = ON")
            database.executemany("DELETE FROM locations WHERE path = ?", zip(file_names))
            database.execute("DELETE FROM sheets")

    def train_species(self, shots_path, image_directory, species=None):
        """Train on the boxes of `species`, or of all species. Return the names of their images."""
        document = json.loads(shots_path.read_text())
        categories = [item for item in document["categories"] if species in (None, item["name"])]
        category_ids = {category["id"] for category in categories}
        boxes = [box for box in document["annotations"] if box["category_id"] in category_ids]
        image_ids = {box["image_id"] for box in boxes}
        images = [image for image in document["images"] if image["id"] in image_ids]
        path = write_json(
            self.csv_path.with_name("shots.json"),
            {"images": images, "annotations": boxes, "categories": categories},
        )
        run_silently("import", self.directory, path, "--images", image_directory)
        run_silently("train", self.directory)
        return [image["file_name"] for image in images]

    def export_rows(self, *options):
        return self._read_output("export", self.directory, self.csv_path, *options)

    def list_candidates(self, species, limit):
        arguments = self.directory, species, self.csv_path, "--limit", limit
        return [row["file"] for row in self._read_output("candidates", *arguments)]

    def import_reviews(self, labels_by_file):
        with self.csv_path.open("w", newline="") as file:
            csv.writer(file).writerows([("file", "label"), *labels_by_file.items()])
        run_silently("import-reviews", self.directory, self.csv_path)

    def _read_output(self, *arguments):
        self.csv_path.unlink(missing_ok=True)
        run_silently(*arguments)
        return read_csv(self.csv_path)
