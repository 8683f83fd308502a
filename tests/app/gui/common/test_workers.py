import threading
from unittest.mock import Mock

import pytest
from PySide6.QtCore import QEventLoop, QThread, QTimer
from PySide6.QtWidgets import QApplication, QProgressDialog

from app.errors import UserError
from app.gui.common.workers import Job, JobRunner, LatestTaskRunner, Worker, run_blocking_task
from detector.utils.progress import CpuFallback

TIMEOUT_SECONDS = 20


def test_task_runner_delivers_only_latest_result(driver):
    started = threading.Event()
    release = threading.Event()
    executed, results = [], []
    task_runner = LatestTaskRunner(driver.window)
    task_runner.submit(lambda: (started.set(), release.wait(TIMEOUT_SECONDS)), results.append)
    started.wait(TIMEOUT_SECONDS)
    task_runner.submit(lambda: executed.append("superseded"), results.append)
    task_runner.submit(lambda: "latest", results.append)
    release.set()
    driver.wait_until_idle()
    assert (executed, results) == ([], ["latest"])


def test_deferred_task_is_skipped_if_cancelled_during_its_delay(driver, monkeypatch):
    monkeypatch.setattr("app.gui.common.workers.DEFERRED_TASK_DELAY_SECONDS", TIMEOUT_SECONDS)
    task_runner, task = LatestTaskRunner(driver.window, is_deferred=True), Mock()
    task_runner.submit(task, task)
    driver.wait_until(task_runner._future.running)
    task_runner.shutdown()
    task.assert_not_called()


def test_task_runner_ignores_tasks_after_shutdown(driver):
    task_runner = LatestTaskRunner(driver.window)
    task_runner.shutdown()
    task_runner.submit(list, print)
    assert not task_runner.is_busy


def test_job_runs_on_background_thread_with_large_stack(driver):
    job = Job(lambda _: (threading.get_ident(), QThread.currentThread().stackSize()), driver.window)
    job.start()
    driver.wait_until(lambda: job.is_finished)
    thread_id, stack_bytes = job.result
    assert thread_id != threading.get_ident()
    assert stack_bytes == 16 * 2**20


def test_job_reports_cpu_fallback_as_device_change(driver):
    devices = []
    job = Job(lambda context: context.report_progress(CpuFallback(), 0, 0), driver.window)
    job.device_selected.connect(lambda description, reason: devices.append((description, reason)))
    job.start()
    driver.wait_until(lambda: job.is_finished)
    assert devices == [("CPU", CpuFallback().message)]


def test_job_runner_formats_result_before_success_callback(driver):
    events = []
    job_runner = JobRunner(driver.window)
    job_runner.status_changed.connect(events.append)
    job_runner.start_job("Adding", lambda _: 3, events.append, format_result="Added {}.".format)
    driver.wait_until(lambda: not job_runner.is_busy)
    assert events[-2:] == ["Added 3.", 3]


def test_job_runner_rejects_second_job_and_skips_callback_after_cancel(driver):
    release = threading.Event()
    events = []

    def report_progress_after_release(job):
        release.wait(TIMEOUT_SECONDS)
        job.report_progress("Scanning", 1, 2)

    job_runner = JobRunner(driver.window)
    job_runner.status_changed.connect(events.append)
    job_runner.results_changed.connect(lambda: events.append("results_changed"))
    job_runner.start_job(
        "Scanning", report_progress_after_release, events.append, changes_results=True
    )
    with pytest.raises(UserError, match=r"still working \(Scanning\)"):
        job_runner.start_job("Exporting", print)
    job_runner.show_status("ignored while busy")
    job_runner.cancel_job()
    release.set()
    driver.wait_until(lambda: not job_runner.is_busy)
    assert events == ["Cancelled.", "results_changed"]


def test_run_blocking_task_shows_dialog_and_processes_events(driver):
    release = threading.Event()

    def release_if_dialog_visible():
        if any(dialog.isVisible() for dialog in driver.window.findChildren(QProgressDialog)):
            release.set()

    timer = QTimer(interval=10, timeout=release_if_dialog_visible)
    timer.start()
    assert run_blocking_task(driver.window, "Opening…", lambda: release.wait(TIMEOUT_SECONDS))
    timer.stop()


def test_run_blocking_task_skips_event_loop_if_task_ends_while_dialog_opens(driver, monkeypatch):
    release = threading.Event()

    def finish_task(_dialog):
        release.set()
        driver.window.findChildren(Worker)[-1].shutdown()
        QApplication.processEvents()

    execute_loop = Mock()
    monkeypatch.setattr(QProgressDialog, "show", finish_task)
    monkeypatch.setattr(QEventLoop, "exec", execute_loop)
    assert run_blocking_task(driver.window, "Opening…", lambda: release.wait(TIMEOUT_SECONDS))
    execute_loop.assert_not_called()


def test_run_blocking_task_propagates_error(driver):
    with pytest.raises(KeyError, match="okapi"):
        run_blocking_task(driver.window, "Opening…", lambda: {}["okapi"])
