import re

from PySide6.QtWidgets import QApplication

from app.workflows.models.registry import get_default_architecture
from app.workflows.scanning.detection_import import import_detections
from app.workflows.training.train import train_model
from tests.support.factories.examples import add_savanna_examples, list_results
from tests.support.helpers import (
    snapshot_directory,
    write_json,
    write_random_image,
)


def wait_for_estimates(driver):
    """Return the scan dialog's final estimate texts and the selected detector's title."""
    dialog = QApplication.activeModalWidget()
    labels = dialog.estimate_labels.values()
    driver.wait_until(lambda: not any("…" in label.text() for label in labels))
    (selected_title,) = (
        button.text() for button in dialog.detector_buttons.values() if button.isChecked()
    )
    return [label.text() for label in labels], selected_title


def test_scan_dialog_shows_estimates_and_preselects_last_detector(
    driver, project, source_directory
):
    add_savanna_examples(project, "zebra", 1)
    driver.show_project(project, "Review")
    driver.press_keys("Ctrl+R", source_directory)
    estimates, selected_title = wait_for_estimates(driver)
    assert selected_title == "Accurate"
    assert all(re.fullmatch(r"About \d+ s for 4 photos", text) for text in estimates)
    driver.start_scan("Fast")
    assert driver.wait_for_job() == "Scanned 4 photos, 4 with no date."

    driver.drop_path(source_directory)
    estimates, selected_title = wait_for_estimates(driver)
    assert (estimates[1], selected_title) == ("Nothing new to scan", "Fast")
    driver.click_button("Cancel")
    driver.open_page("Train")
    assert driver.page.detector_combo.currentText() == "Fast"
    driver.select_combo_item(driver.page.detector_combo, "Accurate")
    driver.click_button("Train")
    driver.wait_for_job()
    assert get_default_architecture(project) == "ar-fsod"
    assert driver.page.model_list.item(0).text().startswith("Model 1 (Accurate)")


def test_cancel_during_estimation_leaves_project_unchanged(driver, project, source_directory):
    driver.show_project(project, "Review")
    initial_files = snapshot_directory(project.directory)
    driver.drop_path(source_directory)
    driver.press_keys("Escape")
    assert not driver.view.workspace.job_runner.is_busy
    driver.window.close()
    assert snapshot_directory(project.directory) == initial_files


def test_directory_without_images_shows_error_and_closes_dialog(driver, project, tmp_path):
    (tmp_path / "empty").mkdir()
    driver.show_project(project, "Review")
    driver.drop_path(tmp_path / "empty")
    driver.wait_until(driver.get_messages)
    assert "There are no photos" in driver.get_messages()[0]
    driver.click_button("OK")
    assert QApplication.activeModalWidget() is None


def test_missing_model_error_does_not_block_other_estimate(
    driver, trained_project, source_directory, cpu_runtime
):
    train_model(trained_project, cpu_runtime, architecture="orefsdet")
    for path in trained_project.models_directory.glob("ar-fsod*"):
        path.unlink()
    driver.show_project(trained_project, "Review")
    driver.drop_path(source_directory)
    (accurate_estimate, fast_estimate), _ = wait_for_estimates(driver)
    assert "missing or damaged" in accurate_estimate
    assert fast_estimate.startswith("About")
    driver.click_button("Cancel")


def test_scan_replaces_imported_results_only_if_checked(driver, project, tmp_path, cpu_runtime):
    directory = tmp_path / "card"
    directory.mkdir()
    write_random_image(directory / "a.jpg")
    document = {
        "info": {"detector": "md_v5a.0.0.pt"},
        "detection_categories": {"1": "animal"},
        "images": [{"file": "a.jpg", "detections": []}],
    }
    import_detections(project, write_json(tmp_path / "md.json", document), directory, cpu_runtime)
    (imported_result,) = list_results(project)
    driver.show_project(project, "Review")
    driver.drop_path(directory)
    assert wait_for_estimates(driver)[0] == ["Nothing new to scan"] * 2
    driver.click_button("Replace the imported results of 1 photo")
    driver.start_scan("Fast")
    driver.wait_for_job()
    assert list_results(project)[0].detector_model_id != imported_result.detector_model_id
