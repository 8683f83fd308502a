from PySide6.QtCore import QItemSelectionModel
from PySide6.QtWidgets import QLabel

from app.catalogue.tables.models import ModelRecord
from app.gui.train.report_view import LookalikeRow
from app.workflows.annotation.species import list_species_counts
from tests.support.factories.bursts import (
    FakeCropEmbedder,
    add_burst,
    add_lookalike_survey,
)


def test_report_shows_completeness_and_names_the_selected_lookalikes(
    driver, project, survey_builder
):
    with project.catalogue.begin_write() as session:
        model = session.get_one(ModelRecord, survey_builder.model_id)
        model.file, model.run = "model.safetensors", 1
    add_lookalike_survey(survey_builder)
    page = driver.show_project(project, "Train")
    driver.wait_until_idle()
    texts = [label.text() for label in page.report_area.findChildren(QLabel)]
    assert any("1 named but unverified" in text and "still unfound" in text for text in texts)
    row, _ = page.report_area.findChildren(LookalikeRow)
    row.grid.selectionModel().select(row.grid.tile_model.index(0), QItemSelectionModel.Deselect)
    driver.select_combo_item(row.species_combo, "New species")
    driver.submit_species_dialog("duiker")
    driver.click_button("Make examples")
    driver.wait_for_job()
    assert [row.box_count for row in list_species_counts(project) if row.name == "duiker"] == [3]


def test_upgrade_is_offered_until_the_crops_are_embedded(
    driver, project, survey_builder, monkeypatch
):
    monkeypatch.setattr("app.workflows.models.crop_embedding.CropEmbedder", FakeCropEmbedder())
    add_burst(survey_builder, 0, [(0, 0.9)])
    page = driver.show_project(project, "Train")
    driver.wait_until_idle()
    assert "1 burst" in page.upgrade_label.text()
    driver.click_button("Upgrade")
    driver.wait_for_job()
    assert not page.upgrade_banner.isVisible()
