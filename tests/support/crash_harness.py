"""Kills a child process partway through each job, and verifies the state that it leaves on disk.

Jobs run in forks of the calling process, so that no kill is wasted on import time. Forking is safe
only without other threads, so the harness needs a dedicated process with single-threaded torch.
"""

import io
import os
import random
import shutil
import signal
import time
import traceback
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from app.cli import commands
from app.domain.records import Box
from app.workflows.annotation.boxes import add_box, list_manual_boxes, update_box
from app.workflows.annotation.decisions import mark_blank, reject_boxes, relabel_boxes
from app.workflows.annotation.species import add_species
from app.workflows.project.lifecycle import CATALOGUE_FILENAME, open_project
from app.workflows.project.maintenance import use_project
from app.workflows.scanning import pipeline
from tests.support.factories.examples import list_results
from tests.support.factories.projects import (
    FAST_CPU_OPTIONS,
    create_labeled_images,
    create_legacy_project,
    is_valid_database,
    list_temporary_files,
    read_annotation_rows,
)
from tests.support.shortcuts import memoize_networks, shorten_fine_tunes

JOBS = ("scan", "train", "label edits", "migration", "export")
PREVIOUS_EXPORT = b"an earlier export"
POLL_INTERVAL_SECONDS = 0.001


@dataclass
class KillCounts:
    delivered: int = 0
    during_write: int = 0
    missed: int = 0  # the job finished before the kill, so the attempt was repeated


@dataclass
class RunResult:
    was_killed: bool
    elapsed_seconds: float
    write_count: int
    acknowledged_count: int


class ProjectState(NamedTuple):
    export: bytes
    files: dict[Path, bytes]
    annotation_rows: list


def run_command(*arguments):
    with redirect_stdout(io.StringIO()):
        commands([*map(str, arguments)], standalone_mode=False)


def create_edits(project):
    """Return a list of callables that each edit `project` in exactly one transaction."""
    edits = [partial(add_species, project, "duiker")]
    image_ids = {result.relative_path: result.image_id for result in list_results(project)}
    for image_id in (image_ids[f"{index}.jpg"] for index in range(2, 6)):
        list_boxes = partial(list_manual_boxes, project, image_id)
        edits += [
            partial(mark_blank, project, [image_id]),
            partial(add_box, project, image_id, "okapi", Box(10, 10, 90, 90)),
            partial(add_box, project, image_id, "bongo", Box(150, 100, 90, 90)),
            lambda list_boxes=list_boxes: relabel_boxes(project, list_boxes(), "duiker"),
            lambda list_boxes=list_boxes: update_box(project, list_boxes()[0], Box(20, 20, 80, 60)),
            lambda list_boxes=list_boxes: reject_boxes(project, list_boxes()[1:]),
        ]
    return edits


class CrashHarness:
    """Holds a template project for each job, and a working directory in which a copy is run."""

    def __init__(self, directory):
        self.source_directory = directory / "source"
        self.working_directory = directory / "working"
        self.project_directory = self.working_directory / "project"
        self.export_path = self.working_directory / "results.csv"
        annotated, scanned, legacy, large = (
            directory / name for name in ("annotated", "scanned", "legacy", "large")
        )
        label_path = create_labeled_images(self.source_directory, 10)
        run_command("new", annotated)
        run_command("import", annotated, label_path, "--images", self.source_directory)
        shutil.copytree(annotated, scanned)
        run_command("scan", scanned, self.source_directory, *FAST_CPU_OPTIONS)
        run_command("cameras", shutil.copytree(create_legacy_project(legacy, 2500), large))
        self._templates = dict(zip(JOBS, (annotated, scanned, scanned, legacy, large), strict=True))

    def reset_project(self, job):
        shutil.rmtree(self.working_directory, ignore_errors=True)
        shutil.copytree(self._templates[job], self.project_directory)
        self.export_path.write_bytes(PREVIOUS_EXPORT)

    def run_job(self, job, on_commit=lambda: None, completed_edit_count=0):
        if job == "label edits":
            with use_project(self.project_directory, True, print) as project:
                for edit in create_edits(project)[completed_edit_count:]:
                    edit()
                    on_commit()
            return
        command, *arguments = {
            "scan": ("scan", self.source_directory, *FAST_CPU_OPTIONS),
            "train": ("train", *FAST_CPU_OPTIONS),
            "migration": ("cameras",),
            "export": ("export", self.export_path, "--overwrite"),
        }[job]
        run_command(command, self.project_directory, *arguments)

    def read_visible_files(self):
        """Return the contents of the project's non-hidden model and example image files."""
        return {
            path: path.read_bytes()
            for pattern in ("models/[!.]*", "frames/[!.]*")
            for path in self.project_directory.glob(pattern)
        }

    def capture_state(self, job):
        if job != "export":
            self.run_job("export")
        return ProjectState(
            self.export_path.read_bytes(),
            self.read_visible_files(),
            read_annotation_rows(self.project_directory),
        )

    def list_active_writes(self):
        """Return the names of the temporary files and journals that currently exist."""
        project = self.project_directory
        names = set()
        for directory in (self.working_directory, project, project / "models", project / "backups"):
            with suppress(FileNotFoundError):
                names.update(os.listdir(directory))
        return {name for name in names if name.endswith((".part", "-journal"))}


def run_in_fork(harness, job, should_kill):
    """Run `job` in a child process until `should_kill(elapsed_seconds, write_count)` is true."""
    harness.reset_project(job)
    read_descriptor, write_descriptor = os.pipe()
    if (child_pid := os.fork()) == 0:
        try:
            harness.run_job(job, partial(os.write, write_descriptor, b"."))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(write_descriptor)
    start_time = time.monotonic()
    write_count = 0
    active_writes = set()
    while True:
        exited_pid, wait_status = os.waitpid(child_pid, os.WNOHANG)
        if exited_pid:
            break
        previous_writes, active_writes = active_writes, harness.list_active_writes()
        write_count += bool(active_writes - previous_writes)
        if should_kill(time.monotonic() - start_time, write_count):
            os.kill(child_pid, signal.SIGKILL)
        time.sleep(POLL_INTERVAL_SECONDS)
    exit_code = os.waitstatus_to_exitcode(wait_status)
    assert exit_code in (0, -signal.SIGKILL), f"{job} failed with exit code {exit_code}"
    with open(read_descriptor, "rb") as pipe:
        return RunResult(
            was_killed=exit_code != 0,
            elapsed_seconds=time.monotonic() - start_time,
            write_count=write_count,
            acknowledged_count=len(pipe.read()),
        )


def record_label_states(harness, job):
    """Return the annotation rows before `job` and after each of its edits."""
    harness.reset_project(job)
    states = [read_annotation_rows(harness.project_directory)]
    if job == "label edits":
        harness.run_job(job, lambda: states.append(read_annotation_rows(harness.project_directory)))
    return states


def verify_recovery(harness, job, acknowledged_count, label_states, expected):
    """Assert that a killed `job` left valid files, and that rerunning it gives `expected`."""
    project_directory = harness.project_directory
    assert harness.export_path.read_bytes() in (PREVIOUS_EXPORT, expected.export), "partial export"
    assert harness.read_visible_files().items() <= expected.files.items(), "partial model or image"
    for backup_path in project_directory.glob("backups/[!.]*"):
        assert backup_path.stat().st_size, f"{backup_path} is empty"
        assert is_valid_database(backup_path), f"{backup_path} is corrupt"
    open_project(project_directory)
    assert is_valid_database(project_directory / CATALOGUE_FILENAME), "the catalogue is corrupt"
    # The kill can fall between an edit's commit and its acknowledgement.
    allowed_states = label_states[acknowledged_count : acknowledged_count + 2]
    actual_state = read_annotation_rows(project_directory)
    assert actual_state in allowed_states, "a committed annotation is missing"
    completed_edit_count = acknowledged_count + allowed_states.index(actual_state)
    harness.run_job(job, completed_edit_count=completed_edit_count)
    assert not list_temporary_files(harness.working_directory), "the rerun left a temporary file"
    assert harness.capture_state(job) == expected, "the rerun differs from an uninterrupted run"


def kill_job_repeatedly(harness, job, kill_count, seed):
    """Kill `job` at `kill_count` random points, and verify recovery after each.

    Writes take a small fraction of a job's time, so every second attempt is triggered by a write.
    """
    rng = random.Random(f"{seed} {job}")
    counts = KillCounts()
    label_states = record_label_states(harness, job)
    reference_run = run_in_fork(harness, job, lambda *_: False)
    expected_state = harness.capture_state(job)
    while counts.delivered < kill_count:
        assert counts.missed < 10 + 2 * kill_count, f"{job} outran {counts.missed} kills"
        fraction = rng.random()
        targets_write = (counts.delivered + counts.missed) % 2 == 0

        def should_kill(seconds, write_count, fraction=fraction, targets_write=targets_write):
            if targets_write:
                return write_count > fraction * reference_run.write_count
            return seconds > fraction * reference_run.elapsed_seconds

        result = run_in_fork(harness, job, should_kill)
        if not result.was_killed:
            counts.missed += 1
            continue
        counts.delivered += 1
        counts.during_write += bool(
            harness.list_active_writes() or list_temporary_files(harness.working_directory)
        )
        verify_recovery(harness, job, result.acknowledged_count, label_states, expected_state)
    return counts


def kill_all_jobs(directory, kill_count, seed):
    """Spread `kill_count` kills over `JOBS`, and yield each job with its `KillCounts`.

    The first failed recovery raises `AssertionError`.
    """
    # With the default interval, so small a scan would be a single transaction.
    pipeline.COMMIT_INTERVAL_SECONDS = 0.2
    # Nothing is written during the training steps.
    shorten_fine_tunes(pytest.MonkeyPatch())
    memoize_networks(pytest.MonkeyPatch())
    harness = CrashHarness(directory)
    for index, job in enumerate(JOBS):
        job_kill_count = len(range(index, kill_count, len(JOBS)))
        yield job, kill_job_repeatedly(harness, job, job_kill_count, seed)
