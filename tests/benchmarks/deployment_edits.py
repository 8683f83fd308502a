"""Time the deployment table and its edits, each with its undo, on one camera's 100,000 files.

python -m tests.benchmarks.deployment_edits
"""

import sqlite3
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from app.workflows.project.lifecycle import create_project
from app.workflows.survey import deployment_edits
from app.workflows.survey.deployment_table import find_rows, list_deployment_rows

FILE_COUNT = 100_000
_ROWS_SQL = f"""
INSERT INTO roots (id, path) VALUES (1, '/cards');
INSERT INTO stations (id, name) VALUES (1, 'ridge');
INSERT INTO cameras (id, name) VALUES (1, 'ridge');
INSERT INTO deployments (id, root_id, folder, station_id, camera_id) VALUES (1, 1, 'ridge', 1, 1);
INSERT INTO models (id, digest, name, architecture, threshold) VALUES (1, 'd', 'm', 'ar-fsod', 0.2);
CREATE TEMP TABLE numbers AS WITH RECURSIVE counter(n) AS
    (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < {FILE_COUNT}) SELECT n FROM counter;
INSERT INTO images (id, sha256, width, height, taken_at)
    SELECT n, printf('%064d', n), 640, 480, datetime('2026-01-01', n || ' minutes') FROM numbers;
INSERT INTO locations (id, root_id, path, deployment_id, image_id, size, modified_ns, replaced)
    SELECT n, 1, printf('ridge/%dRECNX/IMG_%04d.JPG', 100 + n / 5000, n % 5000), 1, n, 1, 1, 0
    FROM numbers;
INSERT INTO findings (id, image_id, model_id, is_current, person_score)
    SELECT n, n, 1, 1, 0 FROM numbers;
INSERT INTO detections (finding_id, score, x, y, width, height, kind)
    SELECT n, 0.9, 1, 1, 50, 50, 'animal' FROM numbers;
"""


def time_call(title, function, *arguments):
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    function(*arguments)
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    print(f"{title}: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU", flush=True)


def main():
    with tempfile.TemporaryDirectory() as directory:
        project = create_project(Path(directory, "project"))
        with closing(sqlite3.connect(project.catalogue.path)) as connection:
            connection.executescript(_ROWS_SQL)
        project.snapshot_cache.build_missing_chunks()
        time_call("list", list_deployment_rows, project)
        (row,) = list_deployment_rows(project)
        time_call("split in half", deployment_edits.split_row, project, row, datetime(2026, 2, 5))
        time_call("merge", deployment_edits.merge_rows, project, find_rows(project, ["1", "2"]))
        time_call("undo the merge", project.history.undo)
        time_call("remove", deployment_edits.remove_directory, project, Path("/cards/ridge"))
        time_call("undo the removal", project.history.undo)


if __name__ == "__main__":
    main()
