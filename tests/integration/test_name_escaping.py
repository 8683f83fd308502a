"""Species and station names that resemble markup, formulas or paths are treated as plain text."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtWidgets import QApplication, QFileDialog, QLabel, QMenu

from app.gui.common.dialogs import ask_save_path
from app.workflows.annotation.species import add_species, list_species_counts
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import build_coco_document, write_json, write_random_image

SPECIAL_NAMES = ("<b>x</b>", "a&b", "=1+1", "../con", "ខ្លារខិន", '雪豹, "grey"')


def test_species_names_are_deduplicated_on_import_and_escaped_on_export(
    frontend, project, tmp_path
):
    directory = write_random_image(tmp_path / "source" / "a.jpg").parent
    expected_names = [*SPECIAL_NAMES, "Snow leopard"]
    document = build_coco_document(
        [
            ("a.jpg", name, (40 * index, 9, 30, 30))
            for index, name in enumerate([*expected_names, "snow  Leopard "])
        ]
    )
    frontend.scan_directory(directory)
    frontend.import_labels(write_json(tmp_path / "boxes.json", document), directory)
    assert [species.name for species in list_species_counts(project)] == expected_names
    labels = {row["label"] for row in frontend.export_csv_rows() if row["reviewed"] == "true"}
    assert labels == {"'=1+1", *expected_names} - {"=1+1"}
    categories = frontend.export_coco_document()["categories"]
    assert {category["name"] for category in categories} >= set(expected_names)


def test_names_are_escaped_in_labels_menus_and_tooltips(gui_frontend, project, survey_builder):
    for name in SPECIAL_NAMES:
        add_species(project, name)
    survey_builder.add_image(FakeDetection(), station="<b>x&y")
    gui_frontend.open_project(project.directory)
    driver = gui_frontend.driver
    for page in ("Find", "Label", "Train", "Review"):
        driver.open_page(page)
    driver.press_keys("Ctrl+D")
    labels = [label for label in driver.window.findChildren(QLabel) if "<b>x" in label.text()]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    camera_model = QApplication.activeModalWidget().table.model()
    tooltip = camera_model.index(0, 0).data(Qt.ItemDataRole.ToolTipRole)
    assert QTextDocumentFragment.fromHtml(tooltip).toPlainText() == "<b>x&y"
    driver.page.frames.controller.populate_label_menu(menu := QMenu())
    assert "a&&b\t4" in [action.text() for action in menu.actions()]


def test_ask_save_path_sanitizes_suggested_file_name(monkeypatch, tmp_path):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *args: (args[2], ""))
    suggested_path = ask_save_path(None, "Save", tmp_path / "..\\<a&b> heatmap.png")
    assert suggested_path == tmp_path / "__a&b_ heatmap.png"
