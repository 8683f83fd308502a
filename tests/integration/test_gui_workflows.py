"""End-to-end flows through the main window, with the real models."""

import shutil

import pytest
from PIL import Image
from PySide6.QtCore import Qt, QThreadPool, QTimer
from PySide6.QtTest import QTest

from tests.support.factories.examples import list_results
from tests.support.gui_pages import open_frames, show_all_bursts
from tests.support.helpers import (
    list_single_animal_images,
    read_csv,
    snapshot_directory,
    write_random_image,
)


@pytest.mark.usefixtures("unmodified_networks")
def test_window_scans_labels_trains_reviews_and_exports(driver, source_directory, tmp_path):
    driver.drop_path(source_directory, tmp_path / "survey")
    driver.start_scan()
    assert driver.wait_for_job() == "Scanned 4 photos, 4 with no date."
    project = driver.view.project
    job_bar = driver.view.job_bar
    driver.click_button("Find like a photo", list_single_animal_images("zebra")[0][0])
    driver.wait_until_idle()
    driver.press_keys("E")
    driver.submit_species_dialog("zebra")
    driver.press_keys("Ctrl+P", list_single_animal_images("elephant")[0][0])
    driver.wait_for_job()
    driver.add_species("elephant")
    driver.draw_box(list_single_animal_images("elephant")[0][1])

    # The timer runs on the GUI thread, so it samples mid-training only if that is not blocked.
    page = driver.view.train_page
    samples = []
    sampling_timer = QTimer(interval=20)
    sampling_timer.timeout.connect(
        lambda: samples.append((len(page.loss_curve.losses), job_bar.device_label.text()))
    )
    sampling_timer.start()
    driver.click_button("Train")
    assert driver.view.workspace.job_runner.job.findChild(QThreadPool).activeThreadCount() == 1
    assert driver.wait_for_job().startswith("Trained on 2 boxes of 2 species. Sorted")
    sampling_timer.stop()
    assert any(
        0 < step_count < 40 and ("CPU" in device or "GPU" in device)
        for step_count, device in samples
    )
    assert (
        "Too few examples to say how well it does: 1 box from 1 burst." in driver.get_visible_text()
    )
    predicted_labels = [result.boxes[0].label for result in list_results(project)]
    assert predicted_labels == ["elephant", "elephant", "zebra", "zebra"]

    driver.click_button("Scan everything again")
    driver.start_scan()
    assert driver.wait_for_job() == "Scanned 4 photos, 4 with no date."
    assert driver.page is driver.view.review_page
    open_frames(driver)
    driver.press_keys("0")
    driver.select_menu_item("Export", "Results as CSV", tmp_path / "results")
    driver.wait_for_job()
    first_row = read_csv(tmp_path / "results.csv")[0]
    assert (first_row["file"], first_row["label"], first_row["reviewed"]) == (
        "elephant0.jpg",
        "animal",
        "true",
    )
    assert driver.get_messages() == []


def test_heatmap_tracks_species_and_opacity_and_is_saved(
    driver, trained_project, source_directory, tmp_path
):
    driver.show_project(trained_project, "Review")
    driver.click_button("Scan folder", source_directory)
    driver.start_scan()
    driver.wait_for_job()
    page = open_frames(driver)
    plain_image = page.editor.grab().toImage()
    driver.press_keys("H")
    elephant_image = page.editor.grab().toImage()
    assert page.explanation_panel.species_combo.currentText() == "Why elephant?"
    assert len(page.explanation_panel.explanation.examples) == 3
    driver.select_combo_item(page.explanation_panel.species_combo, "Why zebra")
    assert len(page.explanation_panel.explanation.examples) == 1
    assert page.explanation_panel.explanation.probability < 0.1
    assert plain_image != page.editor.grab().toImage() != elephant_image != plain_image
    driver.click_button("Save", tmp_path / "why")
    assert (
        Image.open(tmp_path / "why.png").size == Image.open(source_directory / "elephant0.jpg").size
    )
    QTest.keyClick(page.explanation_panel.opacity_slider, Qt.Key.Key_Home)
    assert page.editor.grab().toImage() == plain_image


def test_train_page_activates_exports_and_imports_models(
    driver, trained_project, project, source_directory, tmp_path
):
    def get_top_labels(target_project):
        return {result.boxes[0].label for result in list_results(target_project)}

    page = driver.show_project(trained_project, "Train")
    driver.drop_path(source_directory)
    driver.start_scan()
    driver.wait_for_job()
    driver.open_page("Train")
    driver.click_button("Export it", tmp_path / "ours")
    driver.wait_for_job()
    driver.click_row(page.model_list, 1)
    driver.click_button("Use this model")
    driver.wait_for_job()
    assert get_top_labels(trained_project) == {"animal"}
    driver.click_row(page.model_list, 0)
    driver.click_button("Use this model")
    driver.wait_for_job()
    assert get_top_labels(trained_project) == {"elephant", "zebra"}
    driver.show_project(project, "Train")
    driver.click_button("Import a model", tmp_path / "ours.safetensors")
    assert driver.wait_for_job() == "Imported a model of 2 species. Next, scan a folder."


def test_cancelled_training_leaves_project_unchanged(driver, trained_project):
    driver.click_button("Open project", trained_project.directory)
    driver.wait_until_idle()
    shutil.rmtree(trained_project.models_directory)
    before = snapshot_directory(trained_project.directory)
    driver.click_button("Train")
    driver.wait_until(lambda: driver.view.job_bar.status_label.text().startswith("Training"))
    driver.click_button("Cancel")
    assert driver.wait_for_job() == "Cancelled."
    assert snapshot_directory(trained_project.directory) == before


def test_running_scan_allows_review_and_confirms_close(driver, project, tmp_path):
    for index in range(400):
        write_random_image(tmp_path / "card" / f"{index}.jpg", index)
    page = driver.show_project(project, "Review")
    driver.press_keys("Ctrl+R", tmp_path / "card")
    driver.start_scan()
    driver.wait_until(lambda: page.burst_list.overview and page.burst_list.overview.stations)
    show_all_bursts(driver)
    driver.press_keys("B, Ctrl+T")
    assert "Another job is running" in driver.get_messages()[0]
    driver.click_button("OK")
    driver.window.close()
    driver.click_button("Keep working")
    assert driver.window.isVisible()
    assert driver.view.workspace.job_runner.is_busy
    driver.window.close()
    driver.click_button("Stop and close")
    driver.wait_until(lambda: not driver.window.isVisible())
    results = list_results(project)
    assert 0 < len(results) < 400
    assert results[0].negative_labels.is_blank
