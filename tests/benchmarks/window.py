"""GUI latency, event-loop stalls and peak memory, on a small and a large survey.

xvfb-run -s "-screen 0 1366x768x24" python -m tests.benchmarks.window WORK_DIRECTORY

WORK_DIRECTORY needs about 30 GB. Later runs reuse the catalogues that are built there.

With `--project DIRECTORY`, only browsing is measured, in a project that `large_survey` has built
in WORK_DIRECTORY. The project is not copied or backed up, and its new labels are undone.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest import mock

# Each step is a combo box of the filter bar, the item to select, and the filter fields it changes.
FILTER_STEPS = [
    ("content_combo", "With detections", {"status": "detected"}),
    ("order_combo", "Most doubtful", {"order": "uncertainty"}),
    ("content_combo", "Blank", {"status": "blank"}),
    ("content_combo", "All bursts", {"status": None}),
    ("order_combo", "Earliest", {"order": "time"}),
    ("station_combo", "cam30", {"station": "cam30"}),
    ("station_combo", "All", {"station": None}),
    ("review_state_combo", "Reviewed or not", {"is_reviewed": None}),
    ("order_combo", "Surest", {"order": "score"}),
    ("content_combo", "buffalo", {"label": "buffalo"}),
    ("review_state_combo", "Unreviewed", {"is_reviewed": False}),
]
VISIBLE_BURST_COUNT = 28
BROWSED_BURST_COUNT = 250  # of the last filter


def get_peak_memory_gb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def prepare_project_copy(work_directory, image_count):
    from app.workflows.project.lifecycle import open_project
    from app.workflows.project.maintenance import run_backup_if_due
    from tests.benchmarks.large_survey import add_field_sheet

    copy_directory = work_directory / "copy"
    shutil.rmtree(copy_directory, ignore_errors=True)
    source_directory = open_project(work_directory / f"survey{image_count}").directory
    shutil.copytree(source_directory, copy_directory, ignore=shutil.ignore_patterns("backups"))
    project = open_project(copy_directory)
    add_field_sheet(project)
    start = time.perf_counter()
    assert run_backup_if_due(project) is None
    print(f"daily backup and integrity check: {time.perf_counter() - start:.1f} s", flush=True)
    return copy_directory


def write_displayed_files(work_directory, project_directory):
    """Write the image files of the bursts that will be displayed, and of similar crops."""
    from dataclasses import replace

    from app.domain.filters import ResultFilter
    from app.workflows.annotation.species import list_species_counts
    from app.workflows.project.lifecycle import open_project
    from app.workflows.review.browse import get_image_results
    from app.workflows.review.burst_listing import (
        list_bursts,
        list_default_bursts,
        load_burst_summaries,
    )
    from app.workflows.review.similarity import (
        find_similar_detections,
        get_crop_boxes,
        load_similarity_query,
    )
    from tests.benchmarks.large_survey import write_image_files

    def write_files(image_ids):
        write_image_files(work_directory, get_image_results(project, image_ids))

    project = open_project(project_directory)
    result_filter = ResultFilter(is_reviewed=False, order="score")
    names = [species.name for species in list_species_counts(project)]
    listing = list_default_bursts(project, result_filter, names)
    for _, _, fields in FILTER_STEPS:
        write_files(listing.keys[:VISIBLE_BURST_COUNT].tolist())
        result_filter = replace(result_filter, **fields)
        listing = list_bursts(project, result_filter)
    write_files(listing.keys[:BROWSED_BURST_COUNT].tolist())
    for burst in load_burst_summaries(project, listing, listing.keys[:3].tolist()):
        write_files(burst.frame_ids)
        query = load_similarity_query(project, burst.box)
        detection_ids = find_similar_detections(project, query)[:40].tolist()
        write_files([box.image_id for box in get_crop_boxes(project, detection_ids)])


def wait_for_seconds(driver, seconds):
    deadline = time.perf_counter() + seconds
    driver.wait_until(lambda: time.perf_counter() > deadline)


def measure_latency(driver, send_input, is_done, pause_seconds=None):
    """Return the seconds from `send_input()` until `is_done()` and the window has repainted.

    The input follows a pause of `pause_seconds`, or the end of all background work if that is None.
    """
    from PySide6.QtWidgets import QApplication

    if pause_seconds is None:
        driver.wait_until_idle()
    else:
        wait_for_seconds(driver, pause_seconds)
    start = time.perf_counter()
    send_input()
    driver.wait_until(is_done, timeout_seconds=15, poll_seconds=0.001)
    QApplication.processEvents()
    return time.perf_counter() - start


@contextmanager
def measure_stalls(title, target=""):
    """Print the duration of the context and the longest gap in the GUI's event loop."""
    from PySide6.QtCore import QTimer

    tick_times = [time.perf_counter()]
    timer = QTimer(interval=5, timeout=lambda: tick_times.append(time.perf_counter()))
    timer.start()
    yield
    timer.stop()
    gaps = [end - start for start, end in pairwise(tick_times)]
    stall_count = sum(gap > 0.1 for gap in gaps)
    stalls = f"longest stall {1e3 * max(gaps):.0f} ms, {stall_count} over 100 ms"
    print(f"{title}: {tick_times[-1] - tick_times[0]:.1f} s; {stalls}{target}")


def print_latencies(title, seconds, target_milliseconds=None):
    figures = f"median {1e3 * median(seconds):.0f} ms, worst {1e3 * max(seconds):.0f} ms"
    target = f" (target {target_milliseconds} ms)" if target_milliseconds else ""
    print(f"{title}: {figures}{target}", flush=True)


def measure_browsing(driver):
    from PySide6.QtCore import Qt
    from PySide6.QtTest import QTest

    page = driver.view.review_page
    image_panel = page.grid_view.burst_viewer.image_panel

    def is_page_listed():
        return not page.burst_list.is_loading and page.grid.get_current_key() in (
            page.grid.displayed_keys
        )

    def is_burst_shown():
        return is_page_listed() and image_panel.image is not None

    def has_all_thumbnails():
        return is_burst_shown() and not page.grid.waiting_rows

    def time_keys(keys, is_done=is_burst_shown, pause_seconds=None):
        return [
            measure_latency(
                driver, partial(driver.press_keys, key, wait=False), is_done, pause_seconds
            )
            for key in keys
        ]

    def time_filter(combo_name, text, pause_seconds=None):
        combo_box = getattr(page.filter_bar, combo_name)
        driver.highlight_combo_item(combo_box, text)
        select_item = partial(QTest.keyClick, combo_box.view(), Qt.Key.Key_Return)
        return measure_latency(driver, select_item, is_page_listed, pause_seconds)

    # Without a window manager, the first key press waits for the window's activation.
    driver.press_keys("Esc")
    with measure_stalls("browsing", " (target: none over 100 ms)"):
        print_latencies("filter", [time_filter(name, text) for name, text, _ in FILTER_STEPS], 150)
        driver.press_keys("Home")
        print_latencies("a page of the grid", time_keys(4 * ["PgDown"], is_page_listed), 150)
        print_latencies("the same, with every crop", time_keys(4 * ["PgDown"], has_all_thumbnails))
        driver.press_keys("Home")
        print_latencies("next burst, by arrow", time_keys(15 * ["Right"], pause_seconds=0.3), 100)
        keys = 8 * ["Y", "Y", "2", "Y", "B"]
        print_latencies("next burst, by label", time_keys(keys, pause_seconds=0.3), 100)
        # These keys arrive while the counts are recomputed.
        seconds = [time_keys("Y", pause_seconds=1.2 + 0.05 * step)[0] for step in range(8)]
        print_latencies("next burst, by label after a pause", seconds, 100)
        seconds = [time_filter("order_combo", "Surest", pause_seconds=1)]
        print_latencies("filter, a second after a label", seconds, 150)
        driver.wait_until_idle()
    print(f"peak memory while browsing: {get_peak_memory_gb():.2f} GB (target 1 GB)")


def undo_new_edits(project, last_edit_id):
    while (edits := project.history.undo_stack) and edits[-1].id > last_edit_id:
        project.history.undo()


def measure_search(driver):
    from app.domain.crop_groups import CropGroupKind

    find_page = driver.view.find_page

    def has_search_results():
        if not len(find_page.grid.tile_model.keys):
            return False
        return find_page.group_list.get_current_item().kind is CropGroupKind.SIMILAR

    seconds = []
    for row in range(3):
        driver.open_page("Review")
        driver.click_row(driver.page.grid, row)
        find_page.grid.tile_model.set_keys([])
        press_key = partial(driver.press_keys, "S", wait=False)
        seconds.append(measure_latency(driver, press_key, has_search_results))
    print_latencies("find similar", seconds)


def measure_results_page(driver):
    page = driver.view.results_page

    def time_update(send_input):
        previous_figures = page.figures
        return measure_latency(driver, send_input, lambda: page.figures is not previous_figures)

    open_page = partial(driver.press_keys, "Ctrl+6", wait=False)
    print_latencies("the Results page", [time_update(open_page)])
    inputs = [
        partial(page.interval_spin_box.setValue, 60),
        page.confirmed_checkbox.toggle,
        page.confirmed_checkbox.toggle,
    ]
    page.rule_combo.setCurrentIndex(1)
    print_latencies("another interval, or confirmed only", list(map(time_update, inputs)))
    print(f"events: {[row[:2] for row in page.label_table.rows]}")


def measure_jobs(driver):
    from tests.support.helpers import DATA_DIRECTORY

    # A new example changes the model, so that every detection has to be reclassified.
    driver.open_page("Find")
    driver.press_keys("E")
    driver.wait_for_job()
    job_runner = driver.view.workspace.job_runner
    stage_start_times = {}
    with measure_stalls("train, from a cold start"):
        driver.press_keys("Ctrl+T", wait=False)
        job_runner.job.progressed.connect(
            lambda stage, *_: stage_start_times.setdefault(stage, time.perf_counter())
        )
        driver.wait_until(lambda: not job_runner.is_busy)
        seconds = time.perf_counter() - stage_start_times["Sorting the scanned photos"]
        print(f"of which reclassification: {seconds:.1f} s")
        driver.wait_until_idle()
    driver.open_page("Review")
    driver.click_row(driver.page.grid, 0)
    with measure_stalls("scan 72 images while stepping through results"):
        driver.press_keys("Ctrl+R", DATA_DIRECTORY / "serengeti" / "pool", wait=False)
        driver.start_scan()
        while job_runner.is_busy:
            driver.press_keys("Right", wait=False)
            wait_for_seconds(driver, 0.7)
        driver.wait_until_idle()
    print(f"peak memory with training and scanning: {get_peak_memory_gb():.2f} GB")


def measure_window(work_directory, project_directory, launch_time):
    """Measure everything in the project's copy, or only browsing in `project_directory`."""
    from PySide6.QtCore import QSettings
    from PySide6.QtWidgets import QApplication

    from app.gui.shell.application import open_window
    from app.gui.shell.project_session import ProjectSession
    from app.workflows.project.lifecycle import open_project
    from tests.support.gui_driver import GuiDriver

    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(work_directory))
    driver = GuiDriver(open_window(QApplication([])))
    sys.excepthook = sys.__excepthook__
    project = open_project(project_directory or work_directory / "copy")
    with mock.patch.object(ProjectSession, "start_backups"):
        driver.window.show_project(project)
    image_panel = driver.page.grid_view.burst_viewer.image_panel
    driver.wait_until(lambda: image_panel.image and driver.page.burst_list.overview)
    driver.window.repaint()
    print(f"launch, to the first result and the counts: {time.time() - launch_time:.2f} s")
    last_edit_id = max((edit.id for edit in project.history.undo_stack), default=0)
    measure_browsing(driver)
    undo_new_edits(project, last_edit_id)
    if project_directory is None:
        measure_search(driver)
        measure_results_page(driver)
        measure_jobs(driver)
    driver.window.close_project(create_backup=False)


def run_module(name, *arguments):
    subprocess.run([sys.executable, "-m", name, *map(str, arguments)], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--project", type=Path, help="measure only browsing, in this project")
    parser.add_argument("--launch-time", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    work_directory = options.work_directory.resolve()
    if options.launch_time:
        measure_window(work_directory, options.project, options.launch_time)
        return
    if options.project:
        write_displayed_files(work_directory, options.project)
        os.sync()
        arguments = "--project", options.project, "--launch-time", time.time()
        run_module(__spec__.name, work_directory, *arguments)
        return
    for image_count in options.images:
        print(f"== {image_count:,} images", flush=True)
        if not (work_directory / f"survey{image_count}" / "models").exists():
            run_module("tests.benchmarks.large_survey", work_directory, image_count)
        write_displayed_files(work_directory, prepare_project_copy(work_directory, image_count))
        os.sync()
        run_module(__spec__.name, work_directory, "--launch-time", time.time())


if __name__ == "__main__":
    main()
