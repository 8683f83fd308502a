from collections import Counter
from datetime import timedelta

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QApplication
from sqlalchemy import delete

from app.catalogue.history import stack
from app.catalogue.tables.index import IndexChunk
from app.domain.records import ANIMAL
from app.gui.review.burst_grid import TILE_SIZE
from app.gui.widgets.tile_view import fit_caption_font
from app.reporting.labels import format_label
from app.workflows.annotation.boxes import list_example_images
from app.workflows.annotation.decisions import confirm_boxes
from app.workflows.annotation.observations import get_observations
from tests.support.factories import surveys
from tests.support.factories.answers import (
    SECOND_BBOX,
    START_TIME,
    add_burst,
    answer_burst,
    count_events,
    list_labels,
)
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import get_listed_ids, list_tile_titles, show_all_bursts
from tests.support.helpers import read_csv

OKAPI = FakeDetection(species="okapi")


def list_observed_labels(project):
    return [
        " ".join(item.label for item in result.observations) for result in list_results(project)
    ]


def test_page_opens_on_unreviewed_bursts_of_species_by_best_crop(driver, project, survey_builder):
    add_burst(survey_builder, [], [])
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.6)], [OKAPI], [])
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.9)], station="river")
    add_burst(survey_builder, [OKAPI], [OKAPI])
    confirm_boxes(project, list_results(project)[-1].boxes)
    page = driver.show_project(project, "Review")
    assert get_listed_ids(page) == [6, 4]
    tile = page.grid.tile_model.create_tile(page.grid.tile_model.get_item(1))
    assert (tile.title, tile.detail) == ("okapi", "ridge\n2026-05-01 16:00")
    assert tile.corner_texts == ("3 frames", "80%")
    assert tile.thumbnail[1].xywh == OKAPI.box
    assert page.grid_view.count_label.text() == "2 bursts, 2 left to review"


def test_page_opens_on_detections_if_no_species_has_a_burst(driver, project, survey_builder):
    add_burst(survey_builder, [])
    add_burst(survey_builder, [FakeDetection()])
    assert get_listed_ids(driver.show_project(project, "Review")) == [2]


@pytest.mark.parametrize("keys", ["Ctrl+A, 2", "0, 2, Y"])
def test_burst_label_makes_no_example_and_no_count(driver, project, survey_builder, keys):
    vegetation = FakeDetection(SECOND_BBOX, score=0.4), FakeDetection((20, 140, 60, 60), score=0.35)
    animal = FakeDetection()
    add_burst(survey_builder, [animal], [animal, *vegetation], [animal], [animal, vegetation[0]])
    driver.show_project(project, "Review")
    driver.press_keys(keys)
    assert not any(box.is_reviewed for result in list_results(project) for box in result.boxes)
    assert not list_example_images(project)
    assert [species.box_count for species in driver.view.workspace.species] == [0, 0]
    assert count_events(project)["bongo"] == (1, 1, 1)
    assert count_events(project, is_reviewed=True)["bongo"] == (1, 1, 1)


def test_200_easy_bursts_take_under_250_keys(driver, project, survey_builder, monkeypatch):
    """The model is right about nine bursts in ten, and the user slips twice."""
    # The missing index chunk is built once, when the page opens.
    monkeypatch.setattr(surveys, "refresh_chunks", lambda *_: None)
    for index in range(200):
        detection = FakeDetection(species="okapi", species_score=0.99 - index / 500)
        survey_builder.add_image(detection, time=START_TIME + timedelta(hours=index))
    page = driver.show_project(project, "Review")
    keys = [{7: "2", 17: "B"}.get(index % 20, "Y") for index in range(200)]
    keys[190:190] = ["B", "Ctrl+Z"]
    keys[50:50] = ["2", "Left"]
    keys[52] = "1"
    # Most of a key's cost is the side column, repaint and index refresh. Other tests cover those.
    monkeypatch.setattr(
        stack, "refresh_chunks", lambda session, _: session.execute(delete(IndexChunk))
    )
    page.grid.current_changed.disconnect()
    page.setUpdatesEnabled(False)
    driver.press_keys(", ".join(keys), wait=False)
    driver.wait_until_idle()
    assert page.grid_view.count_label.text() == "200 bursts, 0 left to review"
    assert len(keys) < 250
    expected_labels = [{7: "bongo", 17: ""}.get(index % 20, "okapi") for index in range(200)]
    assert list_observed_labels(project) == expected_labels
    assert Counter(list_tile_titles(page.grid)) == {"okapi": 180, "bongo": 10, "blank": 10}


def test_keys_label_a_selection_and_undo_returns_to_it(driver, project, survey_builder):
    for _ in range(6):
        add_burst(survey_builder, [OKAPI])
    page = driver.show_project(project, "Review")
    driver.press_keys("Shift+Right, 2, N, P, 0")
    assert list_tile_titles(page.grid) == [
        "bongo", "bongo", "not okapi", "person", "Unidentified animal", "okapi",
    ]  # fmt: skip
    assert list_results(project)[3].may_hold_person
    driver.press_keys("Ctrl+Z, Ctrl+Z, Ctrl+Z")
    assert page.grid.get_selected_rows() == [2]
    driver.press_keys("Home, U")
    assert list_labels(project) == ["okapi", "bongo BONGO", *4 * ["okapi"]]


def test_blank_key_never_hides_a_species_in_another_frame(driver, project, survey_builder):
    bush = FakeDetection(SECOND_BBOX)
    add_burst(survey_builder, [OKAPI, bush], [FakeDetection(species="bongo")])
    page = driver.show_project(project, "Review")
    assert page.filter_bar.content_combo.findText("Unidentified animal  (0)") > 0
    driver.press_keys("B")
    assert list_labels(project) == ["animal animal", "bongo"]
    assert list_tile_titles(page.grid) == ["bongo"]
    driver.press_keys("B")
    assert list_labels(project) == ["BLANK", "BLANK"]


def test_attribute_filter_lists_and_exports_matching_bursts(driver, project, page, tmp_path):
    answer_burst(project, 4, "bongo", sex="female")
    driver.click_button("Attributes")
    driver.select_combo_item(QApplication.activeModalWidget().inputs["sex"], "female")
    driver.click_button("OK")
    driver.wait_until_idle()
    assert get_listed_ids(page) == [4]
    driver.press_keys("Ctrl+E")
    driver.click_button("Only what the filter shows")
    driver.click_button("Export…", tmp_path / "females.csv")
    driver.wait_for_job()
    assert {row["file"] for row in read_csv(tmp_path / "females.csv")} == {"river/4.jpg"}


def test_blank_burst_is_labelled_without_a_box(driver, project, survey_builder):
    add_burst(survey_builder, [], [FakeDetection(score=0.1)])
    add_burst(survey_builder, [])
    page = driver.show_project(project, "Review")
    driver.select_combo_item(page.filter_bar.content_combo, "Blank")
    driver.press_keys("1, Y")
    assert list_labels(project) == ["blank", "OKAPI", "BLANK"]


def test_second_species_is_added_from_the_menu(driver, project, survey_builder):
    add_burst(survey_builder, [OKAPI])
    page = driver.show_project(project, "Review")

    def choose_second_species():
        if (menu := QApplication.activePopupWidget()) is not None:
            submenu = next(action.menu() for action in menu.actions() if action.menu())
            menu.close()
            submenu.actions()[1].trigger()

    QTimer.singleShot(0, choose_second_species)
    driver.click_button("Label as")
    driver.wait_until_idle()
    assert list_tile_titles(page.grid) == ["okapi, bongo"]


def test_space_plays_the_burst_until_another_is_selected(driver, page):
    show_all_bursts(driver)
    viewer, shown_ids = page.grid_view.burst_viewer, []
    viewer.image_panel.content_changed.connect(
        lambda: shown_ids.append(viewer.image_panel.image_id)
    )
    driver.press_keys("Space", wait=False)
    driver.wait_until(lambda: len(shown_ids) == 3)
    assert shown_ids == [2, 3, 1]
    driver.press_keys("Right")
    assert not viewer.is_playing


def test_typing_in_the_editor_labels_no_burst(driver, project, page):
    show_all_bursts(driver)
    driver.press_keys("Y, Home, C, 2, Return")
    assert page.grid.hasFocus()
    assert list_tile_titles(page.grid)[0] == "2 okapi"
    driver.press_keys("C, Tab, B, Esc")
    assert list_observed_labels(project) == ["okapi", "", "", "", ""]


def test_star_key_flags_a_burst_without_reviewing_it(driver, project, page):
    driver.press_keys("T, Q")
    (observation,) = get_observations(project, [1])[1]
    assert observation.details.is_starred
    assert observation.details.needs_second_opinion
    tile = page.grid.tile_model.create_tile(page.grid.get_current_item())
    assert (tile.icon_names, tile.is_checked) == (("star", "help"), False)


def test_refused_label_is_reported_and_not_displayed(driver, project, page):
    driver.press_keys("Return, Return, Esc, B")
    assert "contradicts a box of yours" in driver.get_messages()[0]
    assert list_tile_titles(page.grid) == ["okapi"]


def test_refused_label_selects_its_burst_and_keeps_later_labels(driver, project, survey_builder):
    for _ in range(3):
        add_burst(survey_builder, [OKAPI])
    page = driver.show_project(project, "Review")
    driver.press_keys("Return, Return, Esc, Home")
    # No event is processed between the keys, so the error arrives after both are queued.
    for key in "BY":
        next(item for item in page.grid_view.actions() if item.shortcut() == key).trigger()
    driver.wait_until_idle()
    assert "contradicts a box of yours" in driver.get_messages()[0]
    assert page.grid.get_selected_rows() == [0]
    assert list_observed_labels(project) == ["", "okapi", ""]


def test_note_being_typed_is_stored_when_the_project_closes(driver, project, page):
    notes_input = page.observation_editor.form.inputs["notes"]
    notes_input.setFocus()
    driver.type_texts([notes_input], "limping")
    driver.press_keys("Ctrl+W")
    assert [item.details.notes for item in get_observations(project, [1])[1]] == ["limping"]


def test_queued_labels_are_stored_when_the_project_closes(driver, project, page):
    driver.press_keys("Y", wait=False)
    driver.window.close_project()
    assert list_observed_labels(project)[0] == "okapi"


@pytest.mark.parametrize("width", [116, TILE_SIZE])
def test_unidentified_animal_fits_a_tile(driver, width):
    text = format_label(ANIMAL)
    font = fit_caption_font(driver.window.font(), text, width)
    assert QFontMetrics(font).horizontalAdvance(text) < width
