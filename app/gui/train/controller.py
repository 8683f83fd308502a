"""Starts the jobs that train, activate, import and export a model."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from app.domain.records import ResultBox
from app.errors import UserError
from app.gui.common.dialogs import ask_open_path, ask_save_path
from app.gui.common.workers import JobContext
from app.gui.export import confirm_output_file
from app.gui.workspace import Workspace
from app.reporting.models import (
    OUTDATED_MODEL_NOTICE,
    format_model_activation,
    format_model_export,
    format_model_import,
)
from app.reporting.training import (
    format_named_lookalikes,
    format_training_summary,
    format_upgrade_summary,
)
from app.workflows.models.registry import find_current_trained_model_id, has_outdated_model
from app.workflows.project.lifecycle import MODEL_SUFFIX
from app.workflows.review.browse import list_scanned_directories
from app.workflows.training.report import name_lookalikes
from detector.utils.progress import ProgressCallback
lazy from app.workflows.models.management import activate_model, export_model, import_model
lazy from app.workflows.training.train import train_model, upgrade_project
lazy from detector import Runtime

TRAINING_JOB_TITLE = "Getting ready to train"


class TrainController(QObject):
    """Runs the model workflows as jobs. A `model_id` of None denotes the base model.

    Importing torch takes seconds, so a job calls `load_runtime` on its worker thread before it
    refers to a lazily imported workflow.
    """

    training_started = Signal()
    step_completed = Signal(float, int)  # the step's loss, and the total step count
    rescan_prompt_changed = Signal(bool)  # whether to show the prompt

    def __init__(self, workspace: Workspace, view: QWidget) -> None:
        super().__init__(view)
        self._workspace = workspace
        self._project = workspace.project
        self._view = view
        if not workspace.read_only_reason and has_outdated_model(self._project):
            workspace.job_runner.show_status(OUTDATED_MODEL_NOTICE)

    def get_blocking_reason(self) -> str:
        """Return why training cannot start now, or an empty string if it can."""
        if self._workspace.read_only_reason:
            return self._workspace.read_only_reason
        job_runner = self._workspace.job_runner
        if job_runner.is_busy and job_runner.title == TRAINING_JOB_TITLE:
            return "Training is under way. You can go on labelling and reviewing."
        if job_runner.is_busy:
            return "Another job is running, at the foot of the window. Wait for it, or cancel it."
        has_boxes = any(species.box_count for species in self._workspace.species)
        if not has_boxes and find_current_trained_model_id(self._project, None) is None:
            return (
                "There is nothing to learn from yet. Pick crops of your species under Find, or "
                "draw boxes under Label. One is enough to start, and five or more work better."
            )
        return ""

    def start_training(self, architecture: str) -> None:
        if reason := self.get_blocking_reason():
            raise UserError(reason)
        self.training_started.emit()
        self._start_model_job(
            TRAINING_JOB_TITLE,
            lambda runtime, progress: train_model(
                self._project,
                runtime,
                progress,
                architecture=architecture,
                on_loss=self.step_completed.emit,
            ),
            format_training_summary,
        )

    def start_upgrade(self) -> None:
        self._start_model_job(
            "Upgrading", partial(upgrade_project, self._project), format_upgrade_summary
        )

    def name_lookalikes(self, boxes: Sequence[ResultBox], species: str) -> None:
        self._workspace.require_editable()
        self._workspace.job_runner.start_job(
            "Adding examples",
            lambda job: name_lookalikes(self._project, boxes, species, job.report_progress),
            format_result=lambda _: format_named_lookalikes(len(boxes), species),
        )

    def activate_model(self, model_id: int | None) -> None:
        self._start_model_job(
            "Changing the model",
            lambda _, progress: activate_model(self._project, model_id, progress),
            format_model_activation,
        )

    def import_model(self, path: Path | None = None) -> None:
        path = path or ask_open_path(self._view, "Import a model", f"Models (*{MODEL_SUFFIX})")
        if path is not None:
            self._start_model_job(
                "Importing the model",
                lambda _, progress: import_model(self._project, path, progress),
                format_model_import,
            )

    def export_model(self, model_id: int | None) -> None:
        default_path = self._project.directory / f"{self._project.directory.name}{MODEL_SUFFIX}"
        if output_path := ask_save_path(self._view, "Export the model", default_path):
            start_export = partial(self._start_export, model_id, output_path)
            confirm_output_file(self._view, self._project, output_path, start_export)

    def _start_export(self, model_id: int | None, output_path: Path, overwrite: bool) -> None:
        def run_export(job: JobContext) -> None:
            job.load_runtime()
            export_model(self._project, model_id, output_path, overwrite)

        self._workspace.job_runner.start_job(
            "Exporting the model",
            run_export,
            format_result=lambda _: format_model_export(output_path),
        )

    def _start_model_job[Summary](
        self,
        title: str,
        task: Callable[[Runtime, ProgressCallback], Summary],
        format_result: Callable[[Summary], str],
    ) -> None:
        """Run `task`, which replaces the current model, then prompt to rescan any scan roots."""
        self._workspace.require_editable()
        self._workspace.job_runner.start_job(
            title,
            lambda job: task(job.load_runtime(), job.report_progress),
            lambda _: self.rescan_prompt_changed.emit(
                bool(list_scanned_directories(self._project))
            ),
            format_result=format_result,
            changes_results=True,
        )
        self.rescan_prompt_changed.emit(False)
