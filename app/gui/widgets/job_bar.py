"""The status bar of an open project, with the progress of the running job."""

import time
from collections import deque

from PySide6.QtWidgets import QProgressBar, QWidget

from app.gui.common.factories import create_button, create_label, create_row
from app.gui.common.workers import JobContext, JobRunner

RATE_WINDOW_SECONDS = 60
MIN_SAMPLE_SPAN_SECONDS = 0.5


class RemainingTimeEstimator:
    """Extrapolates from a sliding window, since the scan rate varies between source directories."""

    def __init__(self) -> None:
        self._stage = ""
        self._samples: deque[tuple[float, int]] = deque()

    def update_estimate(self, stage: str, done: int, total: int, now: float) -> str:
        """Record the progress at `now` seconds, and return the time left in `stage`, or ""."""
        if stage != self._stage:
            self._stage = stage
            self._samples.clear()
        self._samples.append((now, done))
        while len(self._samples) > 2 and now - self._samples[0][0] > RATE_WINDOW_SECONDS:
            self._samples.popleft()
        start_time, start_done = self._samples[0]
        if not total or done <= start_done or now - start_time < MIN_SAMPLE_SPAN_SECONDS:
            return ""
        remaining_seconds = (total - done) * (now - start_time) / (done - start_done)
        return f"about {format_duration(remaining_seconds)} left"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class JobBar(QWidget):
    def __init__(self, job_runner: JobRunner) -> None:
        super().__init__()
        self.status_label = create_label()
        self.remaining_time_label = create_label(role="hint", word_wrap=False)
        self.device_label = create_label(role="hint")
        self.device_label.setWordWrap(False)  # It can still shrink, unlike `word_wrap=False`.
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedWidth(260)
        self.cancel_button = create_button("Cancel", job_runner.cancel_job)
        self._progress_widgets = (
            self.remaining_time_label,
            self.progress_bar,
            self.device_label,
            self.cancel_button,
        )
        self.setLayout(
            create_row(self.status_label, *self._progress_widgets, stretch_index=0, spacing=14)
        )
        self.setMinimumHeight(self.cancel_button.sizeHint().height() + 4)
        self._set_progress_visible(False)
        job_runner.job_started.connect(self._attach_job)
        job_runner.cancel_requested.connect(self._show_cancel_pending)
        job_runner.busy_changed.connect(self._set_progress_visible)
        job_runner.status_changed.connect(self.status_label.setText)

    def _attach_job(self, job: JobContext, title: str) -> None:
        job.progressed.connect(self._show_progress)
        job.device_selected.connect(self._show_device)
        self._estimator = RemainingTimeEstimator()
        self.device_label.clear()
        self.cancel_button.setEnabled(True)
        self._show_progress(title, 0, 0)

    def _show_cancel_pending(self) -> None:
        self.cancel_button.setEnabled(False)
        self.status_label.setText("Stopping…")

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        if self.cancel_button.isEnabled():
            self.status_label.setText(f"{stage}: {100 * done // total}%" if total else f"{stage}…")
            self.progress_bar.setRange(0, total)
            self.progress_bar.setValue(done)
            self.remaining_time_label.setText(
                self._estimator.update_estimate(stage, done, total, time.monotonic())
            )

    def _show_device(self, description: str, fallback_reason: str) -> None:
        self.device_label.setText(fallback_reason.removesuffix(".") or f"Using the {description}")

    def _set_progress_visible(self, is_visible: bool) -> None:
        for widget in self._progress_widgets:
            widget.setVisible(is_visible)
