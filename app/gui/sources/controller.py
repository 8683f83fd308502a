"""Starts the jobs that bring data into a project: scans, and imports of images and boxes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from app.domain.file_types import FIELD_SHEET_SUFFIXES
from app.domain.outcomes import ImageImportSummary
from app.domain.scanning import ScanSummary
from app.domain.text import format_count
from app.gui.common.dialogs import (
    ask_annotation_path,
    ask_directory,
    ask_image_paths,
    ask_open_path,
    format_name_filter,
    show_message,
)
from app.gui.common.workers import JobContext
from app.gui.sources.field_sheet_dialog import FieldSheetDialog
from app.gui.sources.scan_dialog import ScanDialog
from app.gui.workspace import Workspace
from app.media.paths import decode_path
from app.reporting.clocks import format_survey_jump_warning
from app.reporting.outcomes import format_image_import, format_label_import
from app.reporting.scanning import format_detection_import, format_scan_summary
from app.workflows.annotation.examples import add_example_images
from app.workflows.annotation.label_import import import_labels, is_detection_file
from app.workflows.models.registry import get_default_architecture
from app.workflows.review.browse import list_scanned_directories
from app.workflows.survey.deployments import count_mistimed_images
from detector.utils.progress import ProgressCallback
lazy from app.workflows.scanning.detection_import import import_detections
lazy from app.workflows.scanning.scan import retry_unscanned_files, scan_directories
lazy from detector import Runtime


class SourcesController(QObject):
    """Prompts for the inputs of scans and imports, and runs them as jobs.

    Importing torch takes seconds, so a job calls `load_runtime` on its worker thread before it
    refers to a lazily imported workflow.
    """

    scan_started = Signal()
    scan_finished = Signal()
    examples_added = Signal(int)  # the id of the first image, or 0

    def __init__(self, workspace: Workspace, view: QWidget) -> None:
        super().__init__(view)
        self._workspace = workspace
        self._project = workspace.project
        self._view = view

    def scan_directories(
        self, directories: Sequence[Path] = (), architecture: str | None = None
    ) -> None:
        """Open the scan dialog with `architecture` preselected, by default the last scan's.

        Prompts for a directory if `directories` is empty.
        """
        self._workspace.require_editable()
        if not directories and (directory := ask_directory(self._view, "Choose a folder to scan")):
            directories = [directory]
        if directories:
            architecture = architecture or get_default_architecture(
                self._project, prefer_last_scan=True
            )
            dialog = ScanDialog(self._project, directories, architecture, self._view)
            dialog.scan_requested.connect(partial(self._start_scan, directories))
            dialog.open()

    def rescan_directories(self) -> None:
        """Scan the reachable scan roots again, and report those on a disconnected drive."""
        roots = [decode_path(path) for path in list_scanned_directories(self._project)]
        reachable_roots = [root for root in roots if root.is_dir()]
        if reachable_roots or not roots:
            self.scan_directories(reachable_roots, get_default_architecture(self._project))
        if missing_roots := [str(root) for root in roots if root not in reachable_roots]:
            message = (
                f"{missing_roots[0]} is not connected, so it is left as it was. Connect it and "
                "scan again, or if it has moved, relink it under Cards."
            )
            show_message(self._view, message, "\n".join(missing_roots[1:]))

    def retry_failed_files(self) -> None:
        self._start_scan_job(
            lambda runtime, progress: retry_unscanned_files(self._project, runtime, progress)
        )

    def add_example_images(self, paths: Sequence[Path] = ()) -> None:
        if paths := paths or ask_image_paths(self._view, "Add photos"):
            self._workspace.job_runner.start_job(
                "Adding photos",
                lambda job: add_example_images(self._project, paths, job.report_progress),
                self._report_added_images,
                format_result=format_image_import,
            )

    def import_boxes(self, path: Path | None = None) -> None:
        """Import `path` as detections if it is a MegaDetector file, otherwise as annotations."""
        path = path or ask_annotation_path(self._view)
        image_directory = path and ask_directory(
            self._view, "Choose the folder of its photos", path.parent
        )
        if path is None or image_directory is None:
            return
        if is_detection_file(path):
            self._import_detections(path, image_directory)
        else:
            self._workspace.job_runner.start_job(
                "Importing",
                lambda job: import_labels(
                    self._project, path, image_directory, job.report_progress
                ),
                lambda _: self.examples_added.emit(0),
                format_result=format_label_import,
            )

    def import_field_sheet(self, path: Path | None = None) -> None:
        name_filter = format_name_filter("Spreadsheets", FIELD_SHEET_SUFFIXES)
        if path := path or ask_open_path(self._view, "Choose a field sheet", name_filter):
            FieldSheetDialog(self._workspace, path, self._view).open()

    def _start_scan(
        self, directories: Sequence[Path], architecture: str, replace_imported: bool
    ) -> None:
        self._start_scan_job(
            lambda runtime, progress: scan_directories(
                self._project,
                directories,
                runtime,
                progress,
                architecture,
                replace_imported=replace_imported,
            )
        )

    def _start_scan_job(self, task: Callable[[Runtime, ProgressCallback], ScanSummary]) -> None:
        self._start_results_job(
            "Getting ready to scan",
            lambda job: _format_scan_status(task(job.load_runtime(), job.report_progress)),
        )
        self.scan_started.emit()

    def _start_results_job(self, title: str, work: Callable[[JobContext], str]) -> None:
        """Run `work`, and show the status text that it returns with any clock jumps."""

        def run_work(job: JobContext) -> str:
            status = work(job)
            return f"{status} {format_survey_jump_warning(count_mistimed_images(self._project))}"

        self._workspace.job_runner.start_job(
            title,
            run_work,
            lambda _: self.scan_finished.emit(),
            format_result=str.strip,
            changes_results=True,
        )

    def _report_added_images(self, summary: ImageImportSummary) -> None:
        self.examples_added.emit(summary.image_ids[0] if summary.image_ids else 0)
        if errors := summary.errors:
            message = f"{format_count(len(errors), 'photo')} could not be added. {errors[0]}"
            show_message(self._view, message, "\n".join(errors[1:]))

    def _import_detections(self, path: Path, image_directory: Path) -> None:
        def run_import(job: JobContext) -> str:
            runtime = job.load_runtime()
            summary = import_detections(
                self._project, path, image_directory, runtime, job.report_progress
            )
            return format_detection_import(summary)

        self._start_results_job("Importing", run_import)


def _format_scan_status(summary: ScanSummary) -> str:
    hint = " Cards lists them, with the reasons." if summary.failures or summary.skips else ""
    return format_scan_summary(summary) + hint
