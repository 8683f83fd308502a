from threading import Event

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.gui.species import SpeciesChooser, SpeciesSearchDialog
from app.workflows.annotation.species import (
    add_species,
    delete_species,
    list_species_counts,
    rename_species,
)
from tests.support.gui_pages import get_overlay_captions, open_label_page


def test_species_panel_renames_merges_and_deletes_species(driver, project, survey_builder):
    open_label_page(driver, project, survey_builder)
    driver.draw_box((10, 10, 50, 50))
    driver.select_menu_item("Change", "Rename")
    driver.submit_species_dialog("bongo")
    assert "merge the two" in driver.get_visible_text()
    driver.submit_species_dialog("forest giraffe", "Okapia johnstoni")
    assert list_species_counts(project)[0].scientific_name == "Okapia johnstoni"
    driver.select_menu_item("Change", "Merge into bongo")
    assert get_overlay_captions(driver.page) == ["bongo"]
    driver.select_menu_item("Change", "Delete")
    assert get_overlay_captions(driver.page) == ["Unidentified animal"]
    driver.press_keys("Ctrl+Z, Ctrl+Z")
    assert get_overlay_captions(driver.page) == ["forest giraffe"]


def test_undo_of_species_edit_is_refused_while_job_runs(driver, project, survey_builder):
    open_label_page(driver, project, survey_builder)
    driver.open_page("Find")
    driver.add_species("duiker")
    finish_event = Event()
    driver.view.workspace.job_runner.start_job("A job", lambda _: finish_event.wait(20))
    driver.press_keys("Ctrl+Z")
    finish_event.set()
    assert "let it finish" in driver.get_messages()[0]
    assert driver.view.workspace.species_names[-1] == "duiker"


def test_activating_species_does_not_emit_data_changed(driver, project, survey_builder):
    open_label_page(driver, project, survey_builder)
    emissions = []
    driver.view.workspace.data_changed.connect(lambda: emissions.append(True))
    driver.press_keys("2")
    assert emissions == []
    assert "each bongo" in driver.page.hint_label.text()
    assert driver.view.find_page.species_panel.species_list.currentRow() == 1


@pytest.fixture
def workspace(driver, project):
    add_species(project, "red duiker")
    add_species(project, "duiker", "Sylvicapra grimmia")
    driver.show_project(project, "Find")
    return driver.view.workspace


def test_chooser_creates_species_and_follows_renames(driver, workspace):
    chooser = SpeciesChooser(workspace, {"person": "Person"})
    chooser.setParent(driver.page)
    chooser.show()
    labels = []
    chooser.label_selected.connect(labels.append)
    driver.select_combo_item(chooser, "Person")
    QTest.keyClick(chooser, Qt.Key.Key_Down)
    QTest.keyClick(chooser, Qt.Key.Key_N)
    assert QApplication.activeModalWidget() is None
    driver.select_combo_item(chooser, "New species")
    driver.press_keys("Escape")
    assert chooser.currentText() == "Person"
    driver.select_combo_item(chooser, "New species")
    driver.submit_species_dialog(" kudu ")
    assert labels == ["person", "kudu"]
    assert workspace.active_species.name == "red duiker"
    workspace.apply_edit(rename_species, workspace.species[-1].id, "greater kudu", "")
    assert chooser.get_label() == chooser.currentText() == "greater kudu"
    workspace.apply_edit(delete_species, workspace.species[-1].id)
    assert chooser.get_label() is None


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("DUI", "Return", "duiker"),
        ("dui", "Down, Return", "red duiker"),
        ("grimm", "Return", "duiker"),
        ("pers", "Return", "person"),
        ("red", "Up, Return, Return", "red"),
        ("kudu", "Return, Return", "kudu"),
    ],
)
def test_search_dialog_matches_or_creates_species(driver, workspace, text, keys, expected):
    labels = []
    dialog = SpeciesSearchDialog(workspace, driver.page, labels.append, {"person": "Person"})
    dialog.open()
    QTest.keyClicks(dialog.search_edit, text)
    driver.press_keys(keys)
    assert labels == [expected]
    assert expected in (*workspace.species_names, "person")
