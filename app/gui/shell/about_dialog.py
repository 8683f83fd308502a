"""The About dialog: the output of `rarecam doctor`, and the backbone download for offline use."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QFormLayout, QVBoxLayout, QWidget

from app.domain.models import Diagnostics
from app.gui.common.dialogs import ask_directory, show_error
from app.gui.common.factories import create_button, create_column, create_label, create_row
from app.gui.common.workers import Job, JobContext
from app.reporting.models import format_diagnostics
lazy from app.workflows.models.diagnostics import collect_diagnostics
lazy from detector import download_required_weights


class AboutDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("About RareCam")
        self.setMinimumWidth(640)
        self.diagnostics: dict[str, str] = {}  # display text by heading
        self.job: Job[Diagnostics] | None = None
        self._form = QFormLayout(verticalSpacing=6, horizontalSpacing=16)
        self._status_label = create_label(role="hint")
        self._download_button = create_button(
            "Download now", partial(self._start_job, install_weights=True), primary=True
        )
        self._import_button = create_button("Take from a folder…", self._import_weights)
        self._copy_button = create_button("Copy", self._copy_diagnostics)
        QVBoxLayout(self).addWidget(
            create_column(
                self._form,
                self._status_label,
                create_row(
                    self._download_button,
                    self._import_button,
                    None,
                    self._copy_button,
                    create_button("Close", self.reject),
                ),
                stretch_index=1,
                spacing=14,
            )
        )

    def open(self) -> None:
        super().open()
        if self.job is None:
            self._start_job(install_weights=False)

    def _start_job(self, install_weights: bool, source_directory: Path | None = None) -> None:
        self._status_label.setText("Checking this computer…")
        self._update_buttons(offer_download=False)
        self.job = Job(lambda job: _run_diagnostics(job, install_weights, source_directory), self)
        self.job.progressed.connect(self._show_progress)
        self.job.finished.connect(partial(self._finish_job, self.job))
        self.finished.connect(self.job.cancel)
        self.job.start()

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self._status_label.setText(f"{stage}: {done / total:.0%}" if total else f"{stage}…")

    def _finish_job(self, job: Job[Diagnostics]) -> None:
        self.job = None
        job.deleteLater()
        self._status_label.clear()
        if job.was_cancelled or job.error is not None:
            self._update_buttons(offer_download=True)
            if job.error is not None:
                show_error(self, job.error)
            return
        self.diagnostics = format_diagnostics(job.result)
        while self._form.rowCount():
            self._form.removeRow(0)
        for heading, text in self.diagnostics.items():
            label = create_label(text)
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            self._form.addRow(create_label(heading, "heading", word_wrap=False), label)
        self._update_buttons(offer_download=not job.result.is_backbone_downloaded)
        self.adjustSize()

    def _update_buttons(self, offer_download: bool) -> None:
        self._download_button.setVisible(offer_download)
        self._import_button.setVisible(offer_download)
        self._copy_button.setEnabled(bool(self.diagnostics))

    def _import_weights(self) -> None:
        if directory := ask_directory(self, "Choose the folder that holds the image networks"):
            self._start_job(install_weights=True, source_directory=directory)

    def _copy_diagnostics(self) -> None:
        QApplication.clipboard().setText(
            "\n".join(f"{heading}: {text}" for heading, text in self.diagnostics.items())
        )


def _run_diagnostics(
    job: JobContext, install_weights: bool, source_directory: Path | None
) -> Diagnostics:
    """Collect diagnostics, after fetching the backbone weights if `install_weights` is true.

    The weights are copied from `source_directory`, or downloaded if it is None.
    """
    runtime = job.load_runtime()
    if install_weights:
        download_required_weights(job.report_progress, source_directory)
    return collect_diagnostics(runtime)
