from tests.support.factories.answers import list_labels
from tests.support.gui_pages import get_stored_labels


def get_frame_id(page):
    return page.frames.controller.current_result.image_id


def test_decisions_apply_to_frame_and_advance_across_bursts(driver, project, page, frames):
    initial_labels = get_stored_labels(project)
    driver.press_keys("Return, Y, Del, 2, B")
    assert get_stored_labels(project) == ["OKAPI BONGO", "BLANK", "BLANK", "BONGO person", "BLANK"]
    driver.press_keys("Ctrl+Z, Ctrl+Z")
    assert get_frame_id(page) == 4
    driver.press_keys("Ctrl+Z")
    assert get_frame_id(page) == 3
    driver.press_keys("Up, U, Up, U")
    assert get_stored_labels(project) == initial_labels


def test_decision_on_selected_box_selects_next_unreviewed_box(driver, project, page):
    driver.select_combo_item(page.filter_bar.content_combo, "With detections")
    driver.select_combo_item(page.filter_bar.order_combo, "Scan order")
    driver.press_keys("Return, Space, 0")
    assert (get_stored_labels(project)[0], get_frame_id(page)) == ("ANIMAL bongo", 1)
    driver.press_keys("Del")
    assert (get_stored_labels(project)[0], get_frame_id(page)) == ("ANIMAL", 2)


def test_decision_skips_boxes_of_other_frames_and_outside_filter(driver, project, page):
    driver.press_keys("Return, Ctrl+A, Return")
    assert get_stored_labels(project)[:3] == ["OKAPI bongo", "blank", "okapi"]


def test_decision_skips_box_that_zoom_has_moved_off_screen(driver, project, frames):
    driver.scroll_wheel((40, 70), 5)
    driver.press_keys("2")
    assert get_stored_labels(project)[0] == "BONGO bongo"


def test_decision_skips_frame_that_is_still_loading(driver, project, frames):
    frames.frame_list.select_row(2)
    frames.controller.confirm_selection()
    assert get_stored_labels(project)[2] == "okapi"


def test_decision_skips_frame_on_disconnected_drive(driver, project, frames, survey_builder):
    survey_builder.directory.rename(survey_builder.directory.with_name("unplugged"))
    driver.press_keys("Down")
    assert "Connect its drive" in frames.editor.message
    driver.press_keys("Return, B")
    assert get_stored_labels(project)[1] == "blank"


def test_label_menu_assigns_new_species(driver, project, frames):
    driver.press_keys("Down, Down")
    driver.select_menu_item("Label as", "New species")
    driver.submit_species_dialog("duiker")
    assert get_stored_labels(project)[2] == "DUIKER"


def test_frame_without_box_labels_its_burst_or_takes_a_drawn_box(driver, project, frames):
    driver.press_keys("Right")
    driver.draw_box((30, 30, 60, 60))
    driver.press_keys("1")
    assert get_stored_labels(project)[1] == "OKAPI"
    driver.press_keys("PgDown, PgDown, 2")
    assert list_labels(project)[4] == "BONGO"
    assert [species.box_count for species in driver.view.workspace.species] == [1, 0]
