import pytest
from sqlalchemy import update

from app.catalogue.index.chunks import refresh_chunks
from app.catalogue.tables.models import SpeciesPrediction
from app.gui.verify import candidate_list
from tests.support import gui_pages
from tests.support.factories.answers import add_burst, list_labels
from tests.support.factories.surveys import FakeDetection


@pytest.fixture
def page(driver, project, survey_builder, monkeypatch):
    """The Verify page with eight bursts in order of probability. The first has two frames."""
    monkeypatch.setattr(candidate_list, "TILE_SIZE", 300)  # four tiles fill the grid
    add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.95)], [])
    for index in range(7):
        add_burst(survey_builder, [FakeDetection(species="okapi", species_score=0.8 - index / 11)])
    return driver.show_project(project, "Verify")


def list_tile_titles(page, count):
    return gui_pages.list_tile_titles(page.grid)[:count]


def test_keys_answer_one_burst_or_a_selection_and_undo_returns_to_it(driver, project, page):
    assert page.title_label.text() == "Possibly okapi"
    assert page.completeness_label.text().startswith("0 visits confirmed, 5 named but unverified")
    driver.press_keys(".")
    assert page.burst_viewer.image_panel.image_id == 2
    driver.press_keys("Y, 2, Shift+Right, N, B")
    assert list_tile_titles(page, 6) == ["okapi", "bongo", "not okapi", "not okapi", "blank", "44%"]
    assert list_labels(project)[:6] == [
        "okapi OKAPI", "blank", "bongo BONGO", "animal", "animal", "BLANK",
    ]  # fmt: skip
    assert page.completeness_label.text().startswith("1 visit confirmed, 0 named but unverified")
    driver.press_keys("Ctrl+Z, Ctrl+Z")
    assert page.grid.get_selected_rows() in ([2], [3])
    assert list_tile_titles(page, 5)[2:] == ["71%", "62%", "53%"]
    driver.click_row(page.grid, 1)
    driver.press_keys("Y")
    assert list_labels(project)[2] == "okapi OKAPI"


def test_reranking_moves_only_the_tiles_that_have_not_been_on_screen(driver, project, page):
    with project.catalogue.begin_write() as session:
        session.execute(update(SpeciesPrediction).values(score=1 - SpeciesPrediction.score))
        refresh_chunks(session, range(1, 10))
    driver.press_keys("Y")
    assert page.grid.tile_model.keys.tolist() == [0, 1, 2, 3, 7, 6, 5, 4]
    assert list_tile_titles(page, 2) == ["okapi", "80%"]
    assert page.grid.get_selected_rows() == [1]


def test_new_species_is_answered_without_leaving_the_list(driver, project, page):
    driver.select_menu_item("Something else", "New species")
    driver.submit_species_dialog("duiker")
    driver.wait_until_idle()
    assert list_labels(project)[0] == "duiker DUIKER"
    assert page.title_label.text() == "Possibly okapi"


def test_list_is_exported_and_answers_are_imported(driver, project, page, tmp_path):
    path = tmp_path / "list.csv"
    driver.click_button("Export list", path)
    assert driver.wait_for_job().startswith("Wrote 8 of 8 unreviewed bursts")
    path.write_text("file,label\nridge/2.jpg,blank\n")
    driver.click_button("Import answers", path)
    assert driver.wait_for_job() == "Recorded answers for 1 burst."
    assert list_tile_titles(page, 1) == ["blank"]
