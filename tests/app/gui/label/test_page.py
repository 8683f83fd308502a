from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.gui_driver import MIDDLE_BUTTON
from tests.support.gui_pages import get_overlay_captions


def test_draw_move_resize_and_delete_are_saved_and_undoable(driver, get_saved_corners):
    history = [get_saved_corners()]
    driver.drag_mouse((150, 120), (50, 40))
    driver.drag_mouse((100, 80), (100, 80))
    for start, end, corners in [
        ((100, 80), (100, 80), (50, 40, 150, 120)),
        ((100, 80), (120, 90), (70, 50, 170, 130)),
        ((170, 130), (330, 200), (70, 50, 320, 200)),
        ((70, 100), (20, 10), (20, 50, 320, 200)),
    ]:
        driver.drag_mouse(start, end)
        assert get_saved_corners() == [corners]
        history.append([corners])
    driver.press_keys("Del")
    assert get_saved_corners() == []
    for expected_corners in reversed(history):
        driver.press_keys("Ctrl+Z")
        assert get_saved_corners() == expected_corners
    driver.press_keys("Ctrl+Y, Ctrl+Y")
    assert (get_saved_corners(), get_overlay_captions(driver.page)) == (history[2], ["okapi"])


def test_nested_box_can_be_drawn_and_selected(driver, get_saved_corners):
    driver.drag_mouse((20, 20), (300, 220))
    driver.drag_mouse((100, 100), (150, 150))
    driver.drag_mouse((120, 120), (120, 120))
    driver.press_keys("Esc, Backspace")
    assert get_saved_corners() == [(20, 20, 300, 220), (100, 100, 150, 150)]
    driver.drag_mouse((120, 120), (120, 120))
    driver.press_keys("Backspace")
    assert get_saved_corners() == [(20, 20, 300, 220)]


def test_click_or_zero_height_drag_adds_no_box(driver, get_saved_corners):
    driver.drag_mouse((50, 50), (50, 50))
    driver.drag_mouse((50, 50), (200, 50))
    assert get_saved_corners() == []


def test_zoom_keeps_cursor_anchor_and_image_coordinates(driver, get_saved_corners):
    initial_position = driver.map_to_viewport((200, 100))
    driver.scroll_wheel((200, 100), 5)
    assert driver.page.editor.zoom > 3
    assert (driver.map_to_viewport((200, 100)) - initial_position).manhattanLength() <= 4
    driver.drag_mouse((200, 100), (190, 110), MIDDLE_BUTTON)
    assert driver.map_to_viewport((200, 100)).x() < initial_position.x() - 50
    driver.drag_mouse((195, 95), (205, 105))
    assert get_saved_corners() == [(195, 95, 205, 105)]
    driver.press_keys("R")
    assert driver.map_to_viewport((200, 100)) == initial_position


def test_brightness_and_crosshair_change_rendered_pixels(driver, get_saved_corners):
    editor, position = driver.page.editor, driver.map_to_viewport((160, 120))
    original_image = editor.grab().toImage()
    QTest.keyClick(driver.page.image_panel.brightness_slider, Qt.Key.Key_End)
    driver.wait_until_idle()
    assert (
        editor.grab().toImage().pixelColor(position).value()
        > original_image.pixelColor(position).value()
    )
    driver.press_keys("R")
    driver.drag_mouse((100, 120), (100, 120))
    assert editor.grab().toImage().pixelColor(position) != original_image.pixelColor(position)


def test_number_key_activates_species_or_relabels_selected_box(driver, get_saved_corners):
    driver.add_species("<b>a & b</b>", "Tragelaphus eurycerus")
    assert driver.page.hint_label.textFormat() == Qt.TextFormat.PlainText
    driver.draw_box((10, 10, 50, 50))
    driver.press_keys("1")
    driver.draw_box((100, 100, 50, 50))
    assert get_overlay_captions(driver.page) == ["<b>a & b</b>", "okapi"]
    driver.drag_mouse((20, 20), (20, 20))
    driver.press_keys("2")
    assert get_overlay_captions(driver.page) == ["bongo", "okapi"]


def test_undo_restores_removed_image_with_its_boxes(driver, get_saved_corners):
    driver.draw_box((10, 10, 50, 50))
    driver.click_button("Remove this photo")
    assert "Show RareCam your species" in driver.get_visible_text()
    driver.press_keys("Ctrl+Z")
    assert get_overlay_captions(driver.page) == ["okapi"]
