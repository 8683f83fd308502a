from tests.support.factories.answers import add_burst
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import get_listed_ids, list_tile_titles


def run_job(driver):
    driver.view.workspace.job_runner.start_job("A job", lambda _: "Done.", changes_results=True)
    driver.wait_for_job()


def test_blank_sample_reports_progress_and_outlasts_a_job(driver, project, survey_builder):
    for frames in ([[], []], [[FakeDetection()], []], [[]]):
        add_burst(survey_builder, *frames)
    page = driver.show_project(project, "Review")
    driver.select_combo_item(page.filter_bar.content_combo, "A sample")
    assert sorted(get_listed_ids(page)) == [1, 5]
    driver.press_keys("Y, 1")
    run_job(driver)
    assert page.grid_view.count_label.text() == "Checked 2 of 2: 1 not blank"


def test_reload_drops_reviewed_bursts_except_the_current_one(driver, project, survey_builder):
    for _ in range(3):
        add_burst(survey_builder, [FakeDetection(species="okapi")])
    page = driver.show_project(project, "Review")
    driver.press_keys("Y, Y, Left")
    run_job(driver)
    assert (get_listed_ids(page), page.grid.get_current_key()) == ([2, 3], 2)


def test_reload_puts_no_unreviewed_burst_before_the_current_one(driver, project, survey_builder):
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.6)])
    page = driver.show_project(project, "Review")
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.9)])
    run_job(driver)
    assert (get_listed_ids(page), page.grid.get_current_key()) == ([1, 2], 1)


def test_running_scan_appends_only_new_bursts(driver, project, survey_builder):
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.6)])
    page = driver.show_project(project, "Review")
    best = FakeDetection(species="okapi", species_score=0.9)
    survey_builder.add_image(best, time=page.grid.get_current_item().result.timestamp)
    add_burst(survey_builder, [best])
    driver.view.workspace.job_runner.partial_results_available.emit()
    driver.wait_until_idle()
    assert get_listed_ids(page) == [1, 3]
    assert page.grid.get_current_item().frame_ids == (1, 2)


def test_burst_shows_another_frame_once_its_best_box_is_dismissed(driver, project, survey_builder):
    add_burst(survey_builder, [FakeDetection()], [FakeDetection(score=0.5)])
    page = driver.show_project(project, "Review")
    driver.press_keys("Return, Del, Esc")
    assert list_tile_titles(page.grid) == ["Unidentified animal"]
    assert page.grid.get_current_item().result.image_id == 2


def test_unreadable_file_is_listed_and_takes_no_label(driver, project, survey_builder):
    with project.catalogue.begin_write() as session:
        survey_builder.add_location(session, "ridge", "ridge/a.jpg", size=0, failure="it is empty")
    page = driver.show_project(project, "Review")
    driver.select_combo_item(page.filter_bar.content_combo, "Unreadable")
    driver.press_keys("Y, B, T, Space, Return, 1")
    assert "because it is empty" in page.frames.editor.message
    assert not project.history.undo_stack
