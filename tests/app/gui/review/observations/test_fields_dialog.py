from PySide6.QtWidgets import QApplication, QWidget

from app.domain.review.fields import FieldDefinition, FieldType
from app.gui.review.observations.fields_dialog import FieldsDialog
from app.workflows.annotation.fields import list_fields
from app.workflows.annotation.observations import add_observation
from tests.support.factories.answers import add_burst


def test_field_is_added_renamed_and_deleted(project, survey_builder, widget_driver):
    driver = widget_driver
    FieldsDialog(driver.workspace, driver.show_widget(QWidget())).open()
    driver.click_button("Add")
    dialog = QApplication.activeModalWidget()
    driver.type_texts([dialog.name_edit], "Collar")
    driver.select_combo_item(dialog.type_combo, "Choice")
    driver.click_button("Save")
    assert "has no choices" in dialog.error_label.text()
    dialog.choices_edit.setFocus()
    driver.press_keys("R, Return, Return, B")
    driver.click_button("Save")
    add_observation(project, add_burst(survey_builder, []), "okapi", field_values={"Collar": "R"})
    driver.click_button("Change")
    driver.type_texts([QApplication.activeModalWidget().name_edit], "Tag")
    driver.click_button("Save")
    assert list_fields(project) == [FieldDefinition("Tag", FieldType.CHOICE, ("r", "b"))]
    driver.click_button("Delete")
    assert driver.get_messages() == ["Delete “Tag”, and its value in 1 observation?"]
    driver.click_button("Delete")
    assert list_fields(project) == []
