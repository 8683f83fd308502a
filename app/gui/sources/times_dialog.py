"""The dialog that gives times to a deployment's undated images."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from PySide6.QtWidgets import QDialogButtonBox, QLineEdit, QRadioButton, QWidget

from app.domain.clocks.corrections import TimeAssignment
from app.domain.clocks.file_order import CameraFile
from app.domain.clocks.name_patterns import NamePattern, suggest_pattern
from app.domain.deployments import DeploymentSummary
from app.domain.survey import from_epoch_seconds
from app.errors import UserError
from app.gui.common.factories import create_label
from app.gui.common.form_dialog import SAVE_CANCEL_BUTTONS, FormDialog
from app.gui.common.workers import LatestTaskRunner, run_blocking_task
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.sources.file_picker import FilePicker
from app.gui.widgets.datetime_edit import TimestampEdit
from app.gui.workspace import Workspace
from app.reporting import clocks
from app.workflows.survey.clocks import corrections, dating


class TimesDialog(FormDialog):
    def __init__(
        self, workspace: Workspace, deployment: DeploymentSummary, parent: QWidget
    ) -> None:
        # Load first, so that an error is raised before `parent` gains a child.
        load = partial(corrections.load_clock, workspace.project, deployment)
        self._clock = run_blocking_task(parent, "Listing the files…", load)
        self._files = dating.list_undated_files(self._clock)
        if not self._files:
            raise UserError(
                f"Every photo at {deployment.station} has a date. Correct the clock if it is wrong."
            )
        super().__init__("Set times", parent, SAVE_CANCEL_BUTTONS, min_width=980)
        self._workspace = workspace
        self._seconds = {item.file: item.seconds for item in self._clock.files}
        self._task_runner = LatestTaskRunner(self)
        pattern = suggest_pattern([file.path for file in self._files])
        self.picker = FilePicker(workspace, ("Time now", "New time", "File"))
        self.pattern_button = QRadioButton("From every file's name")
        self.typed_button = QRadioButton("For the selected files")
        (self.pattern_button if pattern else self.typed_button).setChecked(True)
        self.pattern_edit = QLineEdit(pattern, placeholderText="%Y%m%d_%H%M%S")
        self.pattern_edit.setAccessibleName("Pattern")
        self.time_edit = TimestampEdit(deployment.first_timestamp or datetime.now())
        self.time_edit.setAccessibleName("Time")
        self.time_edit.setMaximumWidth(220)
        self.status_label = create_label(role="heading")
        self._save_button = self.highlight_save_button()
        self._reset_button = self.buttons.addButton(
            "Remove their times", QDialogButtonBox.ButtonRole.ResetRole
        )
        self.add_rows(
            create_label(f"Undated photos at {deployment.station}", "lead"),
            create_label(
                "In a pattern, %Y is the year (%y with two digits), %m the month, %d the day, and "
                "%H, %M and %S the hour, minute and second. The files themselves are not changed.",
                "hint",
            ),
            self.picker,
        )
        self.form.addRow(self.pattern_button, self.pattern_edit)
        self.form.addRow(self.typed_button, self.time_edit)
        self.add_rows(self.status_label, self.buttons)
        self._show_assignments([], "")
        for signal in (
            self.pattern_button.toggled,
            self.pattern_edit.textChanged,
            self.time_edit.dateTimeChanged,
            self.picker.selection_changed,
        ):
            signal.connect(self._update_preview)
        self.buttons.accepted.connect(self._save_times)
        self._reset_button.clicked.connect(
            lambda: self._save_plan(self._get_selected_files(), None)
        )
        self._update_preview()

    def _get_selected_files(self) -> list[CameraFile]:
        return [self._files[row] for row in self.picker.get_selected_rows()]

    def _get_plan_inputs(self) -> tuple[list[CameraFile], NamePattern | datetime]:
        if self.pattern_button.isChecked():
            return self._files, NamePattern(self.pattern_edit.text())
        return self._get_selected_files(), self.time_edit.get_timestamp()

    def _update_preview(self) -> None:
        self.pattern_edit.setEnabled(self.pattern_button.isChecked())
        self.time_edit.setEnabled(self.typed_button.isChecked())
        self._reset_button.setEnabled(any(map(self._seconds.get, self._get_selected_files())))
        try:
            files, source = self._get_plan_inputs()
        except UserError as error:
            self._task_runner.submit(list, partial(self._show_assignments, status=str(error)))
            return
        self._task_runner.submit(
            partial(dating.plan_times, self._clock, files, source),
            lambda plan: self._show_assignments(plan, clocks.format_match_count(plan)),
        )

    def _show_assignments(self, assignments: Sequence[TimeAssignment], status: str) -> None:
        by_file = {item.file: item for item in assignments}

        def format_row(index: int) -> tuple[str, ...]:
            file = self._files[index]
            seconds = self._seconds[file]
            return (
                "no date" if seconds is None else str(from_epoch_seconds(seconds)),
                clocks.format_assignment_row(by_file[file])[0] if file in by_file else "",
                file.path,
            )

        self.picker.show_files(self._files, format_row)
        self.status_label.setText(status)
        self._save_button.setEnabled(any(item.timestamp for item in assignments))

    def _save_times(self) -> None:
        self._save_plan(*self._get_plan_inputs())

    def _save_plan(self, files: list[CameraFile], source: NamePattern | datetime | None) -> None:
        assignments = dating.plan_times(self._clock, files, source)
        changed_count = run_deployment_edit(
            self._workspace, self, partial(dating.assign_times, assignments=assignments)
        )
        self._workspace.job_runner.show_status(
            clocks.format_assigned_times(assignments, changed_count)
        )
        self.accept()
