"""Time a rescan of 100,000 unchanged files, and each export of a million images.

python -m tests.benchmarks.rescan_and_export WORK_DIRECTORY

WORK_DIRECTORY may be the one given to the `window` benchmark, whose catalogues it then reuses.
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from app.domain.survey import ExportFormat
from app.workflows.project.lifecycle import create_project, open_project
from app.workflows.project.maintenance import run_backup_if_due
from tests.benchmarks.end_to_end import time_command
from tests.benchmarks.large_survey import add_field_sheet, populate_catalogue

RESCAN_FILE_COUNT = 100_000
EXPORT_IMAGE_COUNT = 1_000_000
CAMTRAP_DP_OPTIONS = "--utc-offset", "+3", "--contact", "Benchmark", "--design", "targeted"


def create_scanned_project(work_directory):
    """Return a project directory and its scan root. The files are empty: a rescan opens none."""
    shutil.rmtree(work_directory / "rescan", ignore_errors=True)
    project = create_project(work_directory / "rescan")
    scan_root = work_directory / f"cards{RESCAN_FILE_COUNT}"
    with closing(sqlite3.connect(project.catalogue.path)) as connection, connection:
        populate_catalogue(connection, work_directory, RESCAN_FILE_COUNT)
        for (relative_path,) in connection.execute("SELECT path FROM locations"):
            path = scan_root / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            os.utime(path, ns=(0, 0))
    project.snapshot_cache.get_snapshot()
    return project.directory, scan_root


def time_export(project_directory, file_format, work_directory):
    with tempfile.TemporaryDirectory(dir=work_directory) as output_directory:
        output_path = Path(output_directory, f"export{file_format.suffix}")
        seconds, peak_gb = time_command(
            "export", project_directory, output_path, "--format", file_format, *CAMTRAP_DP_OPTIONS
        )
        size_mb = sum(path.stat().st_size for path in Path(output_directory).rglob("*")) / 1e6
    return f"export to {file_format} | {size_mb:,.1f} MB | {seconds:.1f} s | {peak_gb:.2f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    work_directory = parser.parse_args().work_directory.resolve()
    export_project = work_directory / f"survey{EXPORT_IMAGE_COUNT}"
    if not (export_project / "models").exists():
        command = [sys.executable, "-m", "tests.benchmarks.large_survey"]
        subprocess.run([*command, work_directory, str(EXPORT_IMAGE_COUNT)], check=True)
    rescan_project, scan_root = create_scanned_project(work_directory)
    add_field_sheet(open_project(export_project))
    # Keep the daily backup out of the timings. The `window` benchmark measures it.
    for directory in (rescan_project, export_project):
        assert run_backup_if_due(open_project(directory)) is None
    os.sync()
    seconds = time_command("scan", rescan_project, scan_root).seconds
    print(f"scan {RESCAN_FILE_COUNT:,} unchanged files | {seconds:.1f} s")
    seconds = time_command("results", export_project).seconds
    print(f"results of {EXPORT_IMAGE_COUNT:,} images | {seconds:.1f} s")
    for file_format in ExportFormat:
        if file_format != ExportFormat.COPIES:
            print(time_export(export_project, file_format, work_directory), flush=True)


if __name__ == "__main__":
    main()
