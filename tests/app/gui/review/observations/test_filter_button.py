from PySide6.QtWidgets import QApplication

from app.domain.review.fields import FieldDefinition, FieldType
from app.gui.review.observations.filter_button import ObservationFilterButton
from app.workflows.annotation.fields import delete_field, save_field
from app.workflows.annotation.observations import add_observation, find_observed_images
from tests.support.factories.answers import add_burst


def test_dialog_builds_and_clears_the_filter(project, survey_builder, widget_driver):
    driver = widget_driver
    save_field(project, FieldDefinition("Distance", FieldType.NUMBER))
    for sex, distance in (("F", "12"), ("female", "3"), ("male", "12")):
        changes = {"sex": sex, "is_starred": True, "field_values": {"Distance": distance}}
        add_observation(project, add_burst(survey_builder, []), "okapi", **changes)
    button = driver.show_widget(ObservationFilterButton(driver.workspace))
    driver.click_button("Attributes")
    dialog = QApplication.activeModalWidget()
    driver.click_button("Starred")
    driver.select_combo_item(dialog.inputs["sex"], "female")
    driver.type_texts(dialog.inputs["Distance"], "ten", "")
    driver.click_button("OK")
    assert "is not a number" in dialog.error_label.text()
    driver.type_texts(dialog.inputs["Distance"], "10", "")
    driver.click_button("OK")
    assert find_observed_images(project, button.observation_filter).tolist() == [1]
    assert button.text() == "Attributes (3)"
    driver.workspace.apply_edit(delete_field, "Distance")
    assert find_observed_images(project, button.observation_filter).tolist() == [1, 2]
    driver.click_button("Attributes")
    driver.click_button("Clear")
    assert not button.observation_filter
