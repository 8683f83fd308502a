"""Commits edits on a worker thread, so that a key press does not wait for the disk."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, wait

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from app.gui.common.workers import Worker

# Longer than the pause between the keys of a steady review.
SETTLE_DELAY_MILLISECONDS = 1200


class EditQueue(Worker):
    """Runs every edit, in order. `shutdown` waits for them too, so none is lost."""

    edit_queued = Signal()
    # Emitted once for a series of edits: after a pause, an error or a flush.
    settled = Signal()
    # Follows `settled` with the `image_id` of the first edit that failed.
    edit_failed = Signal(int)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._futures: dict[Future[object], int] = {}  # with the `image_id` of each edit
        self.is_settling = False  # True while `settled` is emitted
        self._timer = QTimer(self, singleShot=True, interval=SETTLE_DELAY_MILLISECONDS)
        self._timer.timeout.connect(self._settle_if_done)
        self.task_finished.connect(self._settle_on_error, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return bool(self._futures)

    def add_edit(self, edit: Callable[[], object], image_id: int) -> None:
        """Queue `edit`. `image_id` is the image to return to if it fails."""
        self._futures[self.start_task(edit)] = image_id
        self._timer.start()
        self.edit_queued.emit()

    def flush_edits(self) -> None:
        """Wait for the queued edits and emit `settled`, then raise the first of their errors."""
        if futures := dict(self._futures):
            self._futures.clear()
            self._timer.stop()
            wait(futures)
            self.is_settling = True
            self.settled.emit()
            self.is_settling = False
            for future, image_id in futures.items():
                if (error := future.exception()) is not None:
                    self.edit_failed.emit(image_id)
                    raise error

    def shutdown(self) -> None:
        self.blockSignals(True)
        try:
            self.flush_edits()
        except BaseException as error:
            # The other workers must still be stopped, so `error` is reported instead of raised.
            sys.excepthook(type(error), error, error.__traceback__)
        super().shutdown()

    def _settle_if_done(self) -> None:
        if all(future.done() for future in self._futures):
            self.flush_edits()
        else:
            self._timer.start()

    def _settle_on_error(self, future: Future[object]) -> None:
        if future.exception() is not None and future in self._futures:
            self.flush_edits()
