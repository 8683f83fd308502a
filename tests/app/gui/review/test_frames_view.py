from tests.support.factories.examples import list_results
from tests.support.gui_pages import get_overlay_captions, get_stored_labels, list_tile_titles


def test_enter_opens_the_displayed_frame_and_escape_returns(driver, page):
    driver.press_keys("., Return")
    assert list_tile_titles(page.frames.frame_list) == ["okapi, bongo", "blank", "okapi"]
    assert page.frames.image_panel.image_id == 2
    driver.press_keys("Down, Space, Esc")
    assert page.frames.isVisible()
    driver.press_keys("Esc")
    assert page.grid.isVisible()
    assert page.grid.hasFocus()


def test_animal_label_is_displayed_as_unidentified_and_stored_unchanged(driver, project, page):
    driver.select_combo_item(page.filter_bar.content_combo, "Unidentified animal")
    driver.press_keys("Return")
    assert get_overlay_captions(page.frames) == ["Unidentified animal", "person"]
    assert page.frames.box_list.item(0).text().startswith("Unidentified animal")
    driver.draw_box((130, 150, 40, 40))
    assert get_stored_labels(project)[3].split().count("ANIMAL") == 1


def test_privacy_checkbox_shows_clears_and_sets_flag(driver, project, frames):
    def get_flags():
        return [result.may_hold_person for result in list_results(project)]

    driver.press_keys("PgDown")
    assert frames.privacy_checkbox.isChecked()
    driver.click_button("Private")
    assert not frames.privacy_checkbox.isChecked()
    assert not any(get_flags())
    driver.press_keys("Ctrl+Z")
    assert frames.privacy_checkbox.isChecked()
    driver.press_keys("PgUp")
    assert not frames.privacy_checkbox.isChecked()
    driver.press_keys("P")
    assert frames.privacy_checkbox.isChecked()
    assert get_flags() == [True, False, False, True, False]


def test_reload_after_job_keeps_frame_and_selected_box(driver, frames):
    driver.press_keys("Right, Right, Space")
    driver.view.workspace.job_runner.start_job("A job", lambda _: "Done.", changes_results=True)
    driver.wait_for_job()
    assert (frames.controller.current_result.image_id, frames.editor.selected_key) == (3, 0)
