import pytest

from app.workflows.annotation.boxes import list_example_images
from app.workflows.annotation.species import list_species_counts


def test_gallery_relabels_and_deletes_examples(driver, project, get_saved_corners):
    for x in (10, 100, 200):
        driver.draw_box((x, 10, 50, 50))
    driver.page.tabs.setCurrentIndex(1)
    grid = driver.page.gallery.grid
    driver.click_row(grid, 0)
    driver.press_keys("2")
    driver.click_row(grid, 0)
    driver.press_keys("Del")
    assert [species.box_count for species in list_species_counts(project)] == [1, 1]
    assert grid.tile_model.get_item(0).box.x == pytest.approx(10, abs=1)
    driver.press_keys("B")  # ignored, because the gallery displays no image
    assert driver.get_messages() == []


def test_blank_label_is_mutually_exclusive_with_boxes(driver, project, get_saved_corners):
    driver.click_button("No okapi here")
    assert list_example_images(project)[0].negative_labels.species == ("okapi",)
    driver.press_keys("B")
    assert list_example_images(project)[0].negative_labels.is_blank
    driver.drag_mouse((20, 20), (100, 100))
    assert not driver.page.negative_label_panel.blank_checkbox.isChecked()
    driver.press_keys("B")
    assert driver.get_messages() == ["You boxed something in 1.jpg. Delete that box first."]
    assert (
        driver.page.negative_label_panel.blank_checkbox.isChecked(),
        len(get_saved_corners()),
    ) == (False, 1)
