"""A synthetic catalogue of any size, built from real scans, and the time to train on it.

python -m tests.benchmarks.large_survey WORK_DIRECTORY IMAGE_COUNT [--retrain]

Real camera-trap images are enlarged to 3 MP and scanned once as templates. Each synthetic image
copies one template's detections, with noise added to its embeddings. A third show an animal.
The crop embeddings are a random projection of those embeddings, so they have a realistic size and
number but say nothing about accuracy.
"""

import argparse
import hashlib
import secrets
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from app.workflows.project.lifecycle import CATALOGUE_FILENAME, create_project, open_project
from app.workflows.survey.field_sheet import import_field_sheet, preview_field_sheet
from tests.benchmarks.end_to_end import time_command
from tests.support.helpers import DATA_DIRECTORY, read_csv

STATION_COUNT = 60
BURST_LENGTH = 3
NOISY_EMBEDDING_COUNT = 40
IMAGE_SIZE = (2048, 1536)


def list_templates(work_directory):
    """Return the paths of the templates that show an animal, and those of the blank ones."""
    directory = work_directory / "templates"
    return sorted((directory / "animals").iterdir()), sorted((directory / "blanks").iterdir())


def select_template(image_id, animal_paths, blank_paths):
    burst_index = image_id // BURST_LENGTH
    paths = animal_paths if burst_index % 3 == 0 else blank_paths
    return paths[(image_id + burst_index // 3) % len(paths)]


def write_image_files(work_directory, results):
    """Write a file for each of `results`: its template, with the image id appended to it."""
    templates = list_templates(work_directory)
    for result in results:
        result.path.parent.mkdir(parents=True, exist_ok=True)
        data = select_template(result.image_id, *templates).read_bytes()
        result.path.write_bytes(data + b"%d" % result.image_id)


def scan_templates(work_directory):
    from app.workflows.scanning.scan import scan_directories
    from detector.runtime.devices import Runtime

    labels = read_csv(DATA_DIRECTORY / "blanks" / "labels.csv")
    source_paths = {
        "animals": (DATA_DIRECTORY / "serengeti" / "test").iterdir(),
        "blanks": [
            DATA_DIRECTORY / "blanks" / "images" / row["file"]
            for row in labels
            if row["label"] == "blank"
        ],
    }
    template_directory = work_directory / "templates"
    for name, paths in source_paths.items():
        (template_directory / name).mkdir(parents=True)
        for path in paths:
            output_path = template_directory / name / f"{path.stem}.jpg"
            Image.open(path).convert("RGB").resize(IMAGE_SIZE).save(output_path, quality=90)
    project = create_project(work_directory / "scanned")
    scan_directories(project, [template_directory], Runtime.select_device())


def load_template_detections(connection, path, rng):
    """Return the SHA-256 state of the template at `path`, and its detections.

    Each detection is (column values, embedder, noisy copies of its embedding).
    """
    checksum = hashlib.sha256(path.read_bytes())
    rows = connection.execute(
        "SELECT d.score, x, y, d.width, d.height, kind, embedder, vector FROM images i"
        " JOIN findings f ON f.image_id = i.id JOIN detections d ON d.finding_id = f.id"
        " LEFT JOIN embeddings e ON e.detection_id = d.id WHERE sha256 = ? ORDER BY d.id",
        [checksum.hexdigest()],
    )
    detections = []
    for *values, embedder, vector in rows:
        embeddings = []
        if vector:
            noise = rng.normal(0, 0.012, (NOISY_EMBEDDING_COUNT, 768))
            vectors = np.frombuffer(vector, "<f2") + noise
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            embeddings = [row.tobytes() for row in vectors.astype("<f2")]
        detections.append((values, embedder, embeddings))
    return checksum, detections


def populate_catalogue(connection, work_directory, image_count):
    """Insert `image_count` scanned images into the empty catalogue open on `connection`."""
    animal_paths, blank_paths = list_templates(work_directory)
    rng = np.random.default_rng(0)
    with closing(sqlite3.connect(work_directory / "scanned" / CATALOGUE_FILENAME)) as source:
        templates = {
            path: load_template_detections(source, path, rng) for path in animal_paths + blank_paths
        }
        model_columns = "digest, name, architecture, threshold"
        model_values = source.execute(f"SELECT {model_columns} FROM models").fetchone()

    def insert_row(table, columns, *values):
        placeholders = ", ".join("?" * len(values))
        statement = f"INSERT INTO {table} ({columns}) VALUES ({placeholders})"
        return connection.execute(statement, values).lastrowid

    insert_row("models", model_columns, *model_values)
    insert_row("roots", "path", str(work_directory / f"cards{image_count}"))
    for number in range(1, STATION_COUNT + 1):
        name = f"cam{number:02}"
        station_id = insert_row("stations", "name", name)
        camera_id = insert_row("cameras", "name", name)
        columns = "root_id, folder, station_id, camera_id"
        insert_row("deployments", columns, 1, name, station_id, camera_id)
    for image_id in range(1, image_count + 1):
        checksum, detections = templates[select_template(image_id, animal_paths, blank_paths)]
        checksum = checksum.copy()
        checksum.update(b"%d" % image_id)
        deployment_id = 1 + (image_id - 1) * STATION_COUNT // image_count
        burst_index, offset = divmod(image_id % (image_count // STATION_COUNT), BURST_LENGTH)
        taken_at = datetime(2026, 1, 1) + timedelta(minutes=23 * burst_index, seconds=offset)
        columns = "sha256, width, height, taken_at"
        insert_row("images", columns, checksum.hexdigest(), *IMAGE_SIZE, f"{taken_at}.000000")
        path = f"cam{deployment_id:02}/{image_id}.jpg"
        columns = "root_id, path, deployment_id, image_id, size, modified_ns, replaced"
        insert_row("locations", columns, 1, path, deployment_id, image_id, 0, 0, 0)
        insert_row("findings", "image_id, model_id, is_current, person_score", image_id, 1, 1, 0)
        for values, embedder, embeddings in detections:
            columns = "finding_id, score, x, y, width, height, kind"
            detection_id = insert_row("detections", columns, image_id, *values)
            if embeddings:
                vector = embeddings[image_id % 997 % NOISY_EMBEDDING_COUNT]
                columns = "detection_id, embedder, vector"
                insert_row("embeddings", columns, detection_id, embedder, vector)


def add_crop_embeddings(project):
    """Store a synthetic crop embedding for every key box, as an Accurate scan would."""
    from app.catalogue.queries.crops import store_crop_embeddings
    from app.workflows.models.burst_boxes import BurstBoxes
    from app.workflows.models.burst_groups import load_embedded_bursts
    from app.workflows.models.loading import load_base_model
    from detector.config.model import CROP_EMBEDDER, CROP_EMBEDDING_SIZE

    model = load_base_model()
    shape = model.embedding_size, CROP_EMBEDDING_SIZE
    projection = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    crop_count = 0
    for batch in BurstBoxes.from_snapshot(project.snapshot_cache.get_snapshot()).iterate_batches():
        bursts = project.run_query(load_embedded_bursts, batch, model)
        rows = bursts.select_key_rows()
        vectors = bursts.embeddings[rows].float().numpy() @ projection
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("<f2")
        blobs = zip(bursts.boxes["detection_id"][rows].tolist(), map(bytes, vectors), strict=True)
        with project.catalogue.begin_write() as session:
            store_crop_embeddings(session, CROP_EMBEDDER, dict(blobs))
        crop_count += len(rows)
    print(f"{crop_count:,} crop embeddings")


def time_training(project_directory, seed=0):
    """Time `rarecam train`. A new `seed` encodes the examples again, and rewrites every name."""
    shutil.rmtree(project_directory / "cache", ignore_errors=True)
    print(f"train: {time_command('train', project_directory, '--seed', seed)}", flush=True)


def add_field_sheet(project):
    header = "Station,Latitude,Longitude,Setup_date,Retrieval_date,Problem1_from,Problem1_to"
    dates = "2026-01-01,2026-04-01,2026-02-01,2026-02-03"
    rows = (
        f"cam{number:02},-2.{number % 8},35.{number // 8},{dates}"
        for number in range(1, STATION_COUNT + 1)
    )
    path = project.directory / "field sheet.csv"
    path.write_text("\n".join([header, *rows]))
    import_field_sheet(project, preview_field_sheet(project, path))


def build_project(work_directory, image_count):
    """Create the project `survey<image_count>`, trained on five shots of each savanna species."""
    from app.workflows.annotation.label_import import import_labels

    if not (work_directory / "scanned").exists():
        scan_templates(work_directory)
    project_directory = work_directory / f"survey{image_count}"
    shutil.rmtree(project_directory, ignore_errors=True)
    catalogue_path = create_project(project_directory).catalogue.path
    with closing(sqlite3.connect(catalogue_path)) as connection, connection:
        connection.execute("PRAGMA cache_size = -1000000")
        populate_catalogue(connection, work_directory, image_count)
        for table in ("detections", "embeddings"):
            (row_count,) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
            print(f"{row_count:,} {table}, {row_count / image_count:.1f} per image")
    project = open_project(project_directory)
    add_crop_embeddings(project)
    savanna = DATA_DIRECTORY / "savanna"
    import_labels(project, savanna / "shots" / "k5-draw0.json", savanna / "pool")
    time_training(project_directory)
    print(f"catalogue: {catalogue_path.stat().st_size / 1e9:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("image_count", type=int)
    parser.add_argument("--retrain", action="store_true", help="only time the built project again")
    options = parser.parse_args()
    if options.retrain:
        project_directory = options.work_directory / f"survey{options.image_count}"
        time_training(project_directory, secrets.randbelow(10**6) + 1)
    else:
        build_project(options.work_directory, options.image_count)


if __name__ == "__main__":
    main()
