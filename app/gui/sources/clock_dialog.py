"""The dialog that corrects a camera's clock, for all its files or a range of them."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QComboBox, QDialogButtonBox, QWidget

from app.domain.clocks.corrections import CorrectionSummary
from app.domain.deployments import DeploymentSummary
from app.domain.survey import EPOCH, from_epoch_seconds
from app.gui.common.factories import create_combo_box, create_label
from app.gui.common.form_dialog import SAVE_CANCEL_BUTTONS, FormDialog
from app.gui.common.workers import run_blocking_task
from app.gui.sources.deployments.editing import run_deployment_edit
from app.gui.sources.file_picker import FilePicker
from app.gui.widgets.datetime_edit import TimestampEdit
from app.gui.workspace import Workspace
from app.reporting import clocks
from app.workflows.survey.clocks.corrections import correct_clock, load_clock, reset_clock

_ALL_FILES_INDEX = 0


class ClockDialog(FormDialog):
    """Starts with the first clock jump selected, if there is one."""

    def __init__(
        self, workspace: Workspace, deployment: DeploymentSummary, parent: QWidget
    ) -> None:
        # Load first, so that an error is raised before `parent` gains a child.
        self._clock = clock = run_blocking_task(
            parent, "Listing the files…", partial(load_clock, workspace.project, deployment)
        )
        super().__init__("Correct a clock", parent, SAVE_CANCEL_BUTTONS, min_width=980)
        self._workspace = workspace
        self.scope_combo = self._create_scope_combo()
        self.picker = FilePicker(workspace, clocks.FILE_COLUMNS)
        self.picker.show_files(
            [item.file for item in clock.files],
            lambda index: clocks.format_timed_file_row(clock.files[index]),
        )
        self.camera_time_edit, self.true_time_edit = TimestampEdit(EPOCH), TimestampEdit(EPOCH)
        self.offset_label = create_label(role="heading")
        self._save_button = self.highlight_save_button()
        self._reset_button = self.buttons.addButton(
            "Remove the correction", QDialogButtonBox.ButtonRole.ResetRole
        )
        self.add_rows(
            create_label(f"The clock at {deployment.station}", "lead"),
            create_label(
                "Take a moment whose true time you know, such as the photo of you setting up or "
                "collecting the camera. For a range of files, click its first, and Shift+click its "
                "last. The files themselves are not changed.",
                "hint",
            ),
            self.picker,
            ("Apply to", self.scope_combo),
            ("The camera showed", self.camera_time_edit),
            ("The true time was", self.true_time_edit),
            ("Correction", self.offset_label),
            self.buttons,
        )
        for edit in (self.camera_time_edit, self.true_time_edit):
            edit.setMaximumWidth(220)
            edit.dateTimeChanged.connect(self._show_offset)
        self.scope_combo.currentIndexChanged.connect(self._show_scope)
        self.picker.selection_changed.connect(self._follow_selection)
        self._reset_button.clicked.connect(lambda: self._save_edit(reset_clock))
        self.buttons.accepted.connect(self._save_correction)
        jumps = (index for index, item in enumerate(clock.ranges, start=2) if item.is_mistimed)
        self.scope_combo.setCurrentIndex(next(jumps, _ALL_FILES_INDEX))
        self._show_scope()
        self.true_time_edit.setFocus()

    def _create_scope_combo(self) -> QComboBox:
        """The items are all files, the selected files, and then each range of the clock."""
        ranges = self._clock.ranges
        has_jumps = any(map(self._clock.is_separate_clock, ranges)) and len(ranges) > 1
        combo = create_combo_box(40)
        combo.addItems(
            [
                "All files whose clock had not jumped" if has_jumps else "All files",
                "The selected files",
                *map(clocks.format_range_title, ranges),
            ]
        )
        return combo

    def _get_bounds(self) -> tuple[int | None, int | None]:
        """Return the first and the last index of the chosen files. None is open-ended."""
        scope_index = self.scope_combo.currentIndex()
        if scope_index == _ALL_FILES_INDEX:
            return None, None
        if scope_index == 1:
            rows = self.picker.get_selected_rows()
        else:
            clock_range = self._clock.ranges[scope_index - 2]
            rows = range(clock_range.start_index, clock_range.stop_index)
        return (rows[0], rows[-1]) if rows else (0, 0)

    def _show_scope(self) -> None:
        first_index, last_index = self._get_bounds()
        if (
            first_index is not None
            and last_index is not None
            and self.scope_combo.currentIndex() > 1
        ):
            self.picker.select_rows(range(first_index, last_index + 1))
        files = [
            self._clock.files[index]
            for index in self._clock.get_index_range(first_index, last_index)
        ]
        dated_files = [item for item in files if item.offset is not None]
        self._save_button.setEnabled(bool(dated_files))
        self._reset_button.setEnabled(any(item.offset for item in dated_files))
        if dated_files:
            usable_files = (item for item in dated_files if not item.is_mistimed)
            first = next(usable_files, dated_files[0]) if first_index is None else dated_files[0]
            self.camera_time_edit.set_timestamp(from_epoch_seconds(first.file.camera_seconds or 0))
            self.true_time_edit.set_timestamp(from_epoch_seconds(first.seconds or 0))
        self._show_offset()

    def _follow_selection(self) -> None:
        """Apply to the selection once it has several files. A single click is only a look."""
        if len(self.picker.get_selected_rows()) > 1:
            self.scope_combo.setCurrentIndex(1)
        if self.scope_combo.currentIndex() == 1:
            self._show_scope()

    def _show_offset(self) -> None:
        offset = self.true_time_edit.get_timestamp() - self.camera_time_edit.get_timestamp()
        self.offset_label.setText(clocks.format_clock_offset(offset))

    def _save_correction(self) -> None:
        self._save_edit(
            partial(
                correct_clock,
                camera_time=self.camera_time_edit.get_timestamp(),
                true_time=self.true_time_edit.get_timestamp(),
            )
        )

    def _save_edit(self, edit: Callable[..., CorrectionSummary]) -> None:
        first_index, last_index = self._get_bounds()
        summary = run_deployment_edit(
            self._workspace,
            self,
            partial(edit, clock=self._clock, first_index=first_index, last_index=last_index),
        )
        self._workspace.job_runner.show_status(clocks.format_correction(summary))
        self.accept()
