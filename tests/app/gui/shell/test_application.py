import threading

import pytest
from PySide6.QtCore import QEvent, QTimer
from PySide6.QtWidgets import QApplication

from app.gui.common.workers import LatestTaskRunner


def raise_in_slot(driver, raise_error):
    QTimer.singleShot(0, raise_error)


def raise_in_job(driver, raise_error):
    driver.view.workspace.job_runner.start_job("Working", lambda _: raise_error())


def raise_in_python_thread(driver, raise_error):
    threading.Thread(target=raise_error).start()


def raise_in_task(driver, raise_error):
    LatestTaskRunner(driver.view).submit(raise_error, print)


def raise_in_task_with_error_handler(driver, raise_error):
    LatestTaskRunner(driver.view).submit(raise_error, print, on_error=str)


def raise_in_cancelled_task(driver, raise_error):
    started = threading.Event()
    cancelled = threading.Event()
    task_runner = LatestTaskRunner(driver.view)
    task_runner.submit(lambda: (started.set(), cancelled.wait(), raise_error()), print)
    started.wait()
    task_runner.cancel()
    cancelled.set()


def raise_while_project_closes(driver, raise_error):
    raise_in_cancelled_task(driver, raise_error)
    driver.window.close_project()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.mark.parametrize(
    "trigger_error",
    [
        raise_in_slot,
        raise_in_job,
        raise_in_python_thread,
        raise_in_task,
        raise_in_task_with_error_handler,
        raise_in_cancelled_task,
        raise_while_project_closes,
    ],
)
def test_unexpected_error_is_logged_once_and_shown(driver, project, log_file, trigger_error):
    driver.show_project(project, "Label")
    trigger_error(driver, lambda: {}[trigger_error.__name__])
    driver.wait_until(driver.get_messages, timeout_seconds=10)
    (message,) = driver.get_messages()
    assert message.endswith(f"in the log, {log_file}")
    assert log_file.read_text().count(f"KeyError: '{trigger_error.__name__}'") == 1
    driver.click_button("OK")
