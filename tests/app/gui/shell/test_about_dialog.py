import threading

from PySide6.QtWidgets import QApplication

from app.errors import Cancelled
from app.gui.shell import about_dialog


def wait_for_diagnostics(driver):
    driver.wait_until(lambda: driver.window.about_dialog.job is None)
    driver.wait_until_idle()
    return driver.get_visible_text()


def test_about_dialog_installs_weights_from_directory_when_offline(driver, weights_directory):
    driver.click_button("About")
    assert "Not ready" in wait_for_diagnostics(driver)

    driver.click_button("Download now")
    wait_for_diagnostics(driver)
    assert "connect to the internet" in driver.get_messages()[0].lower()
    driver.press_keys("Return")

    driver.click_button("Take from a folder", weights_directory)
    assert "Ready." in wait_for_diagnostics(driver)


def test_about_dialog_copies_same_text_as_doctor_command(driver, project, run_cli):
    driver.show_project(project, "Find")
    driver.select_menu_item("Help", "About")
    wait_for_diagnostics(driver)
    driver.click_button("Copy")
    copied_words = QApplication.clipboard().text().replace(": ", " ").split()
    assert copied_words == run_cli("doctor").split()


def test_about_dialog_shows_stage_without_total(driver, monkeypatch):
    release = threading.Event()

    def report_unknown_total(job, *_):
        job.report_progress("Connecting", 0, 0)
        release.wait(20)
        raise Cancelled

    monkeypatch.setattr(about_dialog, "_run_diagnostics", report_unknown_total)
    driver.window.about_dialog.open()
    driver.wait_until(lambda: "Connecting…" in driver.get_visible_text(), timeout_seconds=10)
    release.set()
    driver.wait_until(lambda: driver.window.about_dialog.job is None)
    assert not driver.get_messages()
