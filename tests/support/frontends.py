"""One interface over the CLI and the GUI, so that a single test exercises both."""

import json
import re
from datetime import UTC

from PySide6.QtCore import QDateTime, QTimeZone
from PySide6.QtWidgets import QApplication, QMessageBox

from app.reporting.deployments import format_deployment_row
from tests.support.helpers import read_csv

UNSCANNED_TAB, SCAN_ROOTS_TAB = range(2)


class Frontend:
    """Operations on the project in `project_directory`.

    An operation returns the text that the user sees: its summary, or with `fails=True` its error.
    """

    def export_csv_rows(self):
        output_path = self.project_directory.with_name("results.csv")
        self.export_results(output_path, "CSV")
        rows = read_csv(output_path)
        output_path.unlink()
        return rows

    def export_image_rows(self):
        """Return one exported CSV row per image."""
        rows = {(row["folder"], row["file"], row["sha256"]): row for row in self.export_csv_rows()}
        return list(rows.values())

    def export_coco_document(self):
        output_path = self.project_directory.with_name("results.json")
        self.export_results(output_path, "COCO")
        document = json.loads(output_path.read_text())
        output_path.unlink()
        return document


class CliFrontend(Frontend):
    def __init__(self, run_cli):
        self._run_cli = run_cli

    def open_project(self, directory):
        self.project_directory = directory

    def _run_command(self, command, *arguments, fails=False):
        return self._run_cli(command, self.project_directory, *arguments, fails=fails)

    def _read_table(self, command):
        """Run `command`, and split the table that it prints at the offsets of its headings."""
        header, *lines = self._run_command(command).partition("\n\n")[0].splitlines()
        starts = [match.start() for match in re.finditer(r"\S+( \S+)*", header)]
        spans = list(zip(starts, [*starts[1:], None], strict=True))
        return [tuple(line[start:end].rstrip() for start, end in spans) for line in lines]

    def scan_directory(self, directory, fails=False):
        return self._run_command("scan", directory, "--model", "orefsdet", fails=fails)

    def export_results(self, output_path, format_name):
        self._run_command("export", output_path)  # the suffix selects the format

    def import_labels(self, labels_path, image_directory):
        return self._run_command("import", labels_path, "--images", image_directory)

    def list_unscanned_files(self):
        return self._read_table("unscanned")

    def retry_unscanned_files(self, fails=False):
        return self._run_command("retry", fails=fails)

    def relink_directory(self, directory, fails=False):
        return self._run_command("relink", directory, fails=fails)

    def list_cameras(self):
        return self._read_table("cameras")

    def correct_clock(self, station, camera_time, true_time):
        return self._run_command("clock", station, "--showed", camera_time, "--true", true_time)

    def reset_clock(self, station):
        return self._run_command("clock", station, "--reset")

    def list_repeat_group_sizes(self):
        return [int(row[2]) for row in self._read_table("repeats")]

    def dismiss_repeat_group(self):
        self._run_command("repeats", "--dismiss", 1)

    def restore_repeat_group(self):
        self._run_command("repeats", "--bring-back", 1)


class GuiFrontend(Frontend):
    def __init__(self, driver):
        self.driver = driver

    def open_project(self, directory):
        self.project_directory = directory
        self.driver.window.open_project_directory(directory)
        self.driver.wait_until_idle()

    def _wait_for_result(self, fails=False):
        status_text = self.driver.wait_for_job()
        messages = self.driver.get_messages()
        for message_box in self.driver.window.findChildren(QMessageBox):
            message_box.close()
        assert len(messages) == fails, messages
        return messages[0] if fails else status_text

    def _open_sources_dialog(self, tab_index):
        self.driver.press_keys("Ctrl+K")
        dialog = QApplication.activeModalWidget()
        dialog.tabs.setCurrentIndex(tab_index)
        return dialog

    def _close_sources_dialog(self, return_value):
        self.driver.click_button("Close")
        return return_value

    def _open_deployment_table(self):
        self.driver.press_keys("Ctrl+D")
        return QApplication.activeModalWidget().table

    def _open_clock_dialog(self, station):
        table = self._open_deployment_table()
        self.driver.click_row(table, [row[0] for row in table.rows].index(station))
        self.driver.click_button("Correct the clock")
        return QApplication.activeModalWidget()

    def _show_repeat_groups(self):
        self.driver.open_page("Review")
        self.driver.click_button("Repeat detections")
        self.driver.wait_until_idle()

    def scan_directory(self, directory, fails=False):
        self.driver.drop_path(directory)
        self.driver.start_scan("Fast")
        return self._wait_for_result(fails)

    def export_results(self, output_path, format_name):
        self.driver.select_menu_item("Export", f"Results as {format_name}", output_path)
        self._wait_for_result()

    def import_labels(self, labels_path, image_directory):
        self.driver.drop_path(labels_path, image_directory)
        return self._wait_for_result()

    def list_unscanned_files(self):
        dialog = self._open_sources_dialog(UNSCANNED_TAB)
        return self._close_sources_dialog(dialog.unscanned_table.rows)

    def retry_unscanned_files(self, fails=False):
        self._open_sources_dialog(UNSCANNED_TAB)
        self.driver.click_button("Try them again")
        return self._wait_for_result(fails)

    def relink_directory(self, directory, fails=False):
        self._open_sources_dialog(SCAN_ROOTS_TAB)
        self.driver.click_button("Relink", directory)
        return self._close_sources_dialog(self._wait_for_result(fails))

    def list_cameras(self):
        summaries = [row.summary for row in self._open_deployment_table().deployments]
        return self._close_sources_dialog(
            [format_deployment_row(summary) for summary in summaries if summary.image_count]
        )

    def correct_clock(self, station, camera_time, true_time):
        dialog = self._open_clock_dialog(station)
        dialog.camera_time_edit.setDateTime(to_qt_datetime(camera_time))
        dialog.true_time_edit.setDateTime(to_qt_datetime(true_time))
        self.driver.press_keys("Return")
        return self._close_sources_dialog(self._wait_for_result())

    def reset_clock(self, station):
        self._open_clock_dialog(station)
        self.driver.click_button("Remove the correction")
        return self._close_sources_dialog(self._wait_for_result())

    def list_repeat_group_sizes(self):
        self._show_repeat_groups()
        return [len(group.detection_ids) for group in self.driver.page.groups if group.repeat]

    def dismiss_repeat_group(self):
        self._show_repeat_groups()
        self.driver.click_button("Dismiss them all")

    def restore_repeat_group(self):
        self._show_repeat_groups()
        self.driver.click_button("Bring them back")


def to_qt_datetime(timestamp):
    """Convert the naive `timestamp` as UTC, so that daylight saving time cannot shift it."""
    seconds = int(timestamp.replace(tzinfo=UTC).timestamp())
    return QDateTime.fromSecsSinceEpoch(seconds, QTimeZone.utc())
