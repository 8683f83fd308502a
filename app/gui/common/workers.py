"""Background execution on Qt threads, so that the GUI thread stays responsive.

Every worker owns a single-thread `QThreadPool`. Tasks must not touch widgets; their results reach
the GUI thread through queued signals.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from PySide6.QtCore import (
    QCoreApplication,
    QEvent,
    QEventLoop,
    QObject,
    Qt,
    QThreadPool,
    QTimer,
    Signal,
)
from PySide6.QtWidgets import QProgressDialog, QWidget

from app.errors import Cancelled, UserError, requires_dialog
from app.gui.common.factories import create_label
from app.gui.common.runtime_loader import load_runtime
from detector.utils.progress import CpuFallback, Stage
lazy from detector import Runtime

# Importing torch overflows the 512 KB stack that macOS gives a thread by default.
THREAD_STACK_BYTES = 16 * 2**20
DEFERRED_TASK_DELAY_SECONDS = 0.2
PROGRESS_INTERVAL_SECONDS = 0.1
PROGRESS_DIALOG_DELAY_SECONDS = 0.4
RESULTS_REFRESH_INTERVAL_MILLISECONDS = 3000

# The argument of a job's work function, which has no use for the result type.
type JobContext = Job[Any]


def _resolve_future[ResultT](future: Future[ResultT], task: Callable[[], ResultT]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(task())
        except BaseException as error:  # A panic in a Rust extension is not an `Exception`.
            future.set_exception(error)


class Worker(QObject):
    """Runs tasks in order on one thread. Deleting a worker blocks until its tasks have ended."""

    task_finished = Signal(object)  # the task's `Future`; may be emitted from any thread

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        # The thread never expires, since torch keeps its kernels and buffers per thread.
        self.thread_pool = QThreadPool(
            self, maxThreadCount=1, stackSize=THREAD_STACK_BYTES, expiryTimeout=-1
        )

    def start_task[ResultT](self, task: Callable[[], ResultT]) -> Future[ResultT]:
        future: Future[ResultT] = Future()
        future.add_done_callback(self.task_finished.emit)
        # The pool wraps the callable itself. `QRunnable.create` would leave a dangling wrapper.
        self.thread_pool.start(partial(_resolve_future, future, task))
        return future

    def cancel(self) -> None:
        """Ask the current task to stop early. Only subclasses support this."""

    def shutdown(self) -> None:
        self.cancel()
        self.thread_pool.waitForDone()


class LatestTaskRunner(Worker):
    """Runs short tasks, each superseding the previous one, so key repeat builds up no queue.

    If `is_deferred`, a task waits for `DEFERRED_TASK_DELAY_SECONDS`, so that it does not compete
    for the GIL with the repaint that follows the same input.
    """

    def __init__(self, parent: QObject, is_deferred: bool = False) -> None:
        super().__init__(parent)
        self._delay_seconds = DEFERRED_TASK_DELAY_SECONDS if is_deferred else 0
        self._cancel_event = threading.Event()
        self._is_shut_down = False
        self._future: Future[Any] | None = None
        self.task_finished.connect(self._dispatch_result, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return self._future is not None

    def submit[ResultT](
        self,
        task: Callable[[], ResultT],
        on_result: Callable[[ResultT], object],
        on_error: Callable[[BaseException], object] | None = None,
    ) -> None:
        """Cancel the previous task, run `task`, and call `on_result` on the GUI thread.

        An error goes to `on_error`, or to the exception hook if `on_error` is None. An error that
        `requires_dialog` always reaches the hook, even from a cancelled task.
        """
        self.cancel()
        if not self._is_shut_down:
            self._on_result: Callable[[Any], object] = on_result
            self._on_error = on_error
            self._cancel_event = event = threading.Event()
            delay_seconds = self._delay_seconds
            self._future = self.start_task(lambda: None if event.wait(delay_seconds) else task())

    def cancel(self) -> None:
        """Discard the current task's result, and skip the task if it has not started."""
        self._cancel_event.set()
        if self._future is not None:
            self._future.cancel()
            self._future = None

    def shutdown(self) -> None:
        self._is_shut_down = True
        super().shutdown()
        # An error that is still queued would be lost when this object is deleted.
        QCoreApplication.sendPostedEvents(self, QEvent.Type.MetaCall)

    def _dispatch_result(self, future: Future[Any]) -> None:
        error = None if future.cancelled() else future.exception()
        if future is self._future:
            self._future = None
            if error is None or self._on_error is None:
                self._on_result(future.result())
            else:
                self._on_error(error)
        if error is not None and requires_dialog(error):
            raise error


class Job[ResultT](Worker):
    """A long, cancellable workflow call that reports its progress.

    After `finished`, exactly one of `result`, `error` and `was_cancelled` is set.
    """

    progressed = Signal(str, int, int)  # stage, done, total
    device_selected = Signal(str, str)  # description, and the reason for a CPU fallback or ""
    finished = Signal()

    result: ResultT

    def __init__(self, work: Callable[[JobContext], ResultT], parent: QObject) -> None:
        super().__init__(parent)
        self.error: BaseException | None = None
        self.was_cancelled = False
        self.is_finished = False
        self._work = work
        self._is_cancel_requested = False
        self._report_times: dict[Stage, float] = {}  # holds only the latest stage
        self.task_finished.connect(self._emit_finished, Qt.ConnectionType.QueuedConnection)

    def start(self) -> None:
        self.start_task(self._run_work)

    def cancel(self) -> None:
        """Make the next call of `report_progress` raise `Cancelled`."""
        self._is_cancel_requested = True

    def report_progress(self, stage: Stage, done: int, total: int) -> None:
        if self._is_cancel_requested:
            raise Cancelled
        if isinstance(stage, CpuFallback):
            self.device_selected.emit("CPU", stage.message)
        if (
            time.monotonic() - self._report_times.get(stage, float("-inf"))
            >= PROGRESS_INTERVAL_SECONDS
        ):
            self._report_times = {stage: time.monotonic()}
            self.progressed.emit(str(stage), done, total)

    def load_runtime(self) -> Runtime:
        runtime = load_runtime()
        self.device_selected.emit(runtime.description, runtime.cpu_fallback_reason)
        return runtime

    def _run_work(self) -> None:
        try:
            self.result = self._work(self)
        except Cancelled:
            self.was_cancelled = True

    def _emit_finished(self, future: Future[None]) -> None:
        self.error = future.exception()
        self.is_finished = True
        self.finished.emit()


class JobRunner(QObject):
    """Runs one job at a time for an open project. `JobBar` displays its state."""

    job_started = Signal(Job, str)  # the job and its title
    cancel_requested = Signal()
    busy_changed = Signal(bool)
    status_changed = Signal(str)
    # For a job that changes results: periodically while it runs, and once however it ends.
    partial_results_available = Signal()
    results_changed = Signal()

    def __init__(self, parent: QObject, before_start: Callable[[], None] = lambda: None) -> None:
        super().__init__(parent)
        self._before_start = before_start
        self.job: JobContext | None = None
        self.title = ""
        self._refresh_timer = QTimer(self, interval=RESULTS_REFRESH_INTERVAL_MILLISECONDS)
        self._refresh_timer.timeout.connect(self.partial_results_available)

    @property
    def is_busy(self) -> bool:
        return self.job is not None

    def start_job[ResultT](
        self,
        title: str,
        work: Callable[[JobContext], ResultT],
        on_success: Callable[[ResultT], object] | None = None,
        *,
        format_result: Callable[[ResultT], str] | None = None,
        changes_results: bool = False,
    ) -> None:
        """Run `work` in the background, or raise `UserError` if another job is running.

        Args:
            title: The status text until `work` first reports progress.
            work: Called on the job's thread. Its errors are re-raised on the GUI thread.
            on_success: Called with the result on the GUI thread, after the status is set.
            format_result: Builds the final status text. If None, the status is cleared.
            changes_results: Whether to emit `partial_results_available` and `results_changed`.
        """
        self.require_idle()
        self._before_start()
        self.title = title
        if changes_results:
            self._refresh_timer.start()
        self.job = job = Job(work, self)
        job.finished.connect(partial(self._finish_job, job, on_success, format_result))
        self.job_started.emit(job, title)
        self.busy_changed.emit(True)
        job.start()

    def require_idle(self) -> None:
        if self.is_busy:
            raise UserError(
                f"RareCam is still working ({self.title}). Try again when it has finished."
            )

    def show_status(self, text: str) -> None:
        if not self.is_busy:
            self.status_changed.emit(text)

    def cancel_job(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.cancel_requested.emit()

    def _finish_job[ResultT](
        self,
        job: Job[ResultT],
        on_success: Callable[[ResultT], object] | None,
        format_result: Callable[[ResultT], str] | None,
    ) -> None:
        self.job = None
        job.deleteLater()
        self.show_status("Cancelled." if job.was_cancelled else "")
        self.busy_changed.emit(False)
        if self._refresh_timer.isActive():
            self._refresh_timer.stop()
            self.results_changed.emit()
        if job.error is not None:
            raise job.error
        if format_result is not None and not job.was_cancelled:
            self.show_status(format_result(job.result))
        if on_success is not None and not job.was_cancelled:
            on_success(job.result)


def run_blocking_task[ResultT](parent: QWidget, text: str, task: Callable[[], ResultT]) -> ResultT:
    """Run `task` on a worker thread with user input blocked, and return its result.

    This is for work that nothing may overlap and that is slow only in very large projects. After
    `PROGRESS_DIALOG_DELAY_SECONDS`, a dialog shows `text` and the window resumes painting.
    """
    worker = Worker(parent)
    event_loop = QEventLoop(worker)
    worker.task_finished.connect(event_loop.quit, Qt.ConnectionType.QueuedConnection)
    future = worker.start_task(task)
    if not wait([future], PROGRESS_DIALOG_DELAY_SECONDS).done:
        dialog = QProgressDialog(parent, maximum=0)
        dialog.setWindowTitle("RareCam")
        dialog.setLabel(create_label(text, word_wrap=False))
        dialog.setCancelButton(None)
        dialog.setWindowModality(Qt.WindowModality.WindowModal)
        dialog.show()
        # If showing the dialog has processed events, `quit` may already have been delivered.
        if not future.done():
            event_loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        dialog.close()
        dialog.deleteLater()
    worker.shutdown()
    worker.deleteLater()
    return future.result()
