from datetime import datetime, timedelta
from threading import Event

from app.gui.find import group_loader
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import get_overlay_captions, get_stored_labels

NOON = datetime(2026, 5, 1, 12)


def list_group_titles(page):
    return [page.group_list.tile_model.create_tile(group).title for group in page.groups]


def test_dismissing_repeat_group_is_undoable(driver, project, survey_builder):
    for hour in range(12):
        survey_builder.add_image(FakeDetection(), time=NOON + timedelta(hours=hour))
    survey_builder.add_image(FakeDetection(cluster=1), time=NOON)
    driver.show_project(project, "Review")
    driver.click_button("Repeat detections")
    driver.wait_until_idle()
    driver.click_button("Dismiss them all")
    assert get_stored_labels(project) == [*12 * ["BLANK"], "animal"]
    driver.press_keys("Ctrl+Z")
    assert get_stored_labels(project) == 13 * ["animal"]


def test_similarity_search_results_become_examples_by_shortcut(driver, project, survey_builder):
    for index, cluster in enumerate([1, 0, 0, 1, 0]):
        survey_builder.add_image(FakeDetection((30 * index, 0, 60, 60), cluster=cluster))
    driver.show_project(project, "Review")
    driver.press_keys("S")
    assert driver.page.grid.tile_model.keys[:2].tolist() == [1, 4]
    driver.press_keys("E, 2, Del")
    assert sorted(get_stored_labels(project)) == ["BLANK", "BONGO", "OKAPI", "animal", "animal"]
    assert len(list(project.examples_directory.iterdir())) == 2
    driver.click_row(driver.page.grid, 1)
    driver.press_keys("Return")
    assert get_overlay_captions(driver.view.label_page) == ["bongo"]


def test_reload_retains_group_in_use(driver, project, survey_builder):
    for cluster in range(3):
        survey_builder.add_image(FakeDetection((30 * cluster, 0, 60, 60), cluster=cluster))
    page = driver.show_project(project, "Find")
    driver.click_row(page.grid, 1)
    survey_builder.add_image(FakeDetection())
    page.reload_groups()
    driver.wait_until_idle()
    assert list_group_titles(page) == ["Where you were", "All animals"]
    assert page.grid.get_selected_rows() == [1]


def test_clusters_arrive_without_moving_the_selection(driver, project, survey_builder, monkeypatch):
    for index in range(7):
        survey_builder.add_image(FakeDetection((30 * index, 0, 60, 60), cluster=index // 3))
    start_event = Event()
    monkeypatch.setattr(group_loader, "load_runtime", lambda: start_event.wait(20))
    driver.window.show_project(project)
    page = driver.view.find_page
    driver.view.page_stack.setCurrentWidget(page)
    driver.wait_until(page.grouping_label.isVisible, timeout_seconds=10)
    assert list_group_titles(page) == ["All animals"]
    driver.press_keys("Right, Right", wait=False)
    start_event.set()
    driver.wait_until_idle()
    assert list_group_titles(page)[1:] == ["Unlike the rest", "Look-alikes 1", "Look-alikes 2"]
    assert page.grid.get_selected_rows() == [2]
    assert not page.grouping_label.isVisible()


def test_crops_show_station_time_and_species(driver, project, survey_builder):
    survey_builder.add_image(FakeDetection(score=0.5), station="river")
    survey_builder.add_image(FakeDetection(species="okapi"), time=NOON)
    model = driver.show_project(project, "Find").grid.tile_model
    tiles = [model.create_tile(model.get_item(row)) for row in range(model.rowCount())]
    assert [(tile.title, tile.detail, tile.is_title_muted) for tile in tiles] == [
        ("okapi · ridge", "2026-05-01 12:00", False),
        ("river", "No date", True),
    ]
    assert "okapi  ·  80%" in driver.get_visible_text()


def test_crops_that_were_never_displayed_are_skipped(driver, project, survey_builder):
    survey_builder.add_image(*(FakeDetection((5 * x, 0, 4, 60)) for x in range(60)))
    driver.show_project(project, "Find")
    driver.press_keys("Ctrl+A, E")
    status = driver.wait_for_job()
    example_count = driver.view.workspace.species[0].box_count
    assert 0 < example_count < 60
    assert f"Skipped {60 - example_count} crops" in status
