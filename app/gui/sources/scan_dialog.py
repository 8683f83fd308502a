"""The dialog that selects the detector for a scan, with a time estimate for each detector."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QGridLayout,
    QRadioButton,
    QWidget,
)

from app.domain.records import DETECTOR_TITLES
from app.domain.text import format_count
from app.errors import EXPECTED_ERRORS, format_error, requires_dialog
from app.gui.common.factories import create_label
from app.gui.common.workers import Job, JobContext
from app.gui.widgets.job_bar import format_duration
from app.workflows.project.lifecycle import Project
from app.workflows.scanning.listing import FileListing, list_images
from detector.config.model import AR_FSOD, OREFSDET
from detector.utils.progress import ProgressCallback
lazy from app.workflows.scanning.scan import count_imported_files, estimate_scan_time
lazy from detector import Runtime

_DETECTOR_DESCRIPTIONS = {
    AR_FSOD: "Finds the most animals. Choose it whenever you can wait.",
    OREFSDET: "For an old laptop or a huge survey. It misses more animals and clears fewer blanks.",
}
_PENDING_ESTIMATE = "Working out the time…"
_DEFAULT_NOTE = "Both name the species that you have taught."


class ScanDialog(QDialog):
    """Estimates are computed in the background; the scan can start before they are ready."""

    scan_requested = Signal(str, bool)  # the architecture, and `replace_imported`
    _estimate_ready = Signal(str, bool, str)  # the same two, and the text to display
    _imports_counted = Signal(int)

    def __init__(
        self, project: Project, directories: Sequence[Path], architecture: str, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._project = project
        self._directories = directories
        self.setWindowTitle("Scan")
        self.setMinimumWidth(580)
        self.detector_buttons = {
            name: QRadioButton(title) for name, title in DETECTOR_TITLES.items()
        }
        self.estimate_labels = {
            name: create_label(
                _PENDING_ESTIMATE,
                alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter,
            )
            for name in DETECTOR_TITLES
        }
        self._estimates: dict[tuple[str, bool], str] = {}
        self.replace_checkbox = QCheckBox()
        self.replace_checkbox.hide()
        self.replace_checkbox.toggled.connect(self._show_estimates)
        self.note_label = create_label(_DEFAULT_NOTE, "hint")
        self.detector_buttons[architecture].setChecked(True)
        self._build_layout(
            f"Scan “{directories[0].name or directories[0]}”"
            if len(directories) == 1
            else f"Scan {format_count(len(directories), 'folder')}"
        )
        self._fit_height()
        self.detector_buttons[architecture].setFocus()
        # `parent` owns the job, which may process another image or two after this dialog closes.
        self._estimate_job = Job(self._estimate_durations, parent)
        self._estimate_ready.connect(self._store_estimate)
        self._imports_counted.connect(self._offer_replacement)
        self._estimate_job.progressed.connect(self._show_download_progress)
        self._estimate_job.finished.connect(self._finish_estimation)
        self.accepted.connect(self._request_scan)
        self.finished.connect(self._cancel_estimation)
        self._estimate_job.start()

    def _build_layout(self, title: str) -> None:
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Scan", QDialogButtonBox.ButtonRole.AcceptRole).setProperty(
            "primary", True
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        grid = QGridLayout(self)
        grid.setContentsMargins(18, 16, 18, 16)
        grid.setColumnStretch(1, 1)
        grid.addWidget(create_label(title, "lead"), 0, 0, 1, 2)
        for architecture, button in self.detector_buttons.items():
            spacer_row = grid.rowCount()
            description_label = create_label(_DETECTOR_DESCRIPTIONS[architecture], "hint")
            description_label.setContentsMargins(22, 0, 0, 0)
            grid.setRowMinimumHeight(spacer_row, 8)
            grid.addWidget(button, spacer_row + 1, 0)
            grid.addWidget(self.estimate_labels[architecture], spacer_row + 1, 1)
            grid.addWidget(description_label, spacer_row + 2, 0, 1, 2)
        grid.setRowMinimumHeight(grid.rowCount(), 8)
        for widget in (self.replace_checkbox, self.note_label, buttons):
            grid.addWidget(widget, grid.rowCount(), 0, 1, 2)

    def _estimate_durations(self, job: JobContext) -> None:
        """Emit an estimate or an error message for each detector. Runs on the worker thread."""
        runtime = job.load_runtime()
        listing = list_images(self._directories, job.report_progress)
        if imported_count := count_imported_files(self._project, listing):
            self._imports_counted.emit(imported_count)
        for replace_imported in (False, True) if imported_count else (False,):
            for architecture in self.detector_buttons:
                text = self._estimate_duration(
                    listing, architecture, runtime, job.report_progress, replace_imported
                )
                self._estimate_ready.emit(architecture, replace_imported, text)

    def _estimate_duration(
        self,
        listing: FileListing,
        architecture: str,
        runtime: Runtime,
        progress: ProgressCallback,
        replace_imported: bool,
    ) -> str:
        try:
            estimate = estimate_scan_time(
                self._project, listing, architecture, runtime, progress, replace_imported
            )
        except EXPECTED_ERRORS as error:
            return format_error(error)
        except RuntimeError as error:
            # If one detector runs out of memory, the other may still fit.
            if "memory" not in str(error):
                raise
            return "It could not be timed on this computer"
        if not estimate.image_count:
            return "Nothing new to scan"
        count_text = format_count(estimate.image_count, "photo")
        return f"About {format_duration(estimate.seconds)} for {count_text}"

    def _offer_replacement(self, imported_count: int) -> None:
        self.replace_checkbox.setText(
            f"Replace the imported results of {format_count(imported_count, 'photo')}, instead of "
            "keeping them"
        )
        self.replace_checkbox.show()
        self._fit_height()

    def _show_download_progress(self, stage: str, done: int, total: int) -> None:
        """Show the first-run weights download, the only stage with a nonzero `total`."""
        self.note_label.setText(f"{stage}: {100 * done // total}%" if total else _DEFAULT_NOTE)

    def _store_estimate(self, architecture: str, replace_imported: bool, text: str) -> None:
        self._estimates[architecture, replace_imported] = text
        self._show_estimates()

    def _show_estimates(self) -> None:
        for architecture, label in self.estimate_labels.items():
            key = architecture, self.replace_checkbox.isChecked()
            label.setText(self._estimates.get(key, _PENDING_ESTIMATE))
        self._fit_height()

    def _fit_height(self) -> None:
        # Qt's size hint is too tall, which separates each radio button from its description.
        self.resize(self.minimumWidth(), self.heightForWidth(self.minimumWidth()))

    def _finish_estimation(self) -> None:
        """Re-raise the job's error at most once, and delete the dialog and job if it is closed."""
        error, self._estimate_job.error = self._estimate_job.error, None
        was_open = self.isVisible()
        if error is not None and was_open:
            self.reject()
        if not self.isVisible():
            self._estimate_job.deleteLater()
            self.deleteLater()
        if error is not None and (was_open or requires_dialog(error)):
            raise error

    def _request_scan(self) -> None:
        self.scan_requested.emit(
            next(name for name, button in self.detector_buttons.items() if button.isChecked()),
            self.replace_checkbox.isChecked(),
        )

    def _cancel_estimation(self) -> None:
        self._estimate_job.cancel()
        if self._estimate_job.is_finished:
            self._finish_estimation()
